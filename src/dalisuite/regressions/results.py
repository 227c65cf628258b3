"""What came of one experiment: the form in which `compare`, `try` and `nightly` compare it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, SkipValidation

from dalisuite.formats.findings import Finding, Level, each_once

Table = Callable[[str], Sequence[Mapping[str, str]]]
"""Gives the rows of a result table by its name."""
_Share = Annotated[float, Field(ge=0, le=1)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# These differ in every run, or repeat what other keys say.
_NOT_FACTS = ("made.at", "machine.host", "machine.others_share", "hashes.settings", "settings.env.")
_CPUID = " with CPUID "


@dataclass(frozen=True, slots=True)
class Score:
    """One run. A figure that it does not have is None."""

    seed: int
    machine: str = ""
    """Its kind, in words. Speeds are compared only where these are equal."""
    test_accuracy: _Share | None = None
    test_samples: _Positive | None = None
    images_per_s: _Positive | None = None
    train_s: _Positive | None = None
    others_share: _Share = 0.0
    findings: tuple[Finding, ...] = ()

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level is Level.FAULT]


@dataclass(frozen=True, slots=True)
class Result:
    experiment: str
    scores: Annotated[list[Score], Field(min_length=1)]
    facts: SkipValidation[Mapping[str, str]]
    """By the keys of `provenance.tsv`, without the packages."""
    packages: SkipValidation[Mapping[str, str]]

    @property
    def findings(self) -> list[Finding]:
        return each_once(finding for score in self.scores for finding in score.findings)

    @property
    def failed(self) -> bool:
        return any(score.faults for score in self.scores)


def results_from(
    findings: Mapping[tuple[str, int], Sequence[Finding]], table: Table
) -> dict[str, Result]:
    """By experiment. `findings` has every expected run, by its experiment and seed."""
    cells: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in (*table("accuracy"), *table("performance")):
        cells[row["experiment"], int(row["seed"])] |= row
    for row in table("provenance"):
        cells[row["experiment"], int(row["seed"])][row["key"]] = row["value"]
        values[row["experiment"]][row["key"]].add(row["value"])
    scores = defaultdict(list)
    for (experiment, seed), found in sorted(findings.items(), key=lambda item: item[0][1]):
        scores[experiment].append(_score(seed, cells[experiment, seed], found))
    return {name: Result(name, scores[name], *_facts_and_packages(values[name])) for name in scores}


def full_names(results: Iterable[Result]) -> dict[str, str]:
    """A stored kind of machine may lack its CPUID. It is taken for the first that has one."""
    names: dict[str, str] = {}
    for score in (score for result in results for score in result.scores):
        if _CPUID in score.machine:
            names.setdefault(score.machine.partition(_CPUID)[0], score.machine)
    return names


def _facts_and_packages(values: Mapping[str, set[str]]) -> tuple[dict[str, str], dict[str, str]]:
    """From the values that the runs of an experiment have for each key of the provenance."""
    facts, packages = {}, {}
    for key in values:
        section, _, name = key.partition(".")
        texts = [re.sub(r"^'(?=\s*[-=+@\"])", "", cell) for cell in sorted(values[key])]
        if section == "packages":
            packages[name] = ", ".join(texts)
        elif not key.startswith(_NOT_FACTS):
            facts[key] = ", ".join(text[:12] if section == "hashes" else text for text in texts)
    return facts, packages


def _score(seed: int, cells: Mapping[str, str], findings: Sequence[Finding]) -> Score:
    def number(column: str) -> float:
        return float(cells.get(column) or "nan")

    def positive(column: str) -> float | None:
        return number(column) if 0 < number(column) < float("inf") else None

    machine = f"{cells.get('machine.cores')} cores of {cells.get('machine.processor')}"
    if "machine.cpuid" in cells:
        machine += f"{_CPUID}{cells['machine.cpuid']}"
    if cells.get("backend") == "gpu":
        machine = f"{cells.get('machine.accelerator', 'a GPU')} and {machine}"
    return Score(
        seed,
        machine if "machine.cores" in cells else "",
        number("test_accuracy") if 0 <= number("test_accuracy") <= 1 else None,
        positive("test_samples"),
        positive("images_per_s"),
        positive("train_s"),
        min(1.0, positive("machine.others_share") or 0.0),
        tuple(findings),
    )
