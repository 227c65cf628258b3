"""Histories of made-up nights, with the spread of real runs."""

from datetime import UTC, datetime, timedelta

import numpy as np
from working import CHECKOUT, table

from dalisuite.formats.findings import fault
from dalisuite.history.nights import Night
from dalisuite.regressions.results import Result, Score

MACHINE = "2 cores of Some CPU"
PACKAGES = {"jax": "0.12.0", "jaxlib": "0.12.0", "optax": "0.2.8"}


def real(name, column, experiment):
    rows = table(CHECKOUT / "results/reference", name)
    return np.array([float(row[column]) for row in rows if row["experiment"] == experiment])


def result(accuracies, speeds=None, load=0.0, fails="", machine=MACHINE, findings=(), **given):
    pairs = zip(accuracies, [None] * len(accuracies) if speeds is None else speeds, strict=True)
    findings = (fault(fails, text="it went wrong"),) if fails else findings
    scores = [
        Score(seed, machine, accuracy, 10_000, speed, None, load, findings)
        for seed, (accuracy, speed) in enumerate(pairs)
    ]
    return Result(scores=scores, **{"experiment": "cnn", "facts": {}, "packages": PACKAGES} | given)


def night(day, *results, host="a"):
    at = datetime(2026, 1, 1, 3, tzinfo=UTC) + timedelta(days=day)
    return Night(f"{at:%Y-%m-%dT%H%M%SZ}-abcdef", at, host, list(results), ("my.yaml",))
