"""The report's plots."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mmil.reports.curves import NAMED, Chart

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with dollar signs is text
    "svg.fonttype": "none",
    "svg.hashsalt": "mmil",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3af",
    "legend.frameon": False,
}


@contextmanager
def _plot(width: float = 5.6, height: float = 4.4) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):
        yield Figure((width, height), layout="constrained").subplots()


def rendered(axes: Axes, format: str) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # in SVG the browser's fonts draw them
        axes.figure.figure.savefig(file, format=format, dpi=200, metadata={"Date": None} if format == "svg" else None)
    return file.getvalue()


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    return name if len(name) <= 22 else f"{name[:21]}…"


def confusion(classes: Sequence[str], counts: Sequence[Sequence[int]]) -> Axes:
    table, side = np.array(counts), float(np.clip(2.6 + 0.22 * len(classes), 4.4, 11))
    shares = table / np.maximum(1, table.sum(axis=1, keepdims=True))
    with _plot(side + 0.6, side) as axes:
        axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1, interpolation="none")
        if len(classes) <= 100:
            size, names = min(10, 500 / len(classes)), [*map(_short, classes)]
            axes.set_xticks(
                range(len(classes)),
                names,
                rotation=45 if len(classes) < 30 else 90,
                ha="right",
                rotation_mode="anchor",
                size=size,
            )
            axes.set_yticks(range(len(classes)), names, size=size)
        for i, j in np.argwhere(table) if len(classes) <= 25 else ():
            axes.text(
                j,
                i,
                table[i, j],
                ha="center",
                va="center",
                size=min(11, 130 / len(classes)),
                color="white" if shares[i, j] > 0.4 else "black",
            )
        axes.set(xlabel="predicted", ylabel="true")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return axes


def curves(chart: Chart) -> Axes:
    """All classes in grey, and the weakest in colour."""
    with _plot() as axes:
        points = list(chart.lines.values())
        for line in points[NAMED:]:
            axes.plot(*line.T, color="#c5cbd3", linewidth=0.8)
        named = [axes.plot(*line.T, linewidth=1.8)[0] for line in points[:NAMED]]
        title = "weakest classes" if len(points) > NAMED else None
        axes.legend(named, map(_short, list(chart.lines)[:NAMED]), title=title, loc="lower center", alignment="left")
        axes.set(xlabel=chart.across, ylabel=chart.up, xlim=(-0.01, 1.01), ylim=(0, 1.02))
    return axes


def objective(values: np.ndarray) -> Axes:
    """values: (classes, iterations)."""
    rounds, relative = 1 + np.arange(values.shape[1]), values / values[:, :1]
    with _plot(5.6, 3) as axes:
        each = axes.plot(rounds, relative[:200].T, color="#c5cbd3", linewidth=0.8)
        mean = axes.plot(rounds, relative.mean(axis=0), marker="o", linewidth=2)
        axes.legend([each[0], mean[0]], ["each class", "mean"])
        axes.set(xlabel="iteration", ylabel="objective, against the first")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return axes


def sweep(columns: Mapping[str, np.ndarray], figure: str) -> Axes:
    with _plot(6.4) as axes:
        for method in dict.fromkeys(columns["method"]):
            words, values, spread = (
                columns[name][columns["method"] == method] for name in ("words", figure, f"{figure}_deviation")
            )
            axes.errorbar(words, 100 * values, 100 * np.nan_to_num(spread), marker="o", capsize=3, label=method)
        axes.set(xlabel="codes", ylabel=f"{figure.replace('_', ' ').replace('map', 'mAP')}, %")
        axes.grid(axis="y", color="#e5e8ec")
        axes.legend()
    return axes
