"""What reaches a job of the shell's variables, and what is stored of them."""

import hashlib
import os

import pytest

from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments import apptainer, cache, variables

UNKNOWN = {"SLACK_WEBHOOK": "https://hooks.example.org/T01/a7f3", "MYSQL_PWD": "letmein"}
UNKNOWN |= {"TF_VAR_db": "opensesame", "STORAGE": "AccountName=lab;AccountKey=b8e4"}


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setenv("DALISUITE_CACHE", str(tmp_path))
    monkeypatch.delenv("DALISUITE_KEY", raising=False)

    def export(**given):
        for name, value in given.items():
            monkeypatch.setenv(f"APPTAINERENV_{name}", value)
        return variables.reaching_a_job()

    return export


def test_only_known_settings_are_stored_as_they_are(export, tmp_path):
    known = {"XLA_FLAGS": "--a=1", "DALI_X": "2", "NCCL_DEBUG": "INFO", "OMP_NUM_THREADS": "3"}
    assert known.items() <= export(**known, JAX_TOKEN="hush").items()
    assert not list(tmp_path.iterdir())  # these need no key
    assert export(**UNKNOWN).keys() >= UNKNOWN.keys() and "JAX_TOKEN" not in export()
    job = str(Planner(resolve({}), 0).job("flax-cnn", 0))
    assert not [value for value in [*UNKNOWN.values(), "hush"] if value in job]


def test_a_change_is_noticed_under_the_name_of_its_variable(export):
    before, hashes = export(**UNKNOWN), Planner(resolve({}), 0).hashes("flax-cnn")
    assert export() == before
    after = export(MYSQL_PWD="letmein2")
    assert [name for name in after if after[name] != before[name]] == ["MYSQL_PWD"]
    assert variables.is_comparable(before["MYSQL_PWD"], after["MYSQL_PWD"])
    assert Planner(resolve({}), 0).hashes("flax-cnn") != hashes


def test_a_guess_cannot_be_tested_without_the_key(export, tmp_path, monkeypatch):
    stored = export(A="letmein", B="letmein")
    assert stored["A"] != stored["B"]
    assert hashlib.sha256(b"A=letmein").hexdigest()[:8] not in stored["A"]
    (key,) = tmp_path.glob("key-*")
    assert key.stat().st_mode & 0o077 == 0
    cache.clear()
    assert export() == stored

    monkeypatch.setenv("DALISUITE_CACHE", str(tmp_path / "a reader's"))
    guess = export()["A"]
    assert guess[-12:] != stored["A"][-12:] and not variables.is_comparable(guess, stored["A"])
    assert variables.is_comparable("1", "2")


def test_machines_that_share_a_key_agree(export, tmp_path, monkeypatch):
    monkeypatch.setenv("DALISUITE_KEY", os.urandom(16).hex())
    stored = export(**UNKNOWN)
    monkeypatch.setenv("DALISUITE_CACHE", str(tmp_path / "another"))
    assert export() == stored and not list(tmp_path.iterdir())


def test_a_job_learns_the_names_to_mask_and_never_the_key(export, monkeypatch):
    monkeypatch.setenv("DALISUITE_KEY", "the key")
    export(HF_TOKEN="a", PROXY="http://me:b@localhost", MYSQL_PWD="c", XLA_FLAGS="d")
    passed = apptainer.passed_variables()
    assert passed["DALISUITE_SECRETS"] == "HF_TOKEN PROXY" and "the key" not in passed.values()
    assert passed["DALISUITE_HIDDEN"] == "HF_TOKEN MYSQL_PWD PROXY"
