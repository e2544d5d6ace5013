"""The Python API: embed clips, enroll signs and predict, with one model."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jslr import console, outputs, storage
from jslr.data.labels import clean_label, label_numbers
from jslr.data.records import Clip, ClipInfo, packed, recording_of
from jslr.errors import ClipError, require
from jslr.ingest.entries import Entry, as_text
from jslr.ingest.readers import ClipReader, attempts
from jslr.ingest.reading import Reading
from jslr.ingest.sources import list_clips
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.model import Model
from jslr.recognition.model_file import SUFFIX, save_model
from jslr.recognition.renewal import renewed, without_clips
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
    def __init__(self, model: Model, reading: Reading | None = None) -> None:
        self.model, origin = model, model.description.origin
        self._reading = (reading or Reading()).suited_to(origin.extractor, model.description.parts)
        self._reader = ClipReader(origin, self._reading, model.description.parts)
        self._noted: set[str] = set()
        self._ranked: tuple[Dictionary, Prototypes] | None = None
        self._renewed: tuple[Dictionary, Dictionary] | None = None
        self._earlier: dict[str, Recognizer] = {}

    def embed(self, clips: Sequence[ClipLike]) -> np.ndarray:
        """(clips, width), in float32."""
        return self._embeddings(_entries(clips), None).vectors

    def dictionary(self, path: str | Path | None = None) -> Dictionary:
        """A stored dictionary, or by default the model's own."""
        if path is None:
            return self.model.default_dictionary()
        return self.current(Dictionary.load(path))

    def current(self, dictionary: Dictionary) -> Dictionary:
        """The dictionary, embedded anew if other weights built it."""
        if self._owner(dictionary).model.weights_id == dictionary.weights_id:
            return dictionary
        if self._renewed is None or self._renewed[0] is not dictionary:
            self._renewed = dictionary, renewed(dictionary, self.model)
        return self._renewed[1]

    def with_trained(self, dictionary: Dictionary | None = None) -> Dictionary:
        """With the signs that the model trained on."""
        if dictionary is None:
            return self.model.trained_signs()
        trained = self._owner(dictionary).model.trained_signs()
        return self.current(dictionary).with_examples(trained.examples)

    def enroll(
        self, examples: Examples, into: Dictionary | None = None, on_error: OnError = None
    ) -> Dictionary:
        """A new dictionary, of `into` and the examples: a collection's path, or clips by label."""
        if isinstance(examples, Mapping):
            entries = [
                entry for label, clips in examples.items() for entry in _entries(clips, label)
            ]
        else:
            listing = list_clips(Path(examples), self._reading)
            entries = listing.entries
            for line in listing.account():
                console.note(line)
        require(all(entry.info.label for entry in entries), "Every example needs a label.")
        base = into and self.current(into)
        clips: dict[str, bytes] = {}
        added = (self._owner(base) if base else self)._embeddings(entries, on_error, clips)
        base = base or Dictionary(
            added[np.arange(0)], self.model.weights_id, self.model.trained_signs().calibration
        )
        return base.with_examples(added, clips)

    def predict(
        self,
        clips: Sequence[ClipLike],
        dictionary: Dictionary | None = None,
        top: int = 5,
        on_error: OnError = None,
    ) -> list[Prediction]:
        require(top >= 1, "top must be at least 1.")
        dictionary = self.current(dictionary or self.dictionary())
        prototypes, calibration = self.prototypes(dictionary), dictionary.calibration
        queries, predictions = self._owner(dictionary)._embeddings(_entries(clips), on_error), []
        require(
            queries.vectors.shape[1] == prototypes.vectors.shape[1],
            "The dictionary is damaged: its vectors do not fit the model.",
        )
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
        is_model = path.suffix.lower() == SUFFIX
        outputs.check(path, "model file" if is_model else "StableHLO export", [self.model.path])
        signs = self.current(dictionary or self.dictionary())
        model = self._owner(signs).model
        if is_model:
            save_model(model, path, None if signs is model.trained_signs() else signs)
        else:
            content = stablehlo(model, self.prototypes(signs), signs.calibration)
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

    def _owner(self, dictionary: Dictionary) -> "Recognizer":
        """This one, unless the dictionary lacks its clips and its own weights were kept."""
        wanted = dictionary.weights_id
        if wanted == self.model.weights_id or not without_clips(dictionary):
            return self
        if wanted not in self._earlier and (model := self.model.earlier(wanted)):
            console.note(
                f"The dictionary keeps no clips, so the weights of step {model.step} are used, "
                "which built it. Enroll its examples into a new one to use the latest weights."
            )
            self._earlier[wanted] = Recognizer(model, self._reading)
        return self._earlier.get(wanted, self)

    def _embeddings(
        self, entries: Sequence[Entry], on_error: OnError, kept: dict[str, bytes] | None = None
    ) -> Embeddings:
        """`kept` receives each usable clip, packed, by its recording."""
        clip_input = self.model.encoding.input

        def read(entry: Entry) -> tuple[str, Any]:
            clip: Clip = self._reader(entry)
            recording, features = recording_of(clip), clip_input.features(clip)
            if kept is not None:
                kept[recording] = packed(clip_input.kept(clip))
            return recording, features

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
        for line in self._reader.account(once=True):
            console.note(line)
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
