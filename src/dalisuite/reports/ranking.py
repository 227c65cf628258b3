"""Rank the combinations of a sweep. Only the score on validation counts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dalisuite.checks.judging import Judgement
from dalisuite.formats.plans import swept_words
from dalisuite.reports.groups import by_experiment


class Ranked(NamedTuple):
    """A row of `sweep.tsv`."""

    sweep: str
    experiment: str
    settings: str
    seeds: int
    validation_accuracy: float | None
    """The mean over seeds and folds. None unless every one of them is current and sound."""
    rank: int | None
    metric: str
    score: float | None
    """The same mean of `metric`, which decides the rank."""


def ranking(judged: Sequence[Judgement]) -> list[Ranked]:
    """Each sweep's combinations, best first. Equal scores share a rank."""
    rows = []
    for group in by_experiment(judged, joins_folds=True).values():
        if sweep := group.keys.sweep:
            metric = group.keys.metric or "accuracy"
            row = Ranked(
                sweep=sweep.of,
                experiment=group.name,
                settings=" ".join(map("=".join, swept_words(sweep.values))),
                seeds=len({each.run.seed for each in group.judged}),
                validation_accuracy=group.mean("validation", "accuracy"),
                rank=None,
                metric=metric,
                score=group.mean("validation", metric),
            )
            rows.append(row)
    ranked = [row._replace(rank=_rank(row, rows)) for row in rows]
    return sorted(ranked, key=lambda row: (row.sweep, row.rank or math.inf))


def _rank(row: Ranked, rows: list[Ranked]) -> int | None:
    if row.score is None:
        return None
    return 1 + sum((rival.score or 0) > row.score for rival in rows if rival.sweep == row.sweep)
