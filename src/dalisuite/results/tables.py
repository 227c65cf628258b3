"""The result tables. Accuracy, loss and counts of scored samples come from the logs alone."""

import dataclasses
import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dalisuite.common.files import value_sha256, write_text
from dalisuite.errors import InputError
from dalisuite.formats.plans import version_and_runs
from dalisuite.results import tsv
from dalisuite.results.gates import Verdict
from dalisuite.results.outcome import SPLITS
from dalisuite.results.ranking import by_experiment, ranking
from dalisuite.results.reasons import as_cell

Rows = Iterator[Sequence[object]]
_PROVENANCE = "backend versions hashes settings variables pretrained machine made packages".split()
_SUMMARISED = [
    ("validation", "accuracy"),
    ("validation", "balanced_accuracy"),
    ("test", "balanced_accuracy"),
]


def _accuracy(verdicts: Sequence[Verdict]) -> Rows:
    for verdict in verdicts:
        run, outcome, record = verdict.run, verdict.outcome, verdict.outcome.record or {}
        figures: list[object] = [None] * 6
        if record:  # logs without a record may be those of an earlier run
            samples = outcome.last("test", "samples")
            figures = [
                *(record["backend"], record["devices"], outcome.last_step),
                *(outcome.train_accuracy, outcome.last("test", "accuracy")),
                round(samples) if samples is not None and math.isfinite(samples) else samples,
            ]
        names = [run.experiment, run.settings["framework"], run.dataset, run.seed]
        status = "pass" if verdict.passed else "fail"
        validation = outcome.last("validation", "accuracy") if record else None
        notes = [as_cell(verdict.warnings), ", ".join(verdict.unchecked)]
        judged = [run.min_accuracy, status, verdict.reason, validation, *notes]
        by_class = [outcome.score("test", name) for name in ("balanced_accuracy", "macro_f1")]
        yield [*names, *figures, *judged, *by_class, outcome.kept_step]


def _curves(verdicts: Sequence[Verdict]) -> Rows:
    for verdict in verdicts:
        for split in SPLITS:
            for metric in ("accuracy", "loss"):
                for step, point in verdict.outcome.curve(split, metric).items():
                    yield verdict.run.experiment, verdict.run.seed, split, metric, step, point.value


def _data_audit(verdicts: Sequence[Verdict]) -> Rows:
    for verdict in verdicts:
        for row in verdict.outcome.audit_rows():
            yield verdict.run.experiment, verdict.run.seed, *row


def _performance(verdicts: Sequence[Verdict]) -> Rows:
    for verdict in verdicts:
        run, record = verdict.run, verdict.outcome.record or {}
        timing = dict(record.get("timing", {}))
        if record and not record.get("resumed_from"):
            for point in verdict.outcome.curve("test", "accuracy").values():
                if round(point.value, 6) >= run.min_accuracy and not run.accuracy_pattern:
                    timing["time_to_target_s"] = point.wall_time - timing["started_at"]
                    break
        values = [timing.get(column) for column in COLUMNS["performance"][2:]]
        yield run.experiment, run.seed, *(None if v is None else round(v, 3) for v in values)


