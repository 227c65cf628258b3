"""One self-contained page on a results folder."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markupsafe import Markup

from dalisuite.checks.evidence import AuditRow
from dalisuite.checks.judging import Judgement
from dalisuite.checks.scores import wilson_interval
from dalisuite.common.files import write_text
from dalisuite.config.files import read_config
from dalisuite.formats.runs import NOTEBOOK
from dalisuite.reports import mistakes, pages, plots, tables
from dalisuite.reports.charts import Chart
from dalisuite.reports.checking import verdict_on
from dalisuite.reports.groups import Group, by_experiment
from dalisuite.reports.ranking import Ranked, ranking


@dataclass(frozen=True)
class Section(Group):
    """What the page says of one experiment."""

    @cached_property
    def shown(self) -> Judgement:
        """The run whose details are shown: a finished one, and of those one that failed."""
        return min(self.judged, key=lambda each: (not each.evidence.record, each.passed))

    @property
    def interval(self) -> tuple[float, float] | None:
        count = self.shown.evidence.independent("test")
        return (
            wilson_interval(self.accuracy, count) if self.accuracy is not None and count else None
        )

    @property
    def published(self) -> dict[str, str] | None:
        """A published figure stands beside any experiment with its data set and kind of model."""
        for entry in read_config(pages.TEMPLATES / "published.yaml")["results"]:
            is_alike = entry["model"] == self.keys.settings.get("model")
            if is_alike and self.keys.dataset in entry["datasets"]:
                return entry
        return None

    def median(self, column: str) -> float | None:
        """Of a column of the performance table."""
        cells = [row[column] for row in tables.rows_of("performance", self.judged) if row[column]]
        return statistics.median(map(float, cells)) if cells else None

    @property
    def curves(self) -> list[Chart]:
        return list(plots.curves(self.evidence))

    @property
    def audit(self) -> list[AuditRow]:
        return [row for each in self.evidence for row in each.audit_rows()]

    @property
    def overfit(self) -> tuple[int, float, float] | None:
        """The step of the lowest validation loss, that loss and the last, if the run overfit."""
        evidence = self.shown.evidence
        held, train = evidence.curve("validation", "loss"), evidence.curve("train", "loss")
        if not (held and train):
            return None
        step = min(held, key=lambda step: held[step].value)
        lowest, last = held[step].value, held[max(held)].value
        nearest = min(train, key=lambda other: abs(other - step))
        has_fallen = train[max(train)].value < train[nearest].value
        return (step, lowest, last) if has_fallen and last > 1.1 * lowest + 0.01 else None

    @property
    def provenance(self) -> list[dict[str, str]]:
        return tables.rows_of("provenance", [self.shown])


def write_report(results: Path, judged: Sequence[Judgement]) -> None:
    groups, ranked = by_experiment(judged, joins_folds=True), ranking(judged)
    sweeps = {each.sweep: [row for row in ranked if row.sweep == each.sweep] for each in ranked}
    # Of a sweep, only the best combination shows its test score, so that none is chosen by it.
    others = {each.experiment for members in sweeps.values() for each in members[1:]}
    sections = [Section(name, groups[name].judged) for name in groups if name not in others]
    loaders = results / "loaders.png"
    page = pages.render(
        "report.html.j2",
        verdict=verdict_on(judged),
        experiments=sections,
        settings=_differing_settings(sections),
        sweeps=[(members, _sweep_charts(members, groups)) for members in sweeps.values()],
        loaders=loaders.exists() and loaders.read_bytes(),
        read_mistakes=mistakes.read_mistakes,
        read_twins=mistakes.read_twins,
        readable_notebook=_readable_notebook,
    )
    write_text(results / "report.html", page)


def _sweep_charts(members: Sequence[Ranked], groups: Mapping[str, Group]) -> Iterator[Chart]:
    runs = {row.settings: groups[row.experiment].evidence for row in members}
    return plots.overlaid(runs, "validation", in_epochs=True)


def _differing_settings(groups: Sequence[Group]) -> dict[str, list[str]]:
    """For each setting that is not the same in all experiments, its value in each."""
    keys = [group.keys for group in groups]
    flat = [dict(tables.flattened("", {"dataset": each.dataset, **each.settings})) for each in keys]
    trained = [values for values, each in zip(flat, keys, strict=True) if not each.is_program]
    differing = {}
    for key in dict.fromkeys(key for each in flat for key in each):
        # A script lacks the trainer's settings, which is no difference in each of them.
        among = flat if any(key in each for each in flat if each not in trained) else trained
        if len({str(each.get(key)) for each in among} - {"[]"}) > 1:
            differing[key.removeprefix(".")] = [str(each.get(key, "–")) for each in flat]
    return differing


def _readable_notebook(judgement: Judgement) -> str | None:
    """Write a page beside an executed notebook, and say where it is."""
    if not (file := judgement.evidence.folder / NOTEBOOK).exists():
        return None
    import nbformat
    from nbconvert import HTMLExporter

    exporter = HTMLExporter(template_name="basic", sanitize_html=True)
    body, _ = exporter.from_notebook_node(nbformat.read(file, as_version=4))
    page = file.with_suffix(".html")
    write_text(page, pages.render("notebook.html.j2", name=judgement.run.name, body=Markup(body)))
    return str(page.relative_to(judgement.evidence.results))
