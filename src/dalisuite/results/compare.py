"""Compare the tables of two results folders. docs/upgrading.md gives the method."""

import contextlib
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.formats import runs
from dalisuite.formats.plans import is_program, machine_changes, read_plan
from dalisuite.plan.config import resolve
from dalisuite.plan.origin import working_folder_origin
from dalisuite.plan.place import here
from dalisuite.plan.planner import Planner
from dalisuite.results.check import check_results
from dalisuite.results.noise import accuracy_margin, speed_margin
from dalisuite.results.pairs import Scored, margin_of
from dalisuite.results.tables import read_table
from dalisuite.runtime.requirements import changes

_LOAD_TOLERANCE = 0.15
_UNCOUNTED = 1000  # the test samples assumed of a script that logs no count
_DALI = "nvidia-dali-cuda120"
_MACHINE = ("backend", "machine.processor", "machine.cores", "machine.accelerator")


@dataclass
class _Side:
    """One experiment in one folder."""

    failures: list[str] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    validations: list[float] = field(default_factory=list)
    runs: dict[int, Scored] = field(default_factory=dict)
    """By seed."""
    has_accuracy: bool = True
    samples: int = 1
    marks: set[tuple[str, ...]] = field(default_factory=set)
    """Of each run, its seed, wall time and memory, which no second run repeats."""
    speeds: list[float] = field(default_factory=list)
    losses: dict[str, dict[str, dict[int, float]]] = field(default_factory=dict)
    """By split, seed and step."""
    facts: dict[str, set[str]] = field(default_factory=dict)
    locked: dict[str, str] = field(default_factory=dict)
    """Its image's packages, if no run finished in it to record them."""

    def section(self, name: str) -> dict[str, str]:
        """Empty if the record is of runs that an image with other packages failed to replace."""
        keys = (key for key in self.facts if key.startswith(f"{name}.") and not self.locked)
        return {key.partition(".")[2]: self.fact(key) for key in keys}

    def fact(self, key: str) -> str:
        values = sorted(self.facts.get(key, {"none"}))
        return ", ".join(value[:12] if key.startswith("hashes.") else value for value in values)


@dataclass
class Comparison:
    experiment: str
    lines: list[str] = field(default_factory=list)
    regressions: list[str] = field(default_factory=list)
    is_untested: bool = False
    """Its runs are the baseline's own."""


def compare(old: Path, new: Path) -> list[Comparison]:
    before, after = _read(old), _read(new)
    for name, failure in _out_of_date(new):
        after.setdefault(name, _Side()).failures.append(failure)
    for name, versions in _unrecorded_packages(new, after).items():
        after[name].locked = versions
    comparisons = []
    for name in {**after, **before}:
        result = Comparison(name)
        comparisons.append(result)
        if name not in after:
            result.regressions.append(f"{new} lacks this experiment; run it, or use --only")
            continue
        result.regressions += dict.fromkeys(after[name].failures)
        baseline = before.get(name, _Side())
        if baseline.failures or (baseline.has_accuracy and not baseline.accuracies):
            result.regressions.append(f"there is no baseline: {old} has no passing set of its runs")
        if name in before and before[name].accuracies and after[name].accuracies:
            for step in (_accuracy, _validation, _loss, _speed, _changes):
                step(before[name], after[name], result)
        if name in before:
            _packages(before[name], after[name], result)
            if after[name].marks and after[name].marks <= before[name].marks:
                _untested(new, result)
    return comparisons


def _untested(results: Path, result: Comparison) -> None:
    result.is_untested = True
    result.lines.append("not tested     its runs are the baseline's own, and were not made again")
    origin = working_folder_origin(results)
    now = here().machine if origin else read_plan(results)[0].machine
    for run in (run for run in read_plan(results) if run.experiment == result.experiment):
        made = (runs.read_record(results / run.folder / runs.RECORD) or {}).get("made", {})
        if moves := machine_changes(made.get("from"), now):
            result.regressions.append(f"the machine has changed since, untested ({moves})")
            return


