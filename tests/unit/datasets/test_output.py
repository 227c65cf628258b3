"""An output appears whole or not at all, and replaces nothing but an earlier pack."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from unit.datasets import making
from unit.datasets.making import contents, examples, expected, pack, put

from dalisuite.datasets.store import staging
from dalisuite.errors import InputError


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def pack_in_a_process(preparation):
    arguments = making.pack_step({"train": "photos", "seed": 1})
    script = (
        f"{preparation}\nimport runpy\nrunpy.run_module('dalisuite.datasets', run_name='__main__')"
    )
    return subprocess.run(
        [sys.executable, "-Bc", script, *arguments], capture_output=True, text=True
    )


def test_a_kill_leaves_the_earlier_pack_and_the_next_run_tidies_up(photos):
    pack(photos, split=True)
    earlier = snapshot("out/train"), snapshot("out/test")
    killed = pack_in_a_process("import os; os.fsync = lambda _: os.kill(os.getpid(), 9)")
    assert killed.returncode == -signal.SIGKILL
    assert (snapshot("out/train"), snapshot("out/test")) == earlier
    assert len(os.listdir("out")) == 4
    pack(photos, split=True)
    assert sorted(os.listdir("out")) == ["test", "train"]


@pytest.mark.parametrize("room", [500, 10_000], ids=["in the spool", "in the LMDB"])
def test_a_full_disk_leaves_the_earlier_pack(photos, room):
    pack(photos, split=True)
    earlier = snapshot("out")
    full = pack_in_a_process(f"from resource import *; setrlimit(RLIMIT_FSIZE, ({room}, {room}))")
    assert full.returncode == 2
    assert "no room to write" in full.stderr and "Traceback" not in full.stderr
    assert snapshot("out") == earlier


@pytest.mark.parametrize(
    "source, out, message",
    [
        ("photos", "photos", "holds the source"),
        ("photos", ".", "holds the source"),
        ("earlier", "earlier", "holds the source"),
        ("earl*/data.mdb", "earlier", "holds the source"),
        ("photos", "photos/0", "no earlier pack wrote"),
        ("photos", "foreign", "data.mdb, which no earlier pack wrote"),
        ("photos", "annotated", "notes.txt, which no earlier pack wrote"),
        ("photos", "annotated/notes.txt", "is a file"),
    ],
)
def test_nothing_else_is_replaced(photos, source, out, message):
    pack(photos, "earlier")
    pack(photos, "annotated")
    put("annotated/notes.txt", "mine")
    making.write_lmdb("foreign", examples())
    before = snapshot(".")
    with pytest.raises(InputError, match=message):
        pack(source, out)
    assert snapshot(".") == before


@pytest.mark.parametrize("can_exchange", [True, False])
def test_an_earlier_pack_is_replaced_behind_its_link(photos, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(staging, "_exchange", lambda *paths: False)
    pack(photos, "disk/pack", truncate_at=3)
    Path("out").symlink_to("disk/pack")
    pack(photos)
    assert Path("out").is_symlink() and os.listdir("disk") == ["pack"]
    assert contents("disk/pack") == expected(examples())


def test_files_follow_the_umask_and_no_lock_is_left(photos):
    earlier = os.umask(0o002)
    try:
        pack(photos)
    finally:
        os.umask(earlier)
    modes = {path.name: path.stat().st_mode & 0o777 for path in Path("out").iterdir()}
    assert modes == dict.fromkeys(["data.mdb", "manifest.json", "origins.jsonl"], 0o664)
    assert Path("out").stat().st_mode & 0o777 == 0o775
