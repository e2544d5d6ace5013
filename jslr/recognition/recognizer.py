"""The Python API: embed clips, enroll signs and predict, with one model."""

import dataclasses
import difflib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jslr import console, outputs, storage
from jslr.data.labels import UNKNOWN, clean_label, label_numbers
from jslr.data.records import Clip, ClipInfo, packed, recording_of
from jslr.errors import ClipError, require
from jslr.ingest.entries import Entry, as_text
from jslr.ingest.readers import ClipReader, attempts
from jslr.ingest.reading import Reading
from jslr.ingest.recordings import pose_frames
from jslr.ingest.sources import list_clips
from jslr.pose.clip import PoseClip
from jslr.recognition.bursts import holds_several
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.matching import Matcher, Sign
from jslr.recognition.model import Model
from jslr.recognition.model_file import SUFFIX, save_model
from jslr.recognition.renewal import renewed, without_clips
from jslr.recognition.scoring import highest
from jslr.recognition.spotting import Spot, Spotter

# A path, keypoints (frames, joints, 2), a mapping like a pose file, or uint8 RGB frames.
ClipLike = str | os.PathLike[str] | np.ndarray | Mapping[str, Any]
Examples = str | Path | Mapping[str, Sequence[ClipLike]]
OnError = Callable[[ClipError], None] | None  # by default a bad clip raises

_CLIPS_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Prediction:
    clip: str
    signs: list[Sign]  # best first
    known: bool  # whether any sign is close
    closeness: float  # the best sign's logit, on which `known` rests
    threshold: float  # that the closeness must reach
    several: bool  # whether the clip seems to hold several signs


