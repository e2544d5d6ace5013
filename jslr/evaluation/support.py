"""Choosing where a split's prototypes come from, when the user has not said."""

from typing import NamedTuple

from jslr.data.dataset import Split
from jslr.data.labels import BULK, UNKNOWN, label_numbers
from jslr.recognition.model import Description

TRAINED = "the model's training clips"
OWN_TRAIN = "the dataset's own train split"
SAME_SPLIT = "other clips of the same split"


class Support(NamedTuple):
    source: str
    reason: str


def default_support(model: Description, split: Split) -> Support:
    """Whichever has the signs of most queries. A few shared names decide nothing."""

    def share(labels: list[str]) -> float:
        return float((label_numbers(split.dataset.labels, labels) != UNKNOWN)[split.labels].mean())

    train = split.dataset.splits.get("train", split)
    foreign = train is not split and split.dataset.fingerprint != model.fingerprints[0]
    trained, own = share(model.labels), share(list(set(train.label_names))) if foreign else 0.0
    if own >= BULK and own > trained:
        reason = (
            f"it has the signs of {own:.0%} of the queries, and the model those of {trained:.0%}"
        )
        return Support(OWN_TRAIN, reason)
    if trained >= BULK:
        other = "; for the dataset's own train split, give it as --support" if own >= BULK else ""
        return Support(TRAINED, f"they have the signs of {trained:.0%} of the queries{other}")
    return Support(SAME_SPLIT, f"the model trained on the signs of {trained:.0%} of the queries")
