"""One self-contained page on a results folder."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from dalisuite.common.files import write_text
from dalisuite.formats.runs import NOTEBOOK
from dalisuite.results import exports, overview, pages, plots, tables, tsv
from dalisuite.results.check import Check
from dalisuite.results.gates import Verdict
from dalisuite.results.mistakes import read_mistakes, read_twins
from dalisuite.results.outcome import Outcome
from dalisuite.results.ranking import Ranked, by_experiment, ranking


def write_report(results: Path, verdicts: Sequence[Verdict]) -> None:
    environment = pages.templates()
    environment.filters["png"] = lambda png: (
        f"data:image/png;base64,{base64.b64encode(png).decode()}"
    )
    environment.filters["figure"] = lambda value, spec: (
        "–" if value is None else format(value, spec)
    )

    groups, ranked = by_experiment(verdicts, joins_folds=True), ranking(verdicts)
    sweeps = {each.sweep: [r for r in ranked if r.sweep == each.sweep] for each in ranked}
    # Of a sweep, only the best combination shows its test score, so that none is chosen by it.
    others = {each.experiment for members in sweeps.values() for each in members[1:]}
    shown = {name: group for name, group in groups.items() if name not in others}
    loaders_file = results / "tables" / "loaders.tsv"
    loaders = tsv.read_table(loaders_file, ["workload"]) if loaders_file.exists() else []
    rows = tables.rows_of("accuracy", verdicts)
    page = environment.get_template("report.html.j2").render(
        check=Check(list(verdicts), []),
        warnings=exports.notes(rows, "warnings", "warning"),
        scores=overview.scores(shown),
        settings=overview.differing_settings(shown),
        speeds=overview.speeds(shown),
        sweeps=[_sweep(members, groups) for members in sweeps.values()],
        experiments=[_experiment(results, name, group) for name, group in shown.items()],
        loaders=loaders and plots.loaders(loaders),
    )
    write_text(results / "report.html", page)


def _sweep(members: list[Ranked], groups: dict[str, list[Verdict]]) -> dict[str, Any]:
    outcomes = {each.settings: [v.outcome for v in groups[each.experiment]] for each in members}
    return {"name": members[0].sweep, "members": members, "curves": plots.sweep(outcomes)}


def _experiment(results: Path, name: str, group: list[Verdict]) -> dict[str, Any]:
    outcomes = [verdict.outcome for verdict in group]
    shown = next((v for v in group if v.outcome.record and not v.passed), None) or next(
        (v for v in group if v.outcome.record), group[0]
    )
    audit = [row for outcome in outcomes for row in outcome.audit_rows()]
    return {
        "name": name,
        "passed": all(verdict.passed for verdict in group),
        "pretrained": (shown.outcome.record or {}).get("pretrained"),
        "unchecked": shown.unchecked,
        "notebook": _readable_notebook(results, shown),
        "seeds": len(group),
        "shown": shown.run.name,
        "kept_step": shown.outcome.kept_step,
        "overfit": _overfit(shown.outcome),
        "twins": read_twins(results, shown.outcome) if shown.is_current else [],
        "curves": plots.curves(outcomes) if any(o.last_step for o in outcomes) else None,
        "mistakes": read_mistakes(results, shown.outcome) if shown.is_current else None,
        "audit": {k: sum(getattr(r, k) for r in audit) for k in ("seen", "missing", "repeated")},
        "provenance": tables.rows_of("provenance", [shown]),
    }


def _overfit(outcome: Outcome) -> tuple[int, float, float] | None:
    """The step of the lowest validation loss, that loss and the last, if the run then overfit."""
    held, train = outcome.curve("validation", "loss"), outcome.curve("train", "loss")
    if not (held and train):
        return None
    step = min(held, key=lambda step: held[step].value)
    lowest, last = held[step].value, held[max(held)].value
    has_fallen = train[max(train)].value < train[min(train, key=lambda s: abs(s - step))].value
    return (step, lowest, last) if has_fallen and last > 1.1 * lowest + 0.01 else None


def _readable_notebook(results: Path, verdict: Verdict) -> str | None:
    """Write a page beside an executed notebook, and say where it is."""
    if not (file := verdict.outcome.folder / NOTEBOOK).exists():
        return None
    import nbformat
    from nbconvert import HTMLExporter

    exporter = HTMLExporter(template_name="basic", sanitize_html=True)
    body, _ = exporter.from_notebook_node(nbformat.read(file, as_version=4))
    page = pages.templates().get_template("notebook.html.j2")
    write_text(file.with_suffix(".html"), page.render(name=verdict.run.name, body=Markup(body)))
    return str(file.with_suffix(".html").relative_to(results))