class Recognizer:
    def __init__(self, model: Model, reading: Reading | None = None) -> None:
        self.model, origin = model, model.description.origin
        self._reading = (reading or Reading()).suited_to(origin.extractor, model.description.parts)
        self.reader = ClipReader(origin, self._reading, model.description.parts)
        self._noted: set[str] = set()
        self._matching: tuple[Dictionary, Matcher] | None = None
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
        owner = self._owner(base) if base else self

        def keep(recording: str, clip: Clip) -> None:
            clips[recording] = packed(owner.model.encoding.input.kept(clip))

        added = owner._embeddings(entries, on_error, keep)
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
        threshold: float | None = None,
    ) -> list[Prediction]:
        """`threshold` replaces the fitted one, which `closeness` must reach for `known`."""
        require(top >= 1, "top must be at least 1.")
        dictionary = self.current(dictionary or self.dictionary())
        matcher = self.matcher(dictionary)
        several: list[bool] = []
        queries = self._owner(dictionary)._embeddings(
            _entries(clips),
            on_error,
            lambda _, clip: several.append(isinstance(clip, PoseClip) and holds_several(clip)),
        )
        threshold = matcher.threshold if threshold is None else threshold
        predictions: list[Prediction] = []
        for start in range(0, len(queries), _CLIPS_AT_ONCE):
            block = slice(start, start + _CLIPS_AT_ONCE)
            match = matcher(queries.vectors[block], queries.still[block], threshold)
            columns = match.known.tolist(), match.closeness.tolist(), [threshold] * len(match.known)
            rows = queries.ids[block].tolist(), matcher.best(match, top), *columns, several[block]
            predictions += itertools.starmap(Prediction, zip(*rows, strict=True))
        return predictions

    def spotter(
        self, dictionary: Dictionary | None = None, threshold: float | None = None, **options: float
    ) -> Spotter:
        """For one stream of poses."""
        dictionary = self.current(dictionary or self.dictionary())
        return Spotter(
            self._owner(dictionary).model, self.matcher(dictionary), threshold, **options
        )

    def spot(
        self,
        recording: str | Path,
        dictionary: Dictionary | None = None,
        threshold: float | None = None,
    ) -> list[Spot]:
        """The signs in a video or pose file of any length, in order of time."""
        spotter = self.spotter(dictionary, threshold)
        spots = [
            spot
            for frame in pose_frames(Path(recording), self.reader)
            for spot in spotter.add(*frame)
        ]
        return spots + spotter.finish()

    def similar(
        self, sign: str, dictionary: Dictionary | None = None, top: int = 5
    ) -> list[tuple[str, float]]:
        """The signs that look most like this one, each with its closeness."""
        matcher = self.matcher(self.current(dictionary or self.dictionary()))
        number = label_numbers([sign], matcher.labels)
        close = difflib.get_close_matches(sign, matcher.labels, 1) if number == UNKNOWN else []
        hint = "".join(f" Did you mean {name!r}?" for name in close)
        require(number != UNKNOWN, f"The dictionary has no sign {sign!r}.{hint}")
        (row,) = matcher.similar(number)
        return [(matcher.labels[at], float(row[at])) for at in highest(row, top) if at != number]

    def export(
        self, path: str | Path, dictionary: Dictionary | None = None, half: bool = False
    ) -> None:
        """The suffix picks the form: `.jslr` for jslr, or `.stablehlo` for JAX alone."""
        from jslr.recognition.stablehlo import stablehlo

        path = Path(path)
        require(
            path.suffix.lower() in (SUFFIX, ".stablehlo"),
            f"{path} must end in {SUFFIX}, for a model that jslr reads, or in .stablehlo, for a "
            "function that needs only JAX.",
        )
        is_model = path.suffix.lower() == SUFFIX
        require(is_model or not half, f"Only a {SUFFIX} file can be stored in half precision.")
        outputs.check(path, "model file" if is_model else "StableHLO export", [self.model.path])
        signs = self.current(dictionary or self.dictionary())
        model = self._owner(signs).model
        if is_model:
            save_model(model, path, None if signs is model.trained_signs() else signs, half)
        else:
            content = stablehlo(model, self.matcher(signs))
            with storage.replacing(path) as file:
                file.write(content)

    def warnings(self, dictionary: Dictionary, before: Dictionary | None = None) -> list[str]:
        """On what is new since `before`: signs that look alike, and examples that fit another."""
        matcher, listed = self.matcher(dictionary), dictionary.listed()
        new = set(listed) - set(before.listed() if before else ())
        signs = np.unique(
            label_numbers([each.label for each in new if each.recording], matcher.labels)
        )
        alike = {
            tuple(sorted((matcher.labels[sign], matcher.labels[row.argmax()])))
            for sign, row in zip(signs, matcher.similar(signs), strict=True)
            if row.max() >= matcher.calibration.typical
        }
        return [
            f"{a!r} and {b!r} look alike, so they may be confused." for a, b in sorted(alike)
        ] + [
            f"{example.name} fits {other!r} better than its own sign {example.label!r}. If it is "
            f"wrong, --move {example.id} SIGN or --remove-example {example.id} corrects it."
            for row, other in matcher.misfits()
            if (example := listed[row]) in new
        ]

    def matcher(self, dictionary: Dictionary) -> Matcher:
        require(len(dictionary.examples), "The dictionary holds no signs.")
        if self._matching is None or self._matching[0] is not dictionary:
            model = self._owner(dictionary).model
            trained = model.trained_signs().examples
            require(
                trained.vectors.shape[1] == dictionary.examples.vectors.shape[1],
                "The dictionary is damaged: its vectors do not fit the model.",
            )
            self._matching = (
                dictionary,
                Matcher(dictionary, model.similarity, trained, model.trained_on()),
            )
        return self._matching[1]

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
        self,
        entries: Sequence[Entry],
        on_error: OnError,
        on_clip: Callable[[str, Clip], None] = lambda *_: None,
    ) -> Embeddings:
        """`on_clip` is given each usable clip in turn, after its recording."""
        clip_input = self.model.encoding.input

        def read(entry: Entry) -> tuple[str, Clip, Any]:
            clip: Clip = self.reader(entry)
            return recording_of(clip), clip, clip_input.features(clip)

        def usable() -> Iterator[tuple[ClipInfo, str, Any]]:
            for entry, result in console.progress(
                attempts(read, entries), "Reading", "clips", total=len(entries)
            ):
                if not isinstance(result, ClipError):
                    on_clip(*result[:2])
                    yield entry.info, result[0], result[2]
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
            source, counts = clip_input.source(features), np.ones(len(ids), int)
            described = labels, np.array(recordings), ids, signers, sources, counts
            parts.append(Embeddings(self.model.embed(source), *described, clip_input.still(source)))
        require(parts, "There is no usable clip.")
        for line in self.reader.account(once=True):
            console.note(line)
        for extractor in self.reader.extractors - self._noted:
            self._noted.add(extractor)
            self.model.note_other_origin(
                dataclasses.replace(self.reader.origin, extractor=extractor)
            )
        return Embeddings.joined(*parts)


def _entries(clips: Sequence[ClipLike], label: str = "") -> list[Entry]:
    require(isinstance(clips, list | tuple), "Pass a list of clips, even for one.")
    entries = []
    for at, clip in enumerate(clips):
        name, given = (
            (os.fspath(clip), None) if isinstance(clip, str | os.PathLike) else (f"clip {at}", clip)
        )
        name = str(given.get("name", name)) if isinstance(given, Mapping) else name
        entries.append(
            Entry(Path(name), ClipInfo(as_text(name), clean_label(str(label))), arrays=given)
        )
    return entries
