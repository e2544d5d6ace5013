"""The training clips of one or several datasets, numbered as if they were one."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jslr.data.dataset import Split
from jslr.data.labels import distinct_labels, label_numbers
from jslr.errors import explained, require


@dataclasses.dataclass(frozen=True)
class Ingredient:
    """What a config says of one dataset."""

    dir: str
    weight: float = 1.0  # its share of the episodes, relative to the others' weights
    parts: Sequence[str] = ()  # of the skeleton that training may see; empty for all that it has
    share_labels: bool = False  # with the first dataset, so that one label is one sign in both

    def __post_init__(self) -> None:
        require(0 < self.weight < np.inf, f"The weight of the dataset {self.dir} must be above 0.")
        require(
            not isinstance(self.parts, str) and set(self.parts) <= {"body", "hands", "face"},
            f"The parts of the dataset {self.dir} must be a list among body, hands and face.",
        )
        require(type(self.share_labels) is bool, "share_labels must be True or False.")


def ingredients(data: Any) -> list[Ingredient]:
    """From a config's `data` section, whose `more` holds paths, or mappings of these fields."""
    keys = ", ".join(field.name for field in dataclasses.fields(Ingredient))
    with explained(f"Each entry of data.more is a path, or a dict with keys among {keys}"):
        more = [
            Ingredient(**each) if hasattr(each, "keys") else Ingredient(each) for each in data.more
        ]
    return [Ingredient(data.dir, data.weight, data.parts, True), *more]


class Mixture:
    """Datasets that share labels come in the first label space, and each other has its own."""

    def __init__(
        self, splits: Sequence[Split], settings: Sequence[Ingredient], inherited: Sequence[str] = ()
    ) -> None:
        """`inherited` are the parts to keep to where the config names none."""
        self.splits, self.settings, self._inherited = splits, settings, inherited
        fingerprints = [split.dataset.fingerprint for split in splits]
        require(len(set(fingerprints)) == len(splits), "data.more repeats a dataset.")
        ends = np.cumsum([0, *map(len, splits)])
        self.clips = [np.arange(*span) for span in itertools.pairwise(ends)]  # of each dataset
        self.recordings = np.concatenate([split.recordings for split in splits])
        self.spaces = [0 if each.share_labels else at for at, each in enumerate(settings)]
        self.labels, self.names = np.empty(ends[-1], int), list[str]()
        for space in sorted(set(self.spaces)):
            members = [at for at, own in enumerate(self.spaces) if own == space]
            given = np.concatenate([splits[at].label_names for at in members]).tolist()
            names, clips = (
                distinct_labels(given),
                np.concatenate([self.clips[at] for at in members]),
            )
            self.labels[clips] = len(self.names) + label_numbers(given, names)
            self.names += [f"{name} (dataset {space + 1})" if space else name for name in names]

    def __len__(self) -> int:
        return len(self.labels)

    @functools.cached_property
    def visible_parts(self) -> list[tuple[str, ...]]:
        """For each dataset: those that it usually shows, unless the config narrows them."""
        visible = []
        for split, setting in zip(self.splits, self.settings, strict=True):
            wanted = setting.parts or self._inherited
            parts = tuple(p for p in split.usual_parts if p in wanted or not wanted)
            require(
                parts or not wanted,
                f"{split.dataset.path} shows no {' or '.join(wanted)}; see data.parts.",
            )
            visible.append(parts)
        return visible

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(sorted(set(itertools.chain(*self.visible_parts))))
