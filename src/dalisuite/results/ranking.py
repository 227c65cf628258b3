"""Rank the combinations of a sweep. Only the score on validation counts."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dalisuite.formats.plans import swept_words
from dalisuite.results.gates import Verdict


@dataclass(frozen=True)
class Ranked:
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


def by_experiment(
    verdicts: Sequence[Verdict], joins_folds: bool = False
) -> dict[str, list[Verdict]]:
    groups = defaultdict(list)
    for verdict in verdicts:
        groups[verdict.run.family if joins_folds else verdict.run.experiment].append(verdict)
    return dict(groups)


def mean_validation(group: Sequence[Verdict], metric: str = "accuracy") -> float | None:
    scores = [None if v.needs_job else v.outcome.score("validation", metric) for v in group]
    known = [score for score in scores if score is not None]
    return round(statistics.mean(known), 6) if len(known) == len(scores) else None


def ranking(verdicts: Sequence[Verdict]) -> list[Ranked]:
    """Each sweep's combinations, best first. Equal scores share a rank."""
    groups = by_experiment(verdicts, joins_folds=True)
    swept = {name: sweep for name, group in groups.items() if (sweep := group[0].run.sweep)}
    scores = {name: mean_validation(groups[name], groups[name][0].run.metric) for name in swept}
    ranked = []
    for name, sweep in swept.items():
        rivals = [scores[other] or 0 for other in swept if swept[other]["of"] == sweep["of"]]
        score = scores[name]
        rank = None if score is None else 1 + sum(rival > score for rival in rivals)
        settings = " ".join(map("=".join, swept_words(sweep["values"])))
        group, seeds = groups[name], len({verdict.run.seed for verdict in groups[name]})
        figures = mean_validation(group), rank, group[0].run.metric, score
        ranked.append(Ranked(sweep["of"], name, settings, seeds, *figures))
    return sorted(ranked, key=lambda each: (each.sweep, each.rank or len(ranked) + 1))
