"""Which runs count as runs of this machine."""

from types import SimpleNamespace

import pytest

from dalisuite.common import hardware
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
        (THEN | {"cpuid": "25/1"}, THEN | {"cpuid": "26/2"}, "cpuid 25/1 -> 26/2"),
        (THEN, THEN | {"cpuid": "26/2"}, ""),
        (NODE, LOGIN, ""),
        (NODE, THEN | {"processor": "Q"}, "processor P -> Q"),
        (LOGIN, LOGIN | {"processor": "P"}, "processor Q -> P"),
        ({}, THEN, ""),
    ],
)
def test_only_other_parts_make_another_machine(then, now, changes):
    assert runs.machine_changes(SimpleNamespace(made={"from": then}), now) == changes


def test_a_processor_is_known_by_its_name_family_and_model(monkeypatch):
    text = "processor\t: 0\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n"
    monkeypatch.setattr(hardware.Path, "read_text", lambda _: text)
    assert hardware.processor() == {"processor": "AMD EPYC", "cpuid": "25/1"}


def test_a_cluster_job_keeps_the_plan_and_records_its_own_node(monkeypatch):
    monkeypatch.setenv("DALISUITE_CLUSTER_JOB", "1")
    monkeypatch.setenv("DALISUITE_PLANNED_PLACE", '[2, ["9.0"], {"machine": {"host": "login"}}]')
    node = place.this_machine.__wrapped__()
    assert place.planned() == (2, ["9.0"], place.Place({"host": "login"}))
    assert node["slurm"] == "node" and node["host"] != "login"
