"""Rank the combinations of a sweep. Only validation accuracy counts."""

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
    """The mean over seeds. None unless every one of them is current and sound."""
    rank: int | None


def by_experiment(verdicts: Sequence[Verdict]) -> dict[str, list[Verdict]]:
    groups = defaultdict(list)
    for verdict in verdicts:
        groups[verdict.run.experiment].append(verdict)
    return dict(groups)


def mean_validation(group: Sequence[Verdict]) -> float | None:
    scores = [None if v.needs_job else v.outcome.last("validation", "accuracy") for v in group]
    known = [score for score in scores if score is not None]
    return round(statistics.mean(known), 6) if len(known) == len(scores) else None


def ranking(verdicts: Sequence[Verdict]) -> list[Ranked]:
    """Each sweep's combinations, best first. Equal scores share a rank."""
    groups = by_experiment(verdicts)
    swept = {name: sweep for name, group in groups.items() if (sweep := group[0].run.sweep)}
    scores = {name: mean_validation(groups[name]) for name in swept}
    ranked = []
    for name, sweep in swept.items():
        rivals = [scores[other] or 0 for other in swept if swept[other]["of"] == sweep["of"]]
        score = scores[name]
        rank = None if score is None else 1 + sum(rival > score for rival in rivals)
        settings = " ".join(map("=".join, swept_words(sweep["values"])))
        ranked.append(Ranked(sweep["of"], name, settings, len(groups[name]), score, rank))
    return sorted(ranked, key=lambda each: (each.sweep, each.rank or len(ranked) + 1))
