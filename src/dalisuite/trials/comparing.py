"""`compare`: hold the tables of one results folder against those of another."""

import contextlib
import functools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from dalisuite.config.origin import working_folder_origin
from dalisuite.config.resolving import resolve
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, Level, fault, unchecked
from dalisuite.formats.plans import read_plan
from dalisuite.formats.tables import read_table
from dalisuite.regressions.comparison import compare_results
from dalisuite.regressions.differences import changes
from dalisuite.regressions.results import Result, Table, results_from
from dalisuite.reports.checking import check_results
from dalisuite.reports.verdict import Row, Verdict

_COLUMNS = ("experiment", "measure", "old", "new", "limit", "note")
_MARK = operator.itemgetter("seed", "wall_s", "peak_rss_mb")  # which no second run repeats
_OWN_RUNS = unchecked("baseline", "own")


@dataclass(frozen=True)
class _Side:
    folder: Path
    table: Table
    results: dict[str, Result]

    def rows(self, table: str, experiment: str) -> list[Mapping[str, str]]:
        return [row for row in self.table(table) if row["experiment"] == experiment]


def compare_folders(old: Path, new: Path, only: Sequence[str] = ()) -> Verdict:
    try:
        before, after = _read(old, is_baseline=True), _read(new, is_baseline=False)
        known = list(after.results | before.results)
        if unknown := sorted(set(only) - set(known)):
            raise InputError(f"neither folder has the experiment {unknown[0]!r}")
        names = [name for name in known if name in (only or known)]
        rows = [row for name in names for row in _rows(before, after, name)]
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"a table in {old} or {new} holds text for a number ({error})") from None
    red = {row.experiment for row in rows if any(f.level is Level.FAULT for f in row.findings)}
    summary = f"{len(names) - len(red)} of {len(names)} experiments pass"
    if untested := [row.experiment for row in rows if _OWN_RUNS in row.findings]:
        summary += f", but NOT TESTED: {', '.join(untested)}"
    notes = [
        f"{name}: changed {change}"
        for name in names
        if name in before.results and name in after.results
        for change in changes(before.results[name], after.results[name])
    ]
    return Verdict(summary, _COLUMNS, rows, notes=notes)


def _rows(before: _Side, after: _Side, name: str) -> Iterator[Row]:
    def row(cells: dict[str, str], findings: Sequence[Finding] = ()) -> Row:
        filled = dict.fromkeys(_COLUMNS, "") | {"experiment": name} | cells
        return Row(name, cells["measure"], filled, findings)

    old, new = before.results.get(name), after.results.get(name)
    findings = [f for score in new.scores for f in score.findings] if new else []
    if not new:
        findings.append(fault("baseline", "lacking", folder=str(after.folder)))
    elif not old or old.failed:
        findings.append(fault("baseline", "none", folder=str(before.folder)))
    if old and new:
        comparisons, lacking = compare_results(old, new, (before.folder, after.folder))
        for each in comparisons:
            note = "sample by sample" if each.is_paired else ""
            yield row(each.shown | {"note": note}, [each.as_fault] if each.is_worse else [])
        yield from map(row, _unjudged(before, after, name))
        findings += [] if new.failed else lacking
        earlier = set(map(_MARK, before.rows("performance", name)))
        if not new.failed and earlier.issuperset(map(_MARK, after.rows("performance", name))):
            # Then nothing shows that they would pass on the machine as it is now.
            moved = [replace(f, level=Level.FAULT) for f in findings if f.kind == "machine"]
            findings += [_OWN_RUNS, *moved]
    counts = [sum(not s.faults for s in side.scores) if side else 0 for side in (old, new)]
    yield row({"measure": "passing runs", "old": str(counts[0]), "new": str(counts[1])}, findings)


def _unjudged(before: _Side, after: _Side, name: str) -> Iterator[dict[str, str]]:
    """The figures that are shown, and decide nothing."""
    validations = {}
    for column, side in (("old", before), ("new", after)):
        cells = [row["validation_accuracy"] for row in side.rows("accuracy", name)]
        if any(cells):
            validations[column] = f"{fmean(float(cell) for cell in cells if cell):.4f}"
    if validations:
        yield {"measure": "validation", **validations}
    logged = before.rows("curves", name), after.rows("curves", name)
    seeds = {row["seed"] for row in logged[0]} & {row["seed"] for row in logged[1]}
    # Other seeds would differ by themselves.
    shared = [[row for row in rows if row["seed"] in seeds or not seeds] for rows in logged]
    for split in ("train", "test"):
        old, new = (_mean_loss(rows, split) for rows in shared)
        if old and new:
            gaps = {step: new[step] - old[step] for step in old if step in new}
            step = max(gaps, key=lambda step: abs(gaps[step]), default=None)
            note = "" if step is None else f"widest gap {gaps[step]:+.4f}, at step {step}"
            ends = {"old": f"{old[max(old)]:.4f}", "new": f"{new[max(new)]:.4f}"}
            yield {"measure": f"{split} loss", **ends, "note": note}


def _mean_loss(curves: Sequence[Mapping[str, str]], split: str) -> dict[int, float]:
    """By step, the mean over seeds."""
    values = defaultdict(list)
    for row in curves:
        if (row["split"], row["metric"]) == (split, "loss") and math.isfinite(float(row["value"])):
            values[int(row["step"])].append(float(row["value"]))
    return {step: fmean(values[step]) for step in values}


def _read(folder: Path, is_baseline: bool) -> _Side:
    table = functools.cache(functools.partial(read_table, folder))
    plan = read_plan(folder).runs
    reasons = {(run.experiment, run.seed): "no row" for run in plan}
    scored = {run.experiment for run in plan if run.keys.has_accuracy}
    for row in table("accuracy"):
        if (run := (row["experiment"], int(row["seed"]))) in reasons:
            is_sound = row["status"] == "pass" and (row["test_accuracy"] or run[0] not in scored)
            reasons[run] = "" if is_sound else row["reason"] or "no test accuracy"
    findings = {
        run: [fault("failed", "run", seed=run[1], reason=reason)] if reason else []
        for run, reason in reasons.items()
    }
    origin = None if is_baseline else working_folder_origin(folder)
    if not origin:
        return _Side(folder, table, results_from(findings, table))
    # A working folder's tables may no longer be those of its config, data and code.
    check = check_results(folder)
    for each in check.rows:
        findings[each.experiment, int(each.cells["seed"])] = [*each.findings, *check.findings]
    results = results_from(findings, table)
    with contextlib.chdir(folder.absolute().parent):
        images = origin.planner(resolve(origin.config)).images
        for planned in plan:  # where a package crashes every run, only the lock can name it
            image, result = images[planned.keys.framework], results[planned.experiment]
            has_run = image.digest[:12] in result.facts.get("hashes.image", "")
            if not has_run and image.digest == planned.hashes["image"]:
                locked = image.base.versions  # it leaves out conda's packages, such as pip
                rest = {name: v for name, v in result.packages.items() if name not in locked}
                results[planned.experiment] = replace(result, packages=rest | image.versions)
    return _Side(folder, table, results)
