"""The report's pictures, each as the bytes of a PNG file."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from dalisuite.formats.records import as_picture
from dalisuite.results.outcome import SPLITS, Outcome

_COLOURS = {"train": "#0072b2", "validation": "#009e73", "test": "#d55e00"}


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, metadata={"Software": None})
    return stream.getvalue()


def _points(
    outcomes: Sequence[Outcome], split: str, metric: str
) -> tuple[list[int], list[list[float]]]:
    """The logged steps, and the seeds' values at each."""
    logged = [outcome.curve(split, metric) for outcome in outcomes]
    steps = sorted({step for curve in logged for step in curve})
    return steps, [[curve[step].value for curve in logged if step in curve] for step in steps]


def curves(outcomes: Sequence[Outcome]) -> bytes:
    """Lines are means over seeds, and bands reach from the lowest seed to the highest."""
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("accuracy", "loss"), strict=True):
        for split in SPLITS:
            steps, points = _points(outcomes, split, metric)
            if points:
                style = {"color": _COLOURS[split]}
                marker = "o" if len(steps) <= 10 else None
                means = [sum(values) / len(values) for values in points]
                axes.plot(steps, means, label=split, marker=marker, markersize=4, **style)
                low, high = list(map(min, points)), list(map(max, points))
                axes.fill_between(steps, low, high, alpha=0.2, linewidth=0, **style)
        for place, step in enumerate(sorted({o.kept_step for o in outcomes if o.kept_step})):
            axes.axvline(step, color="#55626c", linestyle=":", label=None if place else "kept")
        axes.set(xlabel="step", ylabel=metric)
        axes.grid(alpha=0.25)
        if axes.lines:
            axes.legend(frameon=False)
    return _png(figure)


def sweep(combinations: Mapping[str, Sequence[Outcome]]) -> bytes:
    """Validation curves by label, best first. Beyond the first ten they are grey and unnamed."""
    figure = Figure(figsize=(9, 3.2 + 0.1 * min(len(combinations), 10)), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("accuracy", "loss"), strict=True):
        for place, (label, outcomes) in enumerate(combinations.items()):
            steps, points = _points(outcomes, "validation", metric)
            epochs = [step / outcomes[0].steps_per_epoch for step in steps]
            style: dict[str, Any] = {"color": "#c8d0d6", "zorder": 1}
            if place < 10:
                style = {"color": f"C{place}", "label": label[:70], "zorder": 12 - place}
            axes.plot(epochs, list(map(np.mean, points)), marker="o", markersize=3, **style)
        axes.set(xlabel="epoch", ylabel=f"validation {metric}")
        axes.grid(alpha=0.25)
    lines = figure.axes[0].get_legend_handles_labels()
    legend = figure.legend(*lines, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _png(figure)


def recalls(shares: np.ndarray) -> bytes:
    figure = Figure(figsize=(6, 2), layout="constrained")
    axes = figure.subplots()
    axes.hist(shares, bins=20, range=(0, 1), color=_COLOURS["test"])
    axes.set(xlabel="recall", ylabel="classes")
    return _png(figure)


def loaders(rows: Sequence[Mapping[str, str]]) -> bytes:
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    figure = Figure(figsize=(8, 0.5 * len(workloads) + 0.3 * len(rows) + 0.4), layout="constrained")
    for axes, name in zip(
        figure.subplots(len(workloads), squeeze=False)[:, 0], workloads, strict=True
    ):
        own = [row for row in rows if row["workload"] == name][::-1]
        median, low, high = (
            np.array([float(row[key]) for row in own]) for key in ("images_per_s", "min", "max")
        )
        names = [row["loader"] for row in own]
        colours = ["#0072b2" if loader == "dalisuite" else "#a9b4bd" for loader in names]
        axes.barh(names, median, xerr=[median - low, high - median], color=colours)
        axes.set_title(f"{name}: images/s", loc="left", fontsize=10, parse_math=False)
    return _png(figure)


def thumbnail(stored: bytes | np.ndarray, view: tuple[int, int] | None = None) -> bytes:
    """`view` is a shorter side to resize to, and a centre crop of that."""
    image = as_picture(stored)
    if view:
        half, (x, y) = min(image.size) * view[1] / view[0] / 2, np.divide(image.size, 2)
        box = (x - half, y - half, x + half, y + half)
        image = image.resize((view[1], view[1]), Image.Resampling.BILINEAR, box)
    image.thumbnail((96, 96))
    stream = io.BytesIO()
    image.save(stream, "png")
    return stream.getvalue()
