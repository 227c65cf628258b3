"""Show a profile in the terminal."""

import textwrap
from collections.abc import Sequence

from daliaudit.profiling.advice import INPUT_BOUND, place, times
from daliaudit.profiling.records import Graph, Operator
from daliaudit.profiling.report import Loader, Profile
from daliaudit.terminal import printable

_ROWS, _BAR, _WIDTH = 12, 20, 98
_BUSY = 0.25
_NOTABLE = 0.05
"""Time off the CPU gets a column once it is this share of the whole."""


def show(profile: Profile) -> str:
    blocks = [block for loader in profile.loaders for block in _loader(loader)]
    return printable("\n\n".join([*blocks, f"daliaudit: {_verdict(profile)}"]))


def _verdict(profile: Profile) -> str:
    if not profile.speed:
        if not profile.loaders:
            return "saw no DALI pipeline whose graph it could read, so nothing was profiled"
        return "the program drew too few batches after its warm-up to tell whether it waits"
    share = profile.speed.wait_share
    waits = f"waits for its input {'at most ' * profile.is_in_background}{share:.0%} of the time"
    if share < INPUT_BOUND:
        return f"not input-bound. The program {waits}."
    most = "over 100 times as fast" if share > 0.99 else f"at most {times(1 / (1 - share))}"
    if profile.is_in_background:
        return f"perhaps input-bound. The program {waits}.\nIt draws in a background thread."
    return f"input-bound. The program {waits}.\nWith no wait it would be {most}."


def _loader(loader: Loader) -> list[str]:
    graph, speed = loader.graph, loader.speed
    title = f"Pipeline at {place(graph)}, batches of {graph.batch_size}"
    if speed:
        title += f": {speed.samples_per_s:,.0f} samples/s"
        title += f", waiting {speed.wait_share:.0%} of {speed.seconds:,.2f} s"
    if graph.error:
        return [title, _paragraph(f"Its operators were not timed, since {graph.error}")]
    blocks = [title, _operators(graph), _settings(graph)]
    if graph.uses_stand_in:
        note = "* A GPU would run these. Here the CPU stood in, so all figures are the CPU's."
        blocks[1] += "\n" + _paragraph(note)
    if graph.busy_share > _BUSY:
        note = f"Other programs took {graph.busy_share:.0%} of the cores, so these speeds are low."
        blocks[2] += "\n" + _paragraph(note)
    if loader.advice:
        label = "Advice for this CPU" if graph.uses_stand_in else "Advice"
        blocks.append(_paragraph(f"{label}: {loader.advice.message}"))
    return blocks


def _operators(graph: Graph) -> str:
    operators = graph.operators
    total = sum(operator.cost for operator in operators) or 1.0
    has_other = sum(operator.other_us_per_sample for operator in operators) > _NOTABLE * total

    def figures(some: Sequence[Operator]) -> list[str]:
        cpu = sum(operator.cpu_us_per_sample for operator in some)
        other = sum(operator.other_us_per_sample for operator in some)
        return [f"{cpu:,.1f}", f"{other:,.1f}" * has_other, f"{(cpu + other) / total:.0%}"]

    rows = [["CPU µs/sample", "off the CPU" * has_other, "share", "", "operator", "line"]]
    for operator in operators[:_ROWS]:
        name = operator.name + " *" * (graph.uses_stand_in and operator.device != "cpu")
        rows.append([*figures([operator]), _bar(operator.cost / total), name, place(operator)])
    if rest := operators[_ROWS:]:
        rows.append([*figures(rest), "", f"{len(rest)} more", ""])
    rows.append([*figures(operators), "", "their sum", ""])
    rows.append([f"{graph.whole_cpu_us_per_sample:,.1f}", "", "", "", "all run together", ""])
    return _aligned(rows, numbers=3)


def _settings(graph: Graph) -> str:
    fastest = max(setting.samples_per_s for setting in graph.settings)
    rows = [["threads", "queue depth", "samples/s alone", "", ""]]
    for each in sorted(graph.settings, key=lambda setting: (setting.depth, setting.threads)):
        figures = [str(each.threads), str(each.depth), f"{each.samples_per_s:,.0f}"]
        is_own = each is graph.settings[0]
        rows.append([*figures, _bar(each.samples_per_s / fastest), "as in the program" * is_own])
    if any(operator.workers is not None for operator in graph.operators):
        rows[0][3] = "(sources played back)"
    return _aligned(rows, numbers=3)


def _bar(share: float) -> str:
    return "█" * round(share * _BAR)


def _aligned(rows: list[list[str]], numbers: int) -> str:
    """The first columns are numbers, and an empty column takes no room."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [
            cell.rjust(width) if index < numbers else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            if width
        ]
        lines.append(f"  {'  '.join(cells)}".rstrip())
    return "\n".join(lines)


def _paragraph(text: str) -> str:
    lines = textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return textwrap.indent("\n".join(lines), "  ")
