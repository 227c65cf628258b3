"""Which runs count as runs of this machine."""

from types import SimpleNamespace

import pytest

from dalisuite.config import place
from dalisuite.formats import runs

THEN = {"host": "a", "processor": "P", "driver": "1", "GPU": "A100"}
NODE = THEN | {"slurm": "node"}
LOGIN = {"host": "b", "processor": "Q", "driver": "none", "GPU": "none", "slurm": "login"}


@pytest.mark.parametrize(
    ("then", "now", "changes"),
    [
        (THEN, THEN | {"host": "b"}, ""),
        (THEN, THEN | {"driver": "2"}, "driver 1 -> 2"),
        (THEN, THEN | {"GPU": "H100", "processor": "Q"}, "GPU A100 -> H100, processor P -> Q"),
        (NODE, LOGIN, ""),
        (NODE, THEN | {"processor": "Q"}, "processor P -> Q"),
        (LOGIN, LOGIN | {"processor": "P"}, "processor Q -> P"),
        ({}, THEN, ""),
    ],
)
def test_only_other_parts_make_another_machine(then, now, changes):
    assert runs.machine_changes(SimpleNamespace(made={"from": then}), now) == changes


def test_a_cluster_job_keeps_the_plan_and_records_its_own_node(monkeypatch):
    monkeypatch.setenv("DALISUITE_CLUSTER_JOB", "1")
    monkeypatch.setenv("DALISUITE_PLANNED_PLACE", '[2, ["9.0"], {"machine": {"host": "login"}}]')
    node = place.this_machine.__wrapped__()
    assert place.planned() == (2, ["9.0"], place.Place({"host": "login"}))
    assert node["slurm"] == "node" and node["host"] != "login"