def _out_of_date(results: Path) -> list[tuple[str, str]]:
    """In a working folder, the tables may no longer be those of its config, data and code."""
    if working_folder_origin(results) is None:
        return []
    check = check_results(results)
    failures = [(v, f"seed {v.run.seed} fails: {v.reason}") for v in check.verdicts if not v.passed]
    failures += [(verdict, problem) for verdict in check.verdicts for problem in check.problems]
    return [(verdict.run.experiment, text) for verdict, text in failures]


def _unrecorded_packages(results: Path, sides: dict[str, _Side]) -> dict[str, dict[str, str]]:
    """Where a package crashes every run, only the working folder's locks can name it."""
    origin, found = working_folder_origin(results), {}
    if origin is None:
        return {}
    recorded = {name: side.facts.get("hashes.image", set()) for name, side in sides.items()}
    unrecorded = [
        run for run in read_plan(results) if run.hashes["image"] not in recorded[run.experiment]
    ]
    with contextlib.chdir(results.absolute().parent):
        images = Planner(resolve(origin.config), origin.gpus).images if unrecorded else {}
        for run in unrecorded:
            if (image := images[run.settings["framework"]]).digest == run.hashes["image"]:
                found[run.experiment] = image.versions
    return found


def _accuracy(old: _Side, new: _Side, result: Comparison) -> None:
    before, after = statistics.mean(old.accuracies), statistics.mean(new.accuracies)
    same_test = old.facts.get("hashes.data.test") == new.facts.get("hashes.data.test")
    seeds = f"{len(old.accuracies)} and {len(new.accuracies)} seed(s)"
    if same_test and old.runs.keys() == new.runs.keys():
        matching = [new.runs[seed] for seed in old.runs]
        margin, is_paired = margin_of(list(old.runs.values()), matching, old.samples)
        seeds += ", sample by sample" if is_paired else ""
    else:
        samples = old.samples, new.samples
        margin = accuracy_margin(old.accuracies, new.accuracies, samples, same_test)
    result.lines.append(
        f"test accuracy  {before:.4f} -> {after:.4f} ({after - before:+.4f}; noise {margin:.4f}; "
        f"{seeds})"
    )
    if before - after > margin:
        result.regressions.append(f"test accuracy fell by {before - after:.4f}, beyond the noise")


def _validation(old: _Side, new: _Side, result: Comparison) -> None:
    if old.validations and new.validations:
        before, after = (statistics.mean(side.validations) for side in (old, new))
        result.lines.append(f"validation     {before:.4f} -> {after:.4f} ({after - before:+.4f})")


def _loss(old: _Side, new: _Side, result: Comparison) -> None:
    for split in ("train", "test"):
        sides = [side.losses.get(split, {}) for side in (old, new)]
        shared = sides[0].keys() & sides[1].keys()  # other seeds would differ by themselves
        before, after = (_mean_curve([side[seed] for seed in shared or side]) for side in sides)
        if not (before and after):
            continue
        line = (
            f"{split + ' loss':<14} {before[max(before)]:.4f} -> {after[max(after)]:.4f} at the end"
        )
        if gaps := {step: after[step] - before[step] for step in before.keys() & after.keys()}:
            widest = max(gaps, key=lambda step: abs(gaps[step]))
            line += f"; widest gap {gaps[widest]:+.4f}, at step {widest}"
        result.lines.append(line)


def _mean_curve(curves: list[dict[int, float]]) -> dict[int, float]:
    steps = {step for curve in curves for step in curve}
    return {step: statistics.mean(c[step] for c in curves if step in c) for step in steps}


