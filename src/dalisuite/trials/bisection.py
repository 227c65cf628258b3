"""Search a package's releases for the two neighbours between which experiments go wrong."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

from dalisuite.common.files import value_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.runtime.layers import discard_layer
from dalisuite.runtime.outcomes import StackOutcome
from dalisuite.runtime.resolver import releases_between
from dalisuite.trials import stacks
from dalisuite.trials.cells import Cell, judge_cell
from dalisuite.trials.report import Tried, evidence
from dalisuite.trials.trial import Trial, train

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Search:
    trial: Trial
    package: str
    good: stacks.Stack
    journal: Path
    """The cells of each step so far. Their layers are gone, and need not be built again."""


def narrow(count: int, is_bad: Callable[[int], bool | None]) -> tuple[int, int]:
    """Of `count` versions, the first is good and the last bad. None passes a version over."""
    good, bad, untried = 0, count - 1, set(range(count))
    while between := sorted(index for index in untried if good < index < bad):
        untried.remove(index := between[(len(between) - 1) // 2])
        if (answer := is_bad(index)) is not None:
            good, bad = (good, index) if answer else (index, bad)
    return good, bad


def bisect(trial: Trial, package: str, good: Version, bad: Version, exact: bool) -> int:
    search = _begin(trial, package, good, bad)
    steps = {good: _step(search, good)}
    if not all(cell.passed for cell in steps[good].cells):
        return _give_up(search, steps[good], f"--good {good} does not pass, so choose another")
    steps[bad] = _step(search, bad)
    # A timing is the least sure of the signs, so it counts only where it is the one sought.
    by_speed = all(cell.passed or cell.is_only_slower for cell in steps[bad].cells)

    def is_bad(version: Version) -> bool | None:
        cells = [cell for cell in steps[version].cells if by_speed or not cell.is_only_slower]
        if any(cell.outcome == StackOutcome.UNINSTALLABLE for cell in cells):
            return None
        return any(
            cell.outcome != StackOutcome.IDENTICAL if exact else not cell.passed for cell in cells
        )

    if is_bad(bad) is None:
        return _give_up(search, steps[bad], f"--bad {bad} cannot be installed, so choose another")
    if not is_bad(bad):
        differs = any(cell.outcome == StackOutcome.EQUIVALENT for cell in steps[bad].cells)
        hint = "; --exact finds where the results first differ" if differs else ""
        return _give_up(search, steps[bad], f"--bad {bad} is no worse than {good}{hint}")
    image = trial.image(search.good, trial.experiments(search.good)[0])
    between = releases_between(image, package, min(good, bad), max(good, bad))
    versions = sorted([good, *between, bad], reverse=good > bad)

    def look_at(index: int) -> bool | None:
        steps[versions[index]] = _step(search, versions[index])
        return is_bad(versions[index])

    first, last = narrow(len(versions), look_at)
    search.journal.unlink(missing_ok=True)
    _conclude(search, steps, versions[first : last + 1])
    return 0


def _begin(trial: Trial, package: str, good: Version, bad: Version) -> Search:
    stack = stacks.lock([f"{package}=={good}"], trial.locked)
    runs = [dataclasses.asdict(run) for run in stacks.planner_of(stack, trial.locked).runs]
    name = f"bisect-{value_sha256([_FORMAT_VERSION, package, str(good), str(bad), runs])[:12]}.json"
    return Search(trial, package, stack, stacks.TRIALS / name)


def _step(search: Search, version: Version) -> Tried:
    trial, requirements = search.trial, [f"{search.package}=={version}"]
    is_good_end = requirements == search.good.requirements
    stack = search.good if is_good_end else stacks.lock(requirements, trial.locked)
    journal = _read(search.journal)
    if is_known := str(version) in journal and not is_good_end:  # its runs are the baseline
        cells = [Cell(**cell) for cell in journal[str(version)]]
    else:
        cells = _run(search, stack)
        if not any(
            cell.outcome == StackOutcome.UNINSTALLABLE for cell in cells
        ):  # the index may be back
            write_json(search.journal, journal | {str(version): [*map(dataclasses.asdict, cells)]})
    outcomes = ", ".join(dict.fromkeys(cell.outcome for cell in cells))
    outcomes = "passes" if is_good_end and outcomes == StackOutcome.IDENTICAL else outcomes
    note = " (known from the search that was cut off)" if is_known else ""
    print(f"{search.package} {version}: {outcomes}{note}", flush=True)
    return Tried(stack, cells, {})


def _run(search: Search, stack: stacks.Stack) -> list[Cell]:
    trial, experiments = search.trial, search.trial.experiments(stack)
    if stack.refusals:
        reason = next(iter(stack.refusals.values()))
        return [
            Cell(stack.name, name, StackOutcome.UNINSTALLABLE, None, reason) for name in experiments
        ]
    train(trial, [(stack, experiments)])
    cells = [judge_cell(trial, search.good, stack, name) for name in experiments]
    if stopped := next((cell for cell in cells if cell.never_ran), None):
        raise InputError(
            f"{stopped.experiment} did not run on {stack.name} ({stopped.reason}); "
            "mend that, and the same command continues the search"
        )
    for name in stack.packages:
        discard_layer(stacks.planner_of(stack, trial.locked).images[name])
    return cells


def _read(journal: Path) -> dict[str, Any]:
    try:
        return json.loads(journal.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _give_up(search: Search, end: Tried, why: str) -> int:
    search.journal.unlink(missing_ok=True)
    print("\n  ".join([f"\n{end.stack.name}", *evidence(end)]))
    print(f"\nFAIL: there is nothing to search for: {why}")
    return 1


def _conclude(search: Search, steps: dict[Version, Tried], span: Sequence[Version]) -> None:
    good, *passed_over, bad = span
    changes = search.trial.changes(steps[good].stack, steps[bad].stack)
    shown = steps | {bad: dataclasses.replace(steps[bad], changes=changes)}
    unusable = [
        v for v, step in steps.items() if step.cells[0].outcome == StackOutcome.UNINSTALLABLE
    ]
    for version in dict.fromkeys([*sorted(unusable), *passed_over, good, bad]):
        label = "" if version in (good, bad) else " was passed over"
        print("\n  ".join([f"\n{search.package} {version}{label}", *evidence(shown[version])]))
    if passed_over:
        print(f"\nThe change may lie in {', '.join(map(str, passed_over))}, which did not install.")
    print(f"\n{search.package} {good} is good and {bad} is bad")
