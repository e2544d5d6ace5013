"""Validation during training, and the prototypes that a finished run keeps."""

import dataclasses
from typing import Any

import numpy as np

from jslr import console
from jslr.errors import UserError
from jslr.evaluation.accuracy import TOPS, Result
from jslr.evaluation.evaluate import Evaluation, default_episode
from jslr.evaluation.exposure import Exposure
from jslr.evaluation.protocols import Scorer
from jslr.evaluation.support import SAME_SPLIT, default_support
from jslr.recognition.model import Encoding
from jslr.training.checkpoints import Progress
from jslr.training.run import Run
from jslr.training.run_model import RunModel
from jslr.training.trainer import Trainer

_EPISODES = 300
_QUICK_SECONDS = 60
_STEP_COST = 3  # of a clip in training, in forward passes


class Validation:
    def __init__(self, run: Run, trainer: Trainer) -> None:
        """It scores the first dataset's val split."""
        self._run, self._recipe, splits = run, trainer.recipe, trainer.recipe.clips.splits
        self._datasets = {at: split.dataset for at, split in enumerate(splits)}
        spare = trainer.target.memory - trainer.resident_bytes
        self._encoding = Encoding(run, dataclasses.replace(trainer.target, memory=spare))
        if len(splits) == 1:
            self._encoding.sources[splits[0]] = trainer.loader.source
        self._split = splits[0].dataset.splits.get("val")
        self._episode = None
        self.best: Result | None = None
        if self._split is None:
            console.note("There is no validation, since the dataset has no val split.")
        elif (support := default_support(run, self._split)).source == SAME_SPLIT:
            console.note(f"Validation is by episodes within the val split, as {support.reason}.")
            try:
                self._episode = default_episode(run, self._split)
            except UserError as error:
                console.note(f"There is no validation: too few val signs are in train. {error}")
                self._split = None

    @property
    def can_evaluate(self) -> bool:
        return self._split is not None or "test" in self._datasets[0].splits

    def __call__(self, weights: dict[str, Any], progress: Progress) -> dict[str, float]:
        config = self._run.config
        if self._split is None or (
            self._recipe.steps < config.eval_every
            and self._too_slow(progress)
            and progress.best_score < 0
        ):
            return {}
        model = self._model(weights, progress.step)
        if self._episode:
            result = Evaluation(model, self._split).episodic(episodes=_EPISODES)
        elif model.classifier:
            result = Evaluation(model, self._split).head()
        else:
            queries, support = model.embed_split(self._split), model.embed_support()
            result = Scorer(
                model.similarity, None, Exposure.of(model, self._split.dataset)
            ).global_(queries, support)
        console.note(
            f"Step {progress.step}: val top-1 {result['top1']:.2%}, top-5 {result['top5']:.2%}"
        )
        if np.float32(result["top1"]) >= progress.best_score:
            context = {
                "split": "val",
                "step": progress.step,
                "synthetic": self._run.origin.synthetic,
            }
            self.best = result | context
            if result["protocol"] == "global":  # the training clips are embedded already
                model.stored_examples()
        return {f"val_top{top}": result[f"top{top}"] for top in TOPS}

    def store_prototypes(self, weights: dict[str, Any], progress: Progress) -> None:
        step = progress.step_to_use
        if self._too_slow(progress) and not self._run.dictionary_file(step).exists():
            console.note(
                "Embedding the training clips would take longer than this run did, so the first "
                "`jslr evaluate` or `jslr predict` will do it. Keep the dataset until then."
            )
            return
        self._model(weights, step).stored_examples()

    def _model(self, weights: dict[str, Any], step: int) -> RunModel:
        model = RunModel(self._run, self._encoding, weights, step)
        model.datasets = self._datasets
        return model

    def _too_slow(self, progress: Progress) -> bool:
        """Whether embedding the training clips would outweigh a short trial."""
        trained = _STEP_COST * max(progress.step, 1) * self._recipe.sampler.most_clips
        estimate = progress.seconds * len(self._recipe.clips) / trained
        return estimate > max(_QUICK_SECONDS, progress.seconds)
