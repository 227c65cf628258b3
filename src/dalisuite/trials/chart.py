"""One picture of an experiment's curves and speeds on every stack."""

import base64
import io
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dalisuite.common.text import printable
from dalisuite.results.outcome import Outcome
from dalisuite.trials.measures import seconds

_CURVES = (("train", "loss"), ("test", "accuracy"))
_DASHES = ("--", "-.", ":")  # so that a curve which lies on the baseline's still shows


def chart(stacks: Mapping[str, Sequence[Outcome]]) -> str | None:
    """A PNG in Base64, of means over seeds. The first stack is the baseline."""
    styles: list[dict[str, Any]] = [{"color": "#a9b4bd", "linewidth": 4, "markersize": 9}]
    styles += [
        {"color": f"C{index % 10}", "linestyle": _DASHES[index % 3], "markersize": 4}
        for index in range(len(stacks) - 1)
    ]
    runs = [outcome for outcomes in stacks.values() for outcome in outcomes]
    if not (curves := [each for each in _CURVES if any(run.curve(*each) for run in runs)]):
        return None
    bars = 0.7 + 0.25 * len(stacks)
    figure = Figure(figsize=(9, 2.8 + bars), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=[2.8, bars])
    top, bottom = map(figure.add_subfigure, (rows[0], rows[1]))
    for axes, curve in zip(top.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        for outcomes, style in zip(stacks.values(), styles, strict=True):
            logged = [outcome.curve(*curve) for outcome in outcomes]
            steps = sorted({step for each in logged for step in each})
            means = [statistics.mean(c[s].value for c in logged if s in c) for s in steps]
            axes.plot(steps, means, marker="o" if len(steps) <= 10 else None, **style)
        axes.set(xlabel="step", ylabel=" ".join(curve))
        axes.grid(alpha=0.25)
    _speeds(bottom.subplots(), stacks, [style["color"] for style in styles], runs[0].run.is_program)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, metadata={"Software": None})
    return base64.b64encode(stream.getvalue()).decode()


def _speeds(
    axes: Axes, stacks: Mapping[str, Sequence[Outcome]], colours: list[str], is_program: bool
) -> None:
    """The bars are also the legend of the curves."""

    def measure(run: Outcome) -> float:
        return seconds(run) if is_program else (run.record or {})["timing"]["images_per_s"] or 0

    values = [statistics.mean(map(measure, outcomes)) for outcomes in stacks.values()]
    places = range(len(stacks))
    labels = [f"{value:,.{1 if value < 100 else 0}f}" for value in values]
    axes.bar_label(axes.barh(places, values, color=colours), labels, padding=6, fontsize=9)
    axes.scatter([0] * len(stacks), places, color=colours, clip_on=False, zorder=3)
    axes.set_yticks(places, map(printable, stacks), parse_math=False, fontsize=9)
    axes.set(xlim=(0, 1.1 * max(values) or 1), ylim=(len(stacks) - 0.5, -0.5))
    axes.set_xlabel("seconds from the first logged value to the last" if is_program else "images/s")
