"""The runs of one experiment, taken together."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dalisuite.checks.evidence import Evidence
from dalisuite.checks.judging import Judgement
from dalisuite.formats.experiments import Experiment


@dataclass(frozen=True)
class Group:
    name: str
    judged: Sequence[Judgement]

    @property
    def keys(self) -> Experiment:
        return self.judged[0].run.keys

    @property
    def evidence(self) -> list[Evidence]:
        return [each.evidence for each in self.judged]

    @property
    def passed(self) -> bool:
        return all(each.passed for each in self.judged)

    @property
    def accuracies(self) -> list[float]:
        """The test accuracy of each run that has one."""
        return [each.test_accuracy for each in self.evidence if each.test_accuracy is not None]

    @property
    def accuracy(self) -> float | None:
        return statistics.mean(self.accuracies) if self.accuracies else None

    def mean(self, split: str, metric: str) -> float | None:
        scores = self._scores(split, metric)
        return round(statistics.mean(scores), 6) if scores else None

    def sd(self, split: str, metric: str) -> float | None:
        scores = self._scores(split, metric)
        return round(statistics.stdev(scores), 6) if len(scores) > 1 else None

    def _scores(self, split: str, metric: str) -> list[float]:
        """Empty unless every run is current and sound, and has that score."""
        scores = [each.evidence.score(split, metric) for each in self.judged if not each.needs_job]
        known = [score for score in scores if score is not None]
        return known if len(known) == len(self.judged) else []


def by_experiment(judged: Sequence[Judgement], joins_folds: bool = False) -> dict[str, Group]:
    members = defaultdict(list)
    for each in judged:
        members[each.run.family if joins_folds else each.run.experiment].append(each)
    return {name: Group(name, own) for name, own in members.items()}