def flattened(prefix: str, value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from flattened(f"{prefix}.{key}", value[key])
    elif value is not None:
        yield prefix, str(value) if isinstance(value, list) else value


def _provenance(verdicts: Sequence[Verdict]) -> Rows:
    for verdict in verdicts:
        record = verdict.outcome.record or {}
        facts = [
            fact for section in _PROVENANCE for fact in flattened(section, record.get(section))
        ]
        if read := record.get("read_files"):
            facts.append(("hashes.read_files", value_sha256(sorted(read.values()))))
        for key, value in facts:
            if not key.startswith(("made.from.", "settings.env.")):  # `machine` and `variables`
                yield verdict.run.experiment, verdict.run.seed, key, value


def _summary(verdicts: Sequence[Verdict]) -> Rows:
    for experiment, group in (by_experiment(verdicts) | by_experiment(verdicts, True)).items():
        logged = [v.outcome.last("test", "accuracy") for v in group if v.outcome.record]
        values = [value for value in logged if value is not None and math.isfinite(value)]
        figures: list[float | None] = [statistics.mean(values) if values else None, *[None] * 3]
        if len(values) > 1:
            from scipy.special import stdtrit

            mean, spread = statistics.mean(values), statistics.stdev(values)
            reach = float(stdtrit(len(values) - 1, 0.975)) * spread / math.sqrt(len(values))
            figures = [mean, spread, max(0.0, mean - reach), min(1.0, mean + reach)]
        rounded = [None if figure is None else round(figure, 6) for figure in figures]
        counts = len(group), sum(verdict.passed for verdict in group)
        spreads = (_mean_and_sd(group, *score) for score in _SUMMARISED)
        yield experiment, *counts, *rounded, *itertools.chain(*spreads)


def _mean_and_sd(group: Sequence[Verdict], split: str, metric: str) -> list[float | None]:
    scores = [None if v.needs_job else v.outcome.score(split, metric) for v in group]
    if len(known := [score for score in scores if score is not None]) < len(scores):
        return [None, None]
    return [
        round(statistics.mean(known), 6),
        round(statistics.stdev(known), 6) if known[1:] else None,
    ]


def _sweep(verdicts: Sequence[Verdict]) -> Rows:
    return map(dataclasses.astuple, ranking(verdicts))


_DEFINITIONS: dict[str, tuple[Callable[[Sequence[Verdict]], Rows], str]] = {
    "accuracy": (
        _accuracy,
        "experiment framework dataset seed backend devices steps train_accuracy test_accuracy "
        "test_samples min_accuracy status reason validation_accuracy warnings unchecked "
        "balanced_accuracy macro_f1 kept_step",
    ),
    "curves": (_curves, "experiment seed split metric step value"),
    "data_audit": (_data_audit, "experiment seed split epoch expected seen missing repeated"),
    "performance": (
        _performance,
        "experiment seed wall_s compile_s images_per_s input_wait_share time_to_target_s "
        "peak_rss_mb",
    ),
    "provenance": (_provenance, "experiment seed key value"),
    "summary": (
        _summary,
        "experiment seeds passed mean_accuracy sd ci95_low ci95_high validation_accuracy "
        "validation_sd validation_balanced_accuracy validation_balanced_sd balanced_accuracy "
        "balanced_sd",
    ),
    "sweep": (_sweep, "sweep experiment settings seeds validation_accuracy rank metric score"),
}
TABLES = tuple(_DEFINITIONS)
COLUMNS = {name: columns.split() for name, (_, columns) in _DEFINITIONS.items()}
_FIRST_ADDED = {
    "accuracy": {2: "validation_accuracy", 3: "balanced_accuracy"},
    "summary": {2: "validation_accuracy", 3: "validation_sd"},
    "sweep": {3: "metric"},
}


def _columns_in(name: str, version: int) -> list[str]:
    """Each version adds its columns at the end."""
    first = _FIRST_ADDED.get(name, {})
    ends = [COLUMNS[name].index(first[since]) for since in first if since > version]
    return COLUMNS[name][: min(ends, default=None)]


def rows_of(name: str, verdicts: Sequence[Verdict]) -> list[dict[str, str]]:
    rows = _DEFINITIONS[name][0](verdicts)
    return [dict(zip(COLUMNS[name], map(tsv.cell, row), strict=True)) for row in rows]


def write_table(results: Path, name: str, verdicts: Sequence[Verdict]) -> None:
    text = tsv.render(COLUMNS[name], _DEFINITIONS[name][0](verdicts))
    write_text(results / "tables" / f"{name}.tsv", text)


def read_table(results: Path, name: str) -> list[dict[str, str]]:
    """In a table of an earlier version, the later columns are empty."""
    later, needed = dict.fromkeys(COLUMNS[name], ""), _columns_in(name, 1)
    return [later | row for row in tsv.read_table(results / "tables" / f"{name}.tsv", needed)]


def disagreements(
    results: Path, name: str, verdicts: Sequence[Verdict]
) -> dict[tuple[str, str], str]:
    """How a stored table differs from the logs, by experiment and seed. ("", "") is all of it."""
    try:
        version = version_and_runs(results)[0]
        stored = [] if version == 1 and name == "sweep" else read_table(results, name)
    except InputError as error:
        return {("", ""): str(error)}

    def by_run(rows: list[dict[str, str]]) -> dict[tuple[str, str], Counter[tuple[str, ...]]]:
        grouped: dict[tuple[str, str], Counter[tuple[str, ...]]] = defaultdict(Counter)
        for row in rows:
            cells = tuple(row[column] for column in _columns_in(name, version))
            grouped[row["experiment"], row.get("seed", "")][cells] += 1
        return grouped

    found, expected, problems = by_run(stored), by_run(rows_of(name, verdicts)), {}
    for key in [*expected, *(key for key in found if key not in expected)]:
        if key not in found:
            problems[key] = f"{name}.tsv has no row for {key[0]}"
        elif key not in expected:
            problems[key] = f"{name}.tsv has a row for {key[0]} that no expected run accounts for"
        elif found[key] != expected[key]:
            problems[key] = f"{name}.tsv disagrees with the logs of {key[0]}"
    return problems
