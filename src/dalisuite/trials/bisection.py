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
from dalisuite.runtime.images import Image
from dalisuite.runtime.layers import discard_layer
from dalisuite.runtime.outcomes import StackOutcome
from dalisuite.runtime.resolver import exactly, releases_between
from dalisuite.trials import axes, locking, stacks
from dalisuite.trials.cells import Cell, judge_stacks, repeat, variation
from dalisuite.trials.report import Tried, evidence
from dalisuite.trials.trial import Trial, train

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Search:
    trial: Trial
    package: str
    image: Image
    """One that has the package, for whose Python the releases are listed."""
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
    steps = {good: _step(search, good, is_good_end=True)}
    if not all(cell.passed for cell in steps[good].cells):
        return _give_up(search, steps[good], f"--good {good} does not pass, so choose another")
    if exact and (varies := _variation(search)):
        why = f"--good {good} does not repeat its own results ({varies})"
        return _give_up(search, steps[good], f"{why}; mend that, or search without --exact")
    steps[bad] = _step(search, bad)
    # A timing is the least sure of the signs, so it counts only where it is the one sought.
    by_speed = all(c.passed or c.is_only_slower or c.is_undecided for c in steps[bad].cells)

    def is_bad(version: Version) -> bool | None:
        cells = [cell for cell in steps[version].cells if by_speed or not cell.is_only_slower]
        decided = [cell for cell in cells if not cell.is_undecided]
        if any(c.outcome != StackOutcome.IDENTICAL if exact else not c.passed for c in decided):
            return True
        return False if decided == cells else None

    if is_bad(bad) is None:
        return _give_up(search, steps[bad], f"--bad {bad} cannot be tested, so choose another")
    if not is_bad(bad):
        differs = any(cell.differs and not cell.baseline_varies for cell in steps[bad].cells)
        hint = "; --exact finds where the results first differ" if differs else ""
        return _give_up(search, steps[bad], f"--bad {bad} is no worse than {good}{hint}")
    between = releases_between(search.image, package, min(good, bad), max(good, bad))
    versions = sorted([good, *between, bad], reverse=good > bad)

    def look_at(index: int) -> bool | None:
        steps[versions[index]] = _step(search, versions[index])
        return is_bad(versions[index])

    first, last = narrow(len(versions), look_at)
    _end(search)
    _conclude(search, steps, versions[first : last + 1])
    return 0


def _begin(trial: Trial, package: str, good: Version, bad: Version) -> Search:
    image = locking.images_for(package, locking.selected_images(trial.locked))[0]
    stack = _stack(trial, image, package, good)
    runs = [dataclasses.asdict(run) for run in trial.planner(stack).runs]
    name = f"bisect-{value_sha256([_FORMAT_VERSION, package, str(good), str(bad), runs])[:12]}.json"
    return Search(trial, package, image, stack, stacks.TRIALS / name)


def _stack(trial: Trial, image: Image, package: str, version: Version) -> stacks.Stack:
    return locking.lock([axes.package(exactly(image, package, version))], trial.locked)


def _variation(search: Search) -> str | None:
    trial, good = search.trial, search.good
    for name, again in repeat(trial, good, trial.experiments(good)).items():
        if varies := variation(trial.verdicts(good, [name]), again):
            return f"{name}: {varies}"
    return None


def _step(search: Search, version: Version, is_good_end: bool = False) -> Tried:
    trial = search.trial
    stack = search.good if is_good_end else _stack(trial, search.image, search.package, version)
    journal = _read(search.journal)
    if is_known := str(version) in journal and not is_good_end:  # its runs are the baseline
        cells = [Cell(**cell) for cell in journal[str(version)]]
    else:
        cells = _run(search, stack)
        if not any(cell.is_undecided for cell in cells):  # the index may be back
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
    (cells,) = judge_stacks(trial, search.good, [stack], experiments)
    if stopped := next((cell for cell in cells if cell.never_ran), None):
        raise InputError(
            f"{stopped.experiment} did not run on {stack.name} ({stopped.reason}); "
            "mend that, and the same command continues the search"
        )
    if stack is not search.good:  # which may be trained again
        _discard_layers(trial, stack)
    return cells


def _discard_layers(trial: Trial, stack: stacks.Stack) -> None:
    for name in stack.packages:
        discard_layer(trial.planner(stack).images[name])


def _end(search: Search) -> None:
    search.journal.unlink(missing_ok=True)
    _discard_layers(search.trial, search.good)


def _read(journal: Path) -> dict[str, Any]:
    try:
        return json.loads(journal.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _give_up(search: Search, end: Tried, why: str) -> int:
    _end(search)
    print("\n  ".join([f"\n{end.stack.name}", *evidence(end)]))
    print(f"\nFAIL: there is nothing to search for: {why}")
    return 1


def _conclude(search: Search, steps: dict[Version, Tried], span: Sequence[Version]) -> None:
    good, *passed_over, bad = span
    changes = search.trial.changes(steps[good].stack, steps[bad].stack)
    shown = steps | {bad: dataclasses.replace(steps[bad], changes=changes)}
    unusable = [v for v, step in steps.items() if all(cell.is_undecided for cell in step.cells)]
    for version in dict.fromkeys([*sorted(unusable), *passed_over, good, bad]):
        label = "" if version in (good, bad) else " was passed over"
        print("\n  ".join([f"\n{search.package} {version}{label}", *evidence(shown[version])]))
    if passed_over:
        versions = ", ".join(map(str, passed_over))
        print(f"\nThe change may lie in {versions}, which could not be tested.")
    print(f"\n{search.package} {good} is good and {bad} is bad")
