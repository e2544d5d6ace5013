"""The figures of reports, each an SVG in a data URI, and of comparisons."""

import base64
import collections
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jslr import outputs
from jslr.data.labels import label_numbers
from jslr.evaluation.accuracy import Result

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser's fonts cover every script
    "text.parse_math": False,  # a label may hold dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}
_BLUE = "#8ab4f8"
_LONGEST_NAME = 22


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(draw: Callable[[], Figure], kind: str) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        content = io.BytesIO()
        metadata = {"Date": None, "Creator": None, "Description": outputs.PICTURE_MARK}
        draw().savefig(content, format=kind, dpi=130, metadata=metadata)
    return content.getvalue()


def _drawn(draw: Callable[..., Figure]) -> Callable[..., str]:
    return lambda *args: data_uri("svg+xml", _picture(lambda: draw(*args), "svg"))


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


@_drawn
def curves(lines: Sequence[dict[str, float]], used_step: int) -> Figure:
    figure = Figure((10, 2.8))
    loss, accuracy = figure.subplots(1, 2)
    series = (
        (loss, "loss", "training"),
        (accuracy, "accuracy", "training episodes"),
        (accuracy, "val_top1", "val top-1"),
        (accuracy, "val_top5", "val top-5"),
    )
    for axes, key, label in series:
        if points := [(line["step"], line[key]) for line in lines if key in line]:
            axes.plot(
                *zip(*points, strict=True),
                marker="o" if len(points) < 25 else "",
                ms=3,
                label=label,
            )
    accuracy.axvline(used_step, color="grey", linestyle=":", label="checkpoint used")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy.legend(frameon=False)
    loss.set(xlabel="step", title="Loss")
    accuracy.set(xlabel="step", title="Accuracy")
    return figure


@_drawn
def bars(rows: Sequence[Result], what: str) -> Figure:
    """Top-1 for each row, with its interval and its number of queries."""
    figure = Figure((10, 2.9))
    axes, places = figure.subplots(), np.arange(len(rows))
    values, intervals = (np.array([row[key] for row in rows]) for key in ("top1", "top1_interval"))
    axes.bar(places, values, 0.7, yerr=np.abs(intervals.T - values), color=_BLUE, ecolor="#202124")
    names = [f"{_short(str(row['name']))}\n({row['queries']})" for row in rows]
    crowded = len(rows) * max(len(str(row["name"])) for row in rows) > 110
    axes.set_xticks(places, names, rotation=45 * crowded, ha="right" if crowded else "center")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    margin = max(0, 6 - len(rows)) / 2 + 0.6
    axes.set(
        xlabel=f"{what} (queries)",
        ylabel="top-1",
        ylim=(0, 1.02),
        xlim=(-margin, len(rows) - 1 + margin),
    )
    return figure


@_drawn
def confusion(result: Result, signs: Sequence[str]) -> Figure:
    """Counts among `signs`, with one more column for guesses of any other sign."""
    counts: collections.Counter[tuple[int, int]] = collections.Counter()
    truth, guesses = (
        label_numbers([error[key] for error in result["errors"]], signs)
        for key in ("label", "guess")
    )
    counts.update(
        (row, column % (len(signs) + 1))
        for row, column in zip(truth, guesses, strict=True)
        if row >= 0
    )
    classes = result["by_class"]
    for at, row in zip(
        label_numbers([row["name"] for row in classes], signs), classes, strict=True
    ):
        if at >= 0:
            counts[at, at] += round(row["top1"] * row["queries"])

    figure, most = Figure((8.5, 8)), max(counts.values(), default=1) or 1
    axes, pixels = figure.subplots(), np.ones((len(signs), len(signs) + 1, 4))
    for (down, across), count in (+counts).items():
        pixels[down, across] = matplotlib.colormaps["Blues" if down == across else "Oranges"](
            0.2 + 0.4 * count / most
        )
        axes.text(across, down, str(count), ha="center", va="center", fontsize=8)
    axes.imshow(pixels, interpolation="none")
    names = list(map(_short, signs))
    axes.set_xticks(range(len(signs) + 1), [*names, "(any other)"], rotation=90)
    axes.set_yticks(range(len(signs)), names)
    axes.set(xlabel="taken for", ylabel="true sign")
    return figure


@_drawn
def sign_map(
    points: np.ndarray, classes: np.ndarray, is_query: np.ndarray, signs: Sequence[str], title: str
) -> Figure:
    figure = Figure((5.2, 4))
    axes, handles = figure.subplots(), []
    palette = matplotlib.colormaps["tab10" if len(signs) <= 10 else "tab20"]
    for at in range(len(signs)):
        colour = palette(at % palette.N)
        rings, dots = (points[(classes == at) & chosen] for chosen in (~is_query, is_query))
        axes.scatter(rings[:, 0], rings[:, 1], 22, facecolors="none", edgecolors=[colour])
        handles.append(axes.scatter(dots[:, 0], dots[:, 1], 22, color=colour))
    axes.legend(
        handles,
        [f" {_short(sign)}" for sign in signs],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
    )
    axes.set(title=title, xticks=[], yticks=[])
    return figure


def compared_curves(groups: dict[str, list[list[dict[str, float]]]], kind: str) -> bytes:
    """A file of this kind. Each group's line is the mean of its runs, and its band their range."""
    titles = {"loss": "Loss", "accuracy": "Accuracy in training", "val_top1": "Validation top-1"}

    def draw() -> Figure:
        figure, handles = Figure((11, 3.4)), {}
        for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
            for at, (name, runs) in enumerate(groups.items()):
                by_step = collections.defaultdict(list)
                for line in (line for lines in runs for line in lines if key in line):
                    by_step[line["step"]].append(line[key])
                steps = sorted(by_step)
                means, lows, highs = ([f(by_step[s]) for s in steps] for f in (np.mean, min, max))
                (handles[name],) = axes.plot(
                    steps, means, f"C{at % 10}.-", ms=4 * (len(steps) < 25)
                )
                axes.fill_between(steps, lows, highs, color=f"C{at % 10}", alpha=0.2, linewidth=0)
            axes.set(xlabel="step", title=title)
            if key != "loss":
                axes.yaxis.set_major_formatter(PercentFormatter(1))
        names = [f" {_short(name)}" for name in handles]
        figure.legend(handles.values(), names, loc="outside right upper", frameon=False)
        return figure

    return _picture(draw, kind)
