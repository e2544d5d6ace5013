"""How label names are cleaned and matched."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

UNKNOWN = -1
BULK = 0.5  # a support suits a split if it has the signs of this share of its clips


def clean_label(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def label_key(name: str) -> str:
    """Equal for names that differ only in case, spacing or the encoding of accents."""
    return clean_label(name).casefold()


def distinct_labels(names: Iterable[str]) -> list[str]:
    """Each label once, in its first spelling, sorted."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(label_key(name), clean_label(name))
    return [spellings[key] for key in sorted(spellings)]


def label_numbers(names: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """Where each name stands in `known`, or UNKNOWN."""
    numbers = {label_key(name): number for number, name in enumerate(known)}
    return np.array([numbers.get(label_key(name), UNKNOWN) for name in names], int)
