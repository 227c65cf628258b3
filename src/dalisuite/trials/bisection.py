"""Search a package's releases for the two neighbours between which experiments go wrong."""

from collections.abc import Callable, Sequence

from packaging.version import Version

from dalisuite.common.text import printable
from dalisuite.environments.layers import discard_layer
from dalisuite.environments.resolver import exactly, releases_between
from dalisuite.errors import InputError
from dalisuite.trials import axes, locking
from dalisuite.trials.assessing import judge_stacks, variation
from dalisuite.trials.presenting import Tried
from dalisuite.trials.stacks import Stack
from dalisuite.trials.trial import Trial, train

_NEVER_RAN = ("missing", "stale", "data")


def narrow(count: int, is_bad: Callable[[int], bool | None]) -> tuple[int, int]:
    """Of `count` versions, the first is good and the last bad. None passes a version over."""
    good, bad, untried = 0, count - 1, set(range(count))
    while between := sorted(index for index in untried if good < index < bad):
        untried.remove(index := between[(len(between) - 1) // 2])
        if (answer := is_bad(index)) is not None:
            good, bad = (good, index) if answer else (index, bad)
    return good, bad


class Search:
    """Finished runs are used again, so the same command continues a search that was cut off."""

    def __init__(self, trial: Trial, package: str, good: Version, exact: bool) -> None:
        self.trial, self.package, self.good, self.exact = trial, package, good, exact
        self.image = locking.images_for(package, locking.selected_images(trial.locked))[0]
        self.baseline = self._stack(good)
        self.steps: dict[Version, Tried] = {}

    def towards(self, bad: Version) -> int:
        """Print what was found, and give the exit code."""
        good = self.good
        if not self._step(good).passed:
            return self._give_up(good, f"--good {good} does not pass, so choose another")
        if self.exact and (varies := self._variation()):
            why = f"--good {good} does not repeat its own results ({varies})"
            return self._give_up(good, f"{why}; mend that, or search without --exact")
        at_end = self._step(bad).assessments
        # A timing is the least sure of the signs, so it counts only where it is the one sought.
        by_speed = all(each.passed or each.is_only_slower or each.is_undecided for each in at_end)
        is_bad = self._is_bad(self.steps[bad], by_speed)
        if is_bad is None:
            return self._give_up(bad, f"--bad {bad} cannot be tested, so choose another")
        if not is_bad:
            differs = any(each.differs and not each.baseline_varies for each in at_end)
            hint = "; --exact finds where the results first differ" if differs else ""
            return self._give_up(bad, f"--bad {bad} is no worse than {good}{hint}")
        between = releases_between(self.image, self.package, *sorted([good, bad]))
        versions = sorted([good, *between, bad], reverse=good > bad)
        first, last = narrow(
            len(versions), lambda i: self._is_bad(self._step(versions[i]), by_speed)
        )
        self._discard_layers(self.baseline)
        return self._conclude(versions[first : last + 1])

    def _stack(self, version: Version) -> Stack:
        wanted = axes.package(exactly(self.image, self.package, version))
        return locking.lock([wanted], self.trial.locked)

    def _step(self, version: Version) -> Tried:
        trial, is_baseline = self.trial, version == self.good
        stack = self.baseline if is_baseline else self._stack(version)
        train(trial, [(stack, trial.experiments(stack))])
        (assessments,) = judge_stacks(trial, self.baseline, [stack], trial.experiments(stack))
        for each in assessments:
            if each.faults and each.faults[0].kind in _NEVER_RAN:
                raise InputError(
                    f"{each.experiment} did not run on {stack.name} ({each.reason}); "
                    "mend that, and the same command continues the search"
                )
        if not is_baseline:  # which may be trained again
            self._discard_layers(stack)
        self.steps[version] = step = Tried(stack, assessments)
        outcomes = ", ".join(dict.fromkeys(each.outcome for each in assessments))
        said = "passes" if is_baseline and step.passed else outcomes
        print(f"{self.package} {version}: {said}", flush=True)
        return step

    def _is_bad(self, step: Tried, by_speed: bool) -> bool | None:
        counted = [each for each in step.assessments if by_speed or not each.is_only_slower]
        decided = [each for each in counted if not each.is_undecided]
        if any(not each.passed or (self.exact and each.differs) for each in decided):
            return True
        return False if decided == counted else None

    def _variation(self) -> str | None:
        experiments = self.trial.experiments(self.baseline)
        train(self.trial, [(self.baseline.repeated, experiments)])
        for name in experiments:
            if varies := variation(self.trial, self.baseline, name):
                return f"{name}: {varies}"
        return None

    def _discard_layers(self, stack: Stack) -> None:
        for name in stack.packages:
            discard_layer(self.trial.planner(stack).images[name])

    def _show(self, version: Version, label: str = "") -> None:
        step = self.steps[version]
        reasons = [f"{a.experiment}: {a.outcome}: {a.reason}" for a in step.assessments]
        lines = map(printable, [*reasons, *step.description])
        print(f"\n{self.package} {version}{label}", *lines, sep="\n  ")

    def _give_up(self, end: Version, why: str) -> int:
        self._discard_layers(self.baseline)
        self._show(end)
        print(f"\nFAIL: there is nothing to search for: {why}")
        return 1

    def _conclude(self, span: Sequence[Version]) -> int:
        good, *untested, bad = span
        for version, step in sorted(self.steps.items()):
            if version in untested or all(each.is_undecided for each in step.assessments):
                self._show(version, " was passed over")
        changes = self.trial.changes(self.steps[good].stack, self.steps[bad].stack)
        self.steps[bad].changes.update(changes)
        self._show(good)
        self._show(bad)
        if untested:
            versions = ", ".join(map(str, untested))
            first = f"the first bad release of {self.package} is {bad} or one of {versions}"
            print(f"\nFAIL: {first}, which could not be tested")
            return 1
        print(f"\n{self.package} {good} is good and {bad} is bad")
        return 0
