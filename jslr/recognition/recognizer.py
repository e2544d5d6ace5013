"""The Python API: embed clips, enroll signs and predict, with one model."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jslr import console, storage
from jslr.data.labels import clean_label, label_numbers
from jslr.data.records import Clip, ClipInfo, recording_of
from jslr.errors import ClipError, require
from jslr.ingest.entries import Entry, as_text
from jslr.ingest.extractors import ExtractorChoice
from jslr.ingest.readers import ClipReader, attempts
from jslr.ingest.sources import list_clips
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.model import Model
from jslr.recognition.model_file import SUFFIX, save_model
from jslr.recognition.scoring import Prototypes

# A path, keypoints (frames, joints, 2), a mapping like a pose file, or uint8 RGB frames.
ClipLike = str | os.PathLike[str] | np.ndarray | Mapping[str, Any]
Examples = str | Path | Mapping[str, Sequence[ClipLike]]
OnError = Callable[[ClipError], None] | None  # by default a bad clip raises

_CLIPS_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Sign:
    label: str
    probability: float


@dataclasses.dataclass(frozen=True)
class Prediction:
    clip: str
    signs: list[Sign]  # best first
    known: bool  # whether any sign is close
    closeness: float  # the best sign's logit, on which `known` rests


class Recognizer:
    def __init__(self, model: Model, extractor: ExtractorChoice | None = None) -> None:
        self.model, origin = model, model.description.origin
        self._reader = ClipReader(
            origin, (extractor or ExtractorChoice()).suited_to(origin.extractor)
        )
        self._noted: set[str] = set()
        self._ranked: tuple[Dictionary, Prototypes] | None = None

    def embed(self, clips: Sequence[ClipLike]) -> np.ndarray:
        """(clips, width), in float32."""
        return self._embeddings(_entries(clips), None).vectors

    def dictionary(self, path: str | Path | None = None) -> Dictionary:
        """A stored dictionary, or by default the model's own."""
        if path is None:
            return self.model.default_dictionary()
        return self._checked(Dictionary.load(path))

    def enroll(
        self, examples: Examples, into: Dictionary | None = None, on_error: OnError = None
    ) -> Dictionary:
        """A new dictionary, of `into` and the examples: a collection's path, or clips by label."""
        if isinstance(examples, Mapping):
            entries = [
                entry for label, clips in examples.items() for entry in _entries(clips, label)
            ]
        else:
            entries = list_clips(Path(examples))
        require(all(entry.info.label for entry in entries), "Every example needs a label.")
        base = None if into is None else self._checked(into)
        added = self._embeddings(entries, on_error)
        base = base or Dictionary(
            added[np.arange(0)], self.model.weights_id, self.model.trained_signs().calibration
        )
        return base.with_examples(added)

    def predict(
        self,
        clips: Sequence[ClipLike],
        dictionary: Dictionary | None = None,
        top: int = 5,
        on_error: OnError = None,
    ) -> list[Prediction]:
        require(top >= 1, "top must be at least 1.")
        dictionary = self.dictionary() if dictionary is None else self._checked(dictionary)
        prototypes, calibration = self.prototypes(dictionary), dictionary.calibration
        queries, predictions = self._embeddings(_entries(clips), on_error), []
        for block, logits in prototypes.logits(queries.vectors):
            for name, row, chances in zip(
                queries.ids[block], logits, calibration.probabilities(logits), strict=True
            ):
                signs = [Sign(prototypes.labels[at], float(chances[at])) for at in _best(row, top)]
                known = bool(calibration.known(row))
                predictions.append(Prediction(str(name), signs, known, float(row.max())))
        return predictions

    def export(self, path: str | Path, dictionary: Dictionary | None = None) -> None:
        """The suffix picks the form: `.jslr` for jslr, or `.stablehlo` for JAX alone."""
        from jslr.recognition.stablehlo import stablehlo

        path = Path(path)
        require(
            path.suffix.lower() in (SUFFIX, ".stablehlo"),
            f"{path} must end in {SUFFIX}, for a model that jslr reads, or in .stablehlo, for a "
            "function that needs only JAX.",
        )
        signs = self.dictionary() if dictionary is None else self._checked(dictionary)
        if path.suffix.lower() == SUFFIX:
            save_model(self.model, path, None if signs is self.model.trained_signs() else signs)
        else:
            content = stablehlo(self.model, self.prototypes(signs), signs.calibration)
            with storage.replacing(path) as file:
                file.write(content)

    def overlaps(self, dictionary: Dictionary, signs: Sequence[str]) -> list[tuple[str, str]]:
        """Each of `signs` that is as close to another sign as a clip is to its own, with it."""
        prototypes, pairs = self.prototypes(dictionary), []
        own = label_numbers(signs, prototypes.labels)
        for block, logits in prototypes.logits(prototypes.vectors[own]):
            logits[np.arange(len(logits)), own[block]] = -np.inf
            for sign, row in zip(own[block], logits, strict=True):
                if row.max() >= dictionary.calibration.typical:
                    pairs.append((prototypes.labels[sign], prototypes.labels[row.argmax()]))
        return pairs

    def prototypes(self, dictionary: Dictionary) -> Prototypes:
        require(len(dictionary.examples), "The dictionary holds no signs.")
        if self._ranked is None or self._ranked[0] is not dictionary:
            self._ranked = dictionary, Prototypes(dictionary.examples, self.model.similarity)
        return self._ranked[1]

    def _checked(self, dictionary: Dictionary) -> Dictionary:
        require(
            dictionary.weights_id == self.model.weights_id,
            f"The dictionary was built with other weights than step {self.model.step} of "
            f"{self.model.path}. Enroll its examples again, into a new dictionary.",
        )
        return dictionary

    def _embeddings(self, entries: Sequence[Entry], on_error: OnError) -> Embeddings:
        clip_input = self.model.encoding.input

        def read(entry: Entry) -> tuple[str, Any]:
            clip: Clip = self._reader(entry)
            return recording_of(clip), clip_input.features(clip)

        def usable() -> Iterator[tuple[ClipInfo, str, Any]]:
            for entry, result in console.progress(
                attempts(read, entries), "Reading", "clips", total=len(entries)
            ):
                if not isinstance(result, ClipError):
                    yield entry.info, *result
                elif on_error:
                    on_error(ClipError(f"{entry.path}: {result}."))
                else:
                    raise ClipError(f"{entry.path}: {result}.")

        parts, clips = [], usable()
        while batch := list(itertools.islice(clips, _CLIPS_AT_ONCE)):
            infos, recordings, features = zip(*batch, strict=True)
            labels, ids, signers, sources = (
                np.array([getattr(info, key) for info in infos])
                for key in ("label", "id", "signer", "source")
            )
            vectors = self.model.embed(clip_input.source(features))
            parts.append(
                Embeddings(
                    vectors,
                    labels,
                    np.array(recordings),
                    ids,
                    signers,
                    sources,
                    np.ones(len(ids), int),
                )
            )
        require(parts, "There is no usable clip.")
        for extractor in self._reader.extractors - self._noted:
            self._noted.add(extractor)
            self.model.note_other_origin(
                dataclasses.replace(self._reader.origin, extractor=extractor)
            )
        return Embeddings.joined(*parts)


def _entries(clips: Sequence[ClipLike], label: str = "") -> list[Entry]:
    require(isinstance(clips, list | tuple), "Pass a list of clips, even for one.")
    entries = []
    for at, clip in enumerate(clips):
        name, given = (
            (os.fspath(clip), None) if isinstance(clip, str | os.PathLike) else (f"clip {at}", clip)
        )
        entries.append(
            Entry(Path(name), ClipInfo(as_text(name), clean_label(str(label))), arrays=given)
        )
    return entries


def _best(logits: np.ndarray, top: int) -> np.ndarray:
    """Best first; a tie goes to the lower class number."""
    top = min(top, len(logits))
    close = np.flatnonzero(logits >= np.partition(logits, -top)[-top])
    return close[np.argsort(-logits[close], kind="stable")][:top]
