"""Histories of made-up nights, with the spread of real runs."""

from datetime import UTC, datetime, timedelta

import numpy as np
from working import CHECKOUT, table

from dalisuite.history.nights import Night, Result, Score

MACHINE = {"backend": "cpu", "processor": "Some CPU", "cores": "2", "accelerator": "cpu"}
PACKAGES = {"jax": "0.12.0", "jaxlib": "0.12.0", "optax": "0.2.8"}


def real(name, column, experiment):
    rows = table(CHECKOUT / "results/reference", name)
    return np.array([float(row[column]) for row in rows if row["experiment"] == experiment])


def result(accuracies, speeds=None, load=0.0, reason="", **given):
    pairs = zip(accuracies, [None] * len(accuracies) if speeds is None else speeds, strict=True)
    scores = [Score(seed, a, 10_000, s, load, reason) for seed, (a, s) in enumerate(pairs)]
    usual = {"experiment": "cnn", "machine": MACHINE, "facts": {}, "packages": PACKAGES}
    return Result(scores=scores, **usual | given)


def night(day, *results, host="a"):
    at = datetime(2026, 1, 1, 3, tzinfo=UTC) + timedelta(days=day)
    return Night(f"{at:%Y-%m-%dT%H%M%SZ}-abcdef", at, host, list(results), ("my.yaml",))
