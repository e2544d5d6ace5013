"""What the encoder has already seen of the queries, and the score without those."""

import dataclasses
from collections.abc import Callable

import numpy as np

from jslr.data.dataset import Dataset
from jslr.evaluation.accuracy import Result
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.model import Model, marks


@dataclasses.dataclass(frozen=True)
class Exposure:
    recordings: frozenset[str] = frozenset()  # that it trained on, under any label
    signers: frozenset[str] = frozenset()  # of those; empty if none is known

    @classmethod
    def of(cls, model: Model, dataset: Dataset) -> "Exposure":
        """A model file names no signer, but the dataset says who made the clips that it saw."""
        splits = dataset.splits.values()
        recordings = np.concatenate([split.recordings for split in splits])
        seen = np.isin(marks(recordings), model.trained_on())
        signers = np.concatenate([split.signers for split in splits])[seen].tolist()
        known = model.training_signers() | set(signers)
        return cls(frozenset(recordings[seen].tolist()), frozenset(known - {""}))

    def account(
        self,
        clips: Embeddings,
        queries: np.ndarray,
        twins: np.ndarray,
        score: Callable[[np.ndarray], Result],
    ) -> Result:
        """`queries` are clip numbers, and `score` gives the accuracies of a mask over them."""
        flags = {
            "trained_on": np.isin(clips.recordings, list(self.recordings))[queries],
            "with_twin": twins,
            "by_training_signer": np.isin(clips.signers, list(self.signers))[queries],
        }
        result: Result = {f"queries_{name}": int(flag.sum()) for name, flag in flags.items()}
        if not self.signers or (clips.signers == "").all():
            result["queries_by_training_signer"] = None
        result["queries_without_hand"] = int((clips.counts[queries] == 0).sum())
        without = {
            name: score(~flag) for name, flag in flags.items() if flag.any() and not flag.all()
        }
        return result | {"without": without}