def _speed(old: _Side, new: _Side, result: Comparison) -> None:
    loads = [
        statistics.mean(map(float, side.facts.get("machine.others_share", {"0"})))
        for side in (old, new)
    ]
    if unlike := [key for key in _MACHINE if old.fact(key) != new.fact(key)]:
        why = f"the machines differ in {unlike[0].removeprefix('machine.')}"
    elif not (old.speeds and new.speeds):
        is_own = is_program(old.section("settings") | new.section("settings"))
        why = "nothing times a script's steps" if is_own else "a run was too short to time"
    elif abs(loads[0] - loads[1]) > _LOAD_TOLERANCE:
        why = f"other work took {loads[0]:.0%} and {loads[1]:.0%} of the cores; run with -j2"
    else:
        before, after = ([math.log(speed) for speed in side.speeds] for side in (old, new))
        margin = speed_margin(old.speeds, len(after))
        change = statistics.mean(after) - statistics.mean(before)
        means = [statistics.geometric_mean(side.speeds) for side in (old, new)]
        result.lines.append(
            f"images/s       {means[0]:.0f} -> {means[1]:.0f} "
            f"({math.expm1(change):+.0%}; noise {-math.expm1(-margin):.0%})"
        )
        if -change > margin:
            result.regressions.append(f"speed fell by {-math.expm1(change):.0%}, beyond the noise")
        return
    result.lines.append(f"images/s       not compared: {why}")


def _changes(old: _Side, new: _Side, result: Comparison) -> None:
    keys = (old.facts.keys() | new.facts.keys()) - {"machine.others_share", "hashes.settings"}
    for key in sorted(
        key for key in keys if not key.startswith(("versions.", "packages.", "made.at"))
    ):
        if old.facts.get(key) != new.facts.get(key):
            result.lines.append(f"changed        {key}: {old.fact(key)} -> {new.fact(key)}")


def _packages(old: _Side, new: _Side, result: Comparison) -> None:
    """The libraries that both sides imported, then the rest of what both sides have a record of."""
    imported = [side.section("versions") for side in (old, new)]
    shown = imported[0].keys() & imported[1].keys()
    moved = changes(*({name: versions[name] for name in shown} for versions in imported))
    result.lines += [f"changed        versions.{name}: {text}" for name, text in moved.items()]
    lists = [side.section("packages") for side in (old, new)]
    partial = []
    for index, side in enumerate((old, new)):
        if not lists[index]:  # its tables are of version 1, or none of its runs finished
            known = {
                _DALI if name == "nvidia.dali" else name: v for name, v in imported[index].items()
            }
            lists[index] = side.locked or {k: v for k, v in known.items() if k != "python"}
            partial.append(lists[index])
    for name, text in changes(*lists).items():
        is_shown = ("nvidia.dali" if name == _DALI else name) in shown
        if not is_shown and all(name in each for each in partial):
            result.lines.append(f"changed        packages.{name}: {text}")


def _read(results: Path) -> dict[str, _Side]:
    sides: dict[str, _Side] = defaultdict(_Side)
    rows = {(row["experiment"], row["seed"]): row for row in read_table(results, "accuracy")}
    try:
        for run in read_plan(results):
            side, row = sides[run.experiment], rows.get((run.experiment, str(run.seed)))
            if row is None or row["status"] != "pass":
                side.failures.append(f"seed {run.seed} fails: {row['reason'] if row else 'no row'}")
            side.has_accuracy = run.has_accuracy
            if row and row["validation_accuracy"]:
                side.validations.append(float(row["validation_accuracy"]))
            if row and row["test_accuracy"] and 0 <= float(row["test_accuracy"]) <= 1:
                side.accuracies.append(float(row["test_accuracy"]))
                side.runs[run.seed] = results / run.folder, side.accuracies[-1]
                side.samples = max(1, int(row["test_samples"] or _UNCOUNTED))
            elif row and row["status"] == "pass" and run.has_accuracy:
                side.failures.append(f"seed {run.seed} has no test accuracy")
        expected = dict(sides)
        for row in read_table(results, "performance"):
            if row["wall_s"]:
                sides[row["experiment"]].marks.add((row["seed"], row["wall_s"], row["peak_rss_mb"]))
            if row["images_per_s"] and float(row["images_per_s"]) > 0:
                sides[row["experiment"]].speeds.append(float(row["images_per_s"]))
        for row in read_table(results, "curves"):
            if row["metric"] == "loss":
                curves = sides[row["experiment"]].losses.setdefault(row["split"], {})
                curves.setdefault(row["seed"], {})[int(row["step"])] = float(row["value"])
        for row in read_table(results, "provenance"):
            sides[row["experiment"]].facts.setdefault(row["key"], set()).add(row["value"])
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"a table in {results} holds text for a number ({error})") from None
    return expected
