"""`jslr evaluate`: choosing the clips and the protocol, and wording the result."""

from pathlib import Path

from jslr.data.dataset import Dataset, Split
from jslr.data.episodes import EpisodeSize
from jslr.data.labels import UNKNOWN, label_numbers
from jslr.errors import require
from jslr.evaluation import protocols
from jslr.evaluation.accuracy import TOPS, Result
from jslr.evaluation.embeddings import Embeddings
from jslr.evaluation.model import Model
from jslr.training.run import Run


def default_protocol(run: Run, split: Split) -> str:
    names = [split.dataset.labels[label] for label in set(split.labels)]
    return "global" if (label_numbers(names, run.labels) != UNKNOWN).any() else "episodic"


def default_episode(run: Run, split: Split) -> EpisodeSize:
    size = run.config.episode
    return protocols.largest_episode(split.labels, split.recordings, size.way, size.shot)


def choose_split(run: Run, data: Path | None, name: str | None) -> Split:
    """By default the test split, else val, else all of a dataset that the run never saw."""
    dataset = Dataset(data) if data else run.training_dataset()
    if name is None:
        name = next(name for name in ("test", "val", "train") if name in dataset.splits)
        require(
            name != "train" or dataset.fingerprint != run.dataset_fingerprint,
            f"{dataset.path} has only the clips that the run trained on. Name other clips with "
            "--data, or score these with --split train.",
        )
    return dataset.split(name)


def support_for(model: Model, queries: Split, support: Path | None) -> Embeddings:
    dataset = Dataset(support) if support else queries.dataset
    if dataset.fingerprint == model.run.dataset_fingerprint:
        return model.training_dictionary(dataset).examples
    if support:
        return model.embed_split(dataset.split("train"))
    return model.training_dictionary().examples


def evaluate(
    model: Model,
    split: Split,
    protocol: str | None = None,
    support: Path | None = None,
    episodes: int = 1000,
) -> Result:
    protocol = protocol or ("global" if support else default_protocol(model.run, split))
    if protocol == "global":
        examples = support_for(model, split, support)
        result = protocols.score_global(model.embed_split(split), examples, model.similarity)
    else:
        size = default_episode(model.run, split)
        result = protocols.score_episodic(
            model.embed_split(split), model.similarity, size, episodes
        )
    context = {"split": split.name, "step": model.step, "synthetic": split.dataset.origin.synthetic}
    return result | context


def describe(result: Result) -> str:
    task = (
        f"{result['way']}-way {result['shot']}-shot, {result['episodes']} episodes"
        if result["protocol"] == "episodic"
        else f"{result['classes']} classes"
    )
    data = "synthetic signs, " if result["synthetic"] else ""
    lines = [
        f"Step {result['step']} on {result['split']} ({data}{result['protocol']}: {task}, "
        f"{result['queries']} queries, chance {1 / result['classes']:.1%})"
    ]
    for top in TOPS:
        low, high = result[f"top{top}_interval"]
        lines.append(
            f"  top-{top:<2} {result[f'top{top}']:7.2%}   95% interval {low:.1%} to {high:.1%}"
            f"   per class {result[f'top{top}_per_class']:.2%}"
        )
    remarks = {
        "queries_without_support": "queries count as wrong: their class has no support clip",
        "queries_with_twin": "queries have a twin in the support",
        "classes_too_small": "classes have too few clips, and are left out",
    }
    lines += [f"  {result[key]} {text}." for key, text in remarks.items() if result.get(key)]
    return "\n".join(lines)
