"""The rows of the result tables. Accuracy, loss and counts of samples come from the logs alone."""

import dataclasses
import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from dalisuite.checks.evidence import SPLITS, Finished
from dalisuite.checks.judging import Judgement
from dalisuite.common.files import value_sha256, write_text
from dalisuite.errors import InputError
from dalisuite.formats import migrations, tsv
from dalisuite.formats.findings import Finding, Level, fault
from dalisuite.formats.kinds import joined, sentence
from dalisuite.formats.plans import read_plan
from dalisuite.formats.tables import COLUMNS, TABLES, read_table, table_file
from dalisuite.reports.groups import by_experiment
from dalisuite.reports.ranking import ranking

Cells = Mapping[str, object]
"""By column. One that is not named stays empty."""
_PROVENANCE = "backend hashes settings variables pretrained machine made packages".split()


def _accuracy(judgement: Judgement) -> Iterator[Cells]:
    keys, evidence = judgement.run.keys, judgement.evidence
    cells: dict[str, object] = {
        "framework": keys.framework,
        "dataset": keys.dataset,
        "min_accuracy": keys.min_accuracy,
        "status": "pass" if judgement.passed else "fail",
        "reason": judgement.reason,
        "warnings": joined(judgement.at(Level.WARNING)),
        "unchecked": ", ".join(dict.fromkeys(f.kind for f in judgement.at(Level.UNCHECKED))),
    }
    if isinstance(evidence, Finished):  # logs without a record may be those of an earlier run
        samples = evidence.last("test", "samples")
        cells |= {
            "backend": evidence.record.backend,
            "devices": evidence.record.devices,
            "steps": evidence.last_step,
            "train_accuracy": evidence.train_accuracy,
            "test_accuracy": evidence.last("test", "accuracy"),
            "test_samples": round(samples) if samples and math.isfinite(samples) else samples,
            "validation_accuracy": evidence.last("validation", "accuracy"),
            "balanced_accuracy": evidence.score("test", "balanced_accuracy"),
            "macro_f1": evidence.score("test", "macro_f1"),
            "kept_step": evidence.kept_step,
        }
    yield cells


def _findings(judgement: Judgement) -> Iterator[Cells]:
    for finding in judgement.findings:
        yield vars(finding) | {"level": finding.level.value, "message": sentence(finding)}


def _curves(judgement: Judgement) -> Iterator[Cells]:
    for split, metric in itertools.product(SPLITS, ("accuracy", "loss")):
        for step, point in judgement.evidence.curve(split, metric).items():
            yield {"split": split, "metric": metric, "step": step, "value": point.value}


def _data_audit(judgement: Judgement) -> Iterator[Cells]:
    return (row._asdict() for row in judgement.evidence.audit_rows())


def _performance(judgement: Judgement) -> Iterator[Cells]:
    evidence, figures = judgement.evidence, {}
    if isinstance(evidence, Finished):
        figures = dataclasses.asdict(evidence.record.timing)
        figures["train_s"] = evidence.train_s
        figures["time_to_target_s"] = evidence.time_to_floor
    yield {name: round(value, 3) for name, value in figures.items() if value is not None}


def flattened(prefix: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from flattened(f"{prefix}.{key}", value[key])
    elif value is not None:
        yield prefix, str(value) if isinstance(value, list) else value


def _provenance(judgement: Judgement) -> Iterator[Cells]:
    if not (record := judgement.evidence.record):
        return
    for section in _PROVENANCE:
        for key, value in flattened(section, getattr(record, section)):
            if not key.startswith(("made.from.", "settings.env.")):  # `machine` and `variables`
                yield {"key": key, "value": value}
    if record.read_files:
        digest = value_sha256(sorted(record.read_files.values()))
        yield {"key": "hashes.read_files", "value": digest}


def _summary(judged: Sequence[Judgement]) -> Iterator[Cells]:
    for group in (by_experiment(judged) | by_experiment(judged, joins_folds=True)).values():
        yield {
            "experiment": group.name,
            "seeds": len(group.judged),
            "passed": sum(each.passed for each in group.judged),
            **{name: round(figure, 6) for name, figure in _over_seeds(group.accuracies).items()},
            "validation_accuracy": group.mean("validation", "accuracy"),
            "validation_sd": group.sd("validation", "accuracy"),
            "validation_balanced_accuracy": group.mean("validation", "balanced_accuracy"),
            "validation_balanced_sd": group.sd("validation", "balanced_accuracy"),
            "balanced_accuracy": group.mean("test", "balanced_accuracy"),
            "balanced_sd": group.sd("test", "balanced_accuracy"),
        }


def _over_seeds(accuracies: list[float]) -> dict[str, float]:
    if len(accuracies) < 2:
        return {"mean_accuracy": accuracies[0]} if accuracies else {}
    from scipy.special import stdtrit

    mean, sd = statistics.mean(accuracies), statistics.stdev(accuracies)
    reach = float(stdtrit(len(accuracies) - 1, 0.975)) * sd / math.sqrt(len(accuracies))
    low, high = max(0.0, mean - reach), min(1.0, mean + reach)
    return {"mean_accuracy": mean, "sd": sd, "ci95_low": low, "ci95_high": high}


_OF_A_RUN: dict[str, Callable[[Judgement], Iterator[Cells]]] = {
    "accuracy": _accuracy,
    "findings": _findings,
    "curves": _curves,
    "data_audit": _data_audit,
    "performance": _performance,
    "provenance": _provenance,
}


def _rows(name: str, judged: Sequence[Judgement]) -> Iterable[Cells]:
    if name == "summary":
        return _summary(judged)
    if name == "sweep":
        return [row._asdict() for row in ranking(judged)]
    return (
        {"experiment": each.run.experiment, "seed": each.run.seed, **cells}
        for each in judged
        for cells in _OF_A_RUN[name](each)
    )


def rows_of(name: str, judged: Sequence[Judgement]) -> list[dict[str, str]]:
    """As `read_table` would give them."""
    return [{key: tsv.cell(row.get(key)) for key in COLUMNS[name]} for row in _rows(name, judged)]


def write_tables(results: Path, judged: Sequence[Judgement]) -> None:
    for name in TABLES:
        rows = (map(row.get, COLUMNS[name]) for row in _rows(name, judged))
        write_text(table_file(results, name), tsv.render(COLUMNS[name], rows))


def disagreements(
    results: Path, judged: Sequence[Judgement]
) -> dict[tuple[str, str], list[Finding]]:
    """How the stored tables differ from the logs, by experiment and seed. ("", "") is all."""
    faults = defaultdict(list)
    for name in TABLES:
        try:
            stored, version = read_table(results, name), read_plan(results).format_version
        except InputError as error:
            faults["", ""].append(fault("tables", text=str(error)))
            continue
        if not (columns := migrations.comparable_columns(name, COLUMNS[name], version)):
            continue
        found, expected = _by_run(stored, columns), _by_run(rows_of(name, judged), columns)
        for key in expected | found:
            if found.get(key) != expected.get(key):
                case = "foreign" if key not in expected else "other" if key in found else "lacking"
                faults[key].append(fault("tables", case, table=name, experiment=key[0]))
    return faults


def _by_run(
    rows: list[dict[str, str]], columns: list[str]
) -> dict[tuple[str, str], Counter[tuple[str, ...]]]:
    grouped: dict[tuple[str, str], Counter[tuple[str, ...]]] = defaultdict(Counter)
    for row in rows:
        grouped[row["experiment"], row.get("seed", "")][tuple(row[name] for name in columns)] += 1
    return grouped
