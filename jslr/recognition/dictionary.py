"""A dictionary: examples of signs, embedded by certain weights, with the clips that they show."""

import contextlib
import dataclasses
import io
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import numpy as np

from jslr import console, formats, outputs, storage
from jslr.arrays import read_npz
from jslr.data.labels import UNKNOWN, clean_label, distinct_labels, label_key, label_numbers
from jslr.data.records import digest
from jslr.errors import explained, require, some
from jslr.recognition.calibration import Calibration
from jslr.recognition.embeddings import Embeddings

_LOCK_SECONDS = 600


class Example(NamedTuple):
    id: str
    label: str
    name: str  # of the file that it was enrolled from
    recording: str


@dataclasses.dataclass(frozen=True)
class Dictionary:
    """It never changes: each edit returns a new one, or the same one if nothing was new."""

    examples: Embeddings
    weights_id: str
    calibration: Calibration
    clips: Mapping[str, bytes] = dataclasses.field(default_factory=dict)  # packed, by recording

    @property
    def signs(self) -> dict[str, int]:
        """Each sign's number of examples."""
        labels = distinct_labels(self.examples.labels.tolist())
        counts = np.bincount(label_numbers(self.examples.labels, labels), self.examples.counts)
        return dict(zip(labels, counts.astype(int).tolist(), strict=True))

    def listed(self) -> list[Example]:
        columns = self.examples.labels, self.examples.ids, self.examples.recordings
        return [
            Example(digest(ascii(key).encode())[:8], label, name or "(trained)", recording)
            for key, label, name, recording in zip(
                _keys(self.examples), *(column.tolist() for column in columns), strict=True
            )
        ]

    def with_examples(self, more: Embeddings, clips: Mapping[str, bytes] = {}) -> "Dictionary":
        """A recording that is here under another sign moves, unless `more` has it under both."""
        wanted, given = set(_keys(more)), _signs_by_recording(more)
        held = _keys(self.examples)
        moves = np.array([key[1] in given and key not in wanted for key in held], bool)
        for example in itertools.compress(self.listed(), moves):
            console.note(
                f"{example.name} was an example of {example.label!r}, and is now one of "
                f"{_both(given[example.recording])}. To keep it under several signs, enroll it "
                "under all of them at once."
            )
        if not moves.any() and wanted <= set(held) and clips.keys() <= self.clips.keys():
            return self
        return self._holding(Embeddings.joined(self.examples[~moves], more), clips)

    def without(self, signs: Sequence[str]) -> "Dictionary":
        return self._holding(self.examples[~self._of_signs(signs)])

    def without_examples(self, examples: Sequence[str]) -> "Dictionary":
        """Each is an id from `listed`, or the name of its file."""
        return self._holding(self.examples[~self._named(examples)])

    def moved(self, example: str, sign: str) -> "Dictionary":
        return self._relabelled(self._named([example]), sign)

    def renamed(self, sign: str, name: str) -> "Dictionary":
        require(
            label_key(name) == label_key(sign)
            or label_numbers([name], list(self.signs)) == UNKNOWN,
            f"The dictionary already has a sign {name!r}. To merge the two, move the examples.",
        )
        return self._relabelled(self._of_signs([sign]), name)

    def _relabelled(self, chosen: np.ndarray, label: str) -> "Dictionary":
        require(clean_label(label), "A sign needs a name.")
        labels = np.where(chosen, clean_label(label), self.examples.labels)
        return self._holding(dataclasses.replace(self.examples, labels=labels))

    def _of_signs(self, signs: Sequence[str]) -> np.ndarray:
        require(not isinstance(signs, str), "Pass a list of signs, even for one.")
        absent = np.array(signs)[label_numbers(signs, list(self.signs)) == UNKNOWN]
        require(not len(absent), f"The dictionary has no sign {', '.join(absent)}.")
        return label_numbers(self.examples.labels, signs) != UNKNOWN

    def _named(self, names: Sequence[str]) -> np.ndarray:
        listed, chosen = self.listed(), np.zeros(len(self.examples), bool)
        for name in names:
            # The file may have been enrolled, or be named now, with more of its path.
            parts = PurePath(name).parts or (name,)
            found = [at for at, each in enumerate(listed) if name in (each.id, each.name)] or [
                at
                for at, each in enumerate(listed)
                if all(map(str.__eq__, parts[::-1], PurePath(each.name).parts[::-1]))
            ]
            require(found, f"The dictionary has no example {name}; --list-examples shows them.")
            ids = [f"{listed[at].id} ({listed[at].label})" for at in found]
            require(len(found) == 1, f"{name} names several examples. Give an id: {some(ids)}.")
            chosen[found] = True
        return chosen

    def _holding(self, examples: Embeddings, clips: Mapping[str, bytes] = {}) -> "Dictionary":
        """A sign has a recording once, and the clip of a removed example is not kept."""
        firsts: dict[tuple[str, str], int] = {}
        for at, key in enumerate(_keys(examples)):
            firsts.setdefault(key, at)
        examples, every = examples[np.array(list(firsts.values()), int)], {**clips, **self.clips}
        before = _signs_by_recording(self.examples)
        names = dict(zip(examples.recordings.tolist(), examples.ids.tolist(), strict=True))
        for recording, signs in _signs_by_recording(examples).items():
            if len(signs) > max(1, len(before.get(recording, ()))):
                console.note(f"{names[recording]} is kept as an example of {_both(signs)}.")
        kept = {recording: every[recording] for recording in names if recording in every}
        return dataclasses.replace(self, examples=examples, clips=kept)

    def save(self, path: str | Path) -> None:
        with outputs.writing(Path(path), "dictionary") as file:
            self.write(file)

    def write(self, file: IO[bytes]) -> None:
        header = {"weights_id": self.weights_id, "calibration": vars(self.calibration)}
        content = io.BytesIO()  # on a full disk, older NumPy would leave its archive open
        np.savez(
            content,
            header=json.dumps(header | formats.header("dictionary")),
            clips=np.frombuffer(b"".join(self.clips.values()), np.uint8),
            clip_sizes=np.array(list(map(len, self.clips.values())), int),
            clip_recordings=np.array(list(self.clips), str),
            **vars(self.examples),
        )
        file.write(content.getbuffer())

    @classmethod
    def load(cls, path: str | Path) -> "Dictionary":
        require(Path(path).is_file(), f"There is no dictionary at '{path}'.")
        with Path(path).open("rb") as file:
            return cls.read(file, Path(path))

    @classmethod
    def read(cls, file: IO[bytes], path: Path) -> "Dictionary":
        with explained(f"{path} is no dictionary, or is damaged"):
            # It is written uncompressed, so its size bounds what an honest one holds.
            arrays = read_npz(file, 20 * file.seek(0, 2) + 10**6)
            stored = formats.migrated(
                "dictionary", json.loads(arrays["header"].item()) | arrays, path
            )
            examples = Embeddings(*(stored[field.name] for field in dataclasses.fields(Embeddings)))
            examples.check()
            examples = dataclasses.replace(
                examples, vectors=examples.vectors.astype(np.float32, copy=False)
            )
            calibration = Calibration(**stored["calibration"])
            return cls(examples, str(stored["weights_id"]), calibration, _clips(stored))


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Dictionary | None]:
    """What is stored at `path`, which no other editor changes meanwhile."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".{path.name}.lock")
    with storage.locked(lock, f"Another process is changing {path}.", _LOCK_SECONDS):
        yield Dictionary.load(path) if path.exists() and path.stat().st_size else None


def _clips(stored: Mapping[str, Any]) -> dict[str, Any]:
    spans = itertools.pairwise([0, *stored["clip_sizes"].cumsum().tolist()])
    content = stored["clips"].data
    return {
        recording: content[start:end]
        for recording, (start, end) in zip(stored["clip_recordings"].tolist(), spans, strict=True)
    }


def _keys(examples: Embeddings) -> list[tuple[str, str]]:
    labels = map(label_key, examples.labels.tolist())
    return list(zip(labels, examples.recordings.tolist(), strict=True))


def _signs_by_recording(examples: Embeddings) -> dict[str, list[str]]:
    """A trained sign's prototype is of no recording."""
    signs: dict[str, list[str]] = {}
    for label, recording in zip(
        examples.labels.tolist(), examples.recordings.tolist(), strict=True
    ):
        if recording:
            signs.setdefault(recording, []).append(label)
    return {recording: distinct_labels(labels) for recording, labels in signs.items()}


def _both(signs: Sequence[str]) -> str:
    return " and ".join(map(repr, signs))
