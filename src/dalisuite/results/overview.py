"""The report's tables that set experiments side by side. Each has one row for an experiment."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from dalisuite.paths import PROJECT
from dalisuite.plan.config_files import read_config
from dalisuite.results import tables
from dalisuite.results.doubts import wilson_interval
from dalisuite.results.gates import Verdict
from dalisuite.results.outcome import Outcome
from dalisuite.results.ranking import mean_validation

Groups = Mapping[str, Sequence[Verdict]]


def scores(groups: Groups) -> list[dict[str, Any]]:
    published = read_config(PROJECT / "workflow" / "report" / "published.yaml")["results"]
    rows = [_score(name, group, published) for name, group in groups.items()]
    return sorted(rows, key=lambda row: row["passed"])


def _score(name: str, group: Sequence[Verdict], published: list[dict[str, Any]]) -> dict[str, Any]:
    run, finished = group[0].run, [v.outcome for v in group if v.outcome.record]
    logged = [outcome.last("test", "accuracy") for outcome in finished]
    values = [value for value in logged if value is not None and 0 <= value <= 1]
    mean, samples = statistics.mean(values) if values else None, group[0].outcome.samples("test")
    survey, record = group[0].outcome.survey, finished[0].record if finished else None
    count = group[0].outcome.independent("test")
    # A published figure stands beside any experiment with its data set and kind of model.
    alike = (e for e in published if run.dataset in e["datasets"])
    return {
        "name": name,
        "passed": all(verdict.passed for verdict in group),
        "ran_on": record and f"{record['devices']}\u00a0×\u00a0{record['backend']}",
        "validation": mean_validation(group),
        "accuracy": mean,
        "interval": wilson_interval(mean, count) if mean is not None and count else None,
        "groups": group[0].outcome.groups("test"),
        **{name: _mean_of(finished, name) for name in ("balanced_accuracy", "macro_f1")},
        "is_unequal": survey and survey.is_unequal,
        "seeds": len(values) > 1 and (len(values), min(values), max(values)),
        "baseline": survey and survey.commonest_share,
        "samples": samples or None,
        "floor": run.min_accuracy,
        "published": next((e for e in alike if e["model"] == run.settings.get("model")), None),
    }


def _mean_of(outcomes: Sequence[Outcome], metric: str) -> float | None:
    known = [score for each in outcomes if (score := each.score("test", metric)) is not None]
    return statistics.mean(known) if known else None


def differing_settings(groups: Groups) -> dict[str, list[str]]:
    """For each setting that is not the same in all experiments, its value in each."""
    runs = [group[0].run for group in groups.values()]
    flat = [dict(tables.flattened("", {"dataset": run.dataset, **run.settings})) for run in runs]
    trained = [each for each, run in zip(flat, runs, strict=True) if not run.is_program]
    differing = {}
    for key in dict.fromkeys(key for each in flat for key in each):
        # A script lacks the trainer's settings, which is no difference in each of them.
        among = flat if any(key in each for each in flat if each not in trained) else trained
        if len({str(each.get(key)) for each in among} - {"[]"}) > 1:
            differing[key.removeprefix(".")] = [str(each.get(key, "–")) for each in flat]
    return differing


def speeds(groups: Groups) -> list[dict[str, Any]]:
    """Medians over seeds."""
    found = []
    for name, group in groups.items():
        rows = tables.rows_of("performance", group)
        cells = {key: [float(r[key]) for r in rows if r[key]] for key in list(rows[0])[2:]}
        found.append(
            {"name": name, **{k: statistics.median(v) if v else None for k, v in cells.items()}}
        )
    return found
