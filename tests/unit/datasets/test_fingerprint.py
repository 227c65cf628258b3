"""Adding, removing or changing a source file repacks, and nothing else does."""

import hashlib
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from unit.datasets import making
from unit.datasets.making import FORMATS, as_members, examples, pack, put

from dalisuite.common import digests
from dalisuite.common.files import file_sha256, value_sha256
from dalisuite.datasets.fingerprint import fingerprint
from dalisuite.errors import InputError


@pytest.mark.parametrize("format", FORMATS)
def test_it_follows_content_and_not_times_or_litter(format):
    spec = {"train": str(FORMATS[format]("data", examples()))}
    first = fingerprint(spec)
    for path in Path("data").rglob("*"):
        os.utime(path, (0, 0))
    for litter in (".DS_Store", "0/._0.png", "0/notes.txt"):
        put(f"data/{litter}", "litter")
    assert fingerprint(spec) == first
    FORMATS[format]("data", examples(seed=1))
    assert fingerprint(spec) != first


def test_added_removed_and_moved_files_and_settings_count(photos):
    spec = {"train": "photos"}
    seen = [fingerprint(spec), fingerprint({**spec, "size": [8, 8]})]
    put(photos / "0/new.png", (photos / "0/0.png").read_bytes())
    seen.append(fingerprint(spec))
    (photos / "0/new.png").rename(photos / "1/new.png")
    seen.append(fingerprint(spec))
    (photos / "0/0.png").unlink()
    assert len({*seen, fingerprint(spec)}) == 5


def test_only_the_images_that_a_list_names_count():
    spec = {"train": str(making.write_list("data", examples()))}
    first = fingerprint(spec)
    put("data/0/unlisted.png", "")
    assert fingerprint(spec) == first
    Path("data/0/0.png").unlink()
    assert fingerprint(spec) != first


def test_a_remembered_file_is_read_again_only_once_it_changes(photos, monkeypatch):
    read, hash_file = [], digests.file_sha256
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1)
    monkeypatch.setattr(digests, "file_sha256", lambda path: read.append(path) or hash_file(path))
    first = fingerprint({"train": "photos"})
    assert fingerprint({"train": "photos"}) == first and len(read) == 12
    put(photos / "0/0.png", "changed")
    assert fingerprint({"train": "photos"}) != first and len(read) == 13


def test_it_needs_no_cache(photos, monkeypatch):
    first = fingerprint({"train": "photos"})
    monkeypatch.setenv("DALISUITE_CACHE", str(put("a file", "")))
    assert fingerprint({"train": "photos"}) == first


def test_it_keeps_the_value_of_version_0_1_unless_the_records_differ():
    for name in ("train/a/0.png", "train/b/1.png", "test/a/2.png"):
        put(f"data/{name}", name)
    put("data/list.txt", "./train/a/0.png a\ntrain/b/1.png b\n")
    put("data/all.csv", "path,label,split\ntrain/a/0.png,a,train\ntest/a/2.png,a,test\n")
    kept = {
        "data/train": "ebccb8c3",
        "./data/train/*/*.png": "5dc4b196",
        "./data/list.txt": "86d491c1",
    }
    mended = {"data/all.csv": "a765cc3f", "data/*/*/*.png": "2f41378d"}
    assert {source: fingerprint({"train": source})[:8] for source in kept} == kept
    assert all(fingerprint({"train": source})[:8] != old for source, old in mended.items())


def released(source, *files):
    """The fingerprint that version 0.2 gave a source of these files."""
    listed = "".join(json.dumps([file, file_sha256(Path(file))]) for file in files or [source])
    return value_sha256([1, {"train": source}, [hashlib.sha256(listed.encode()).hexdigest()]])


def test_only_what_version_0_2_misread_is_packed_again(photos):
    images = as_members(examples())
    shard = [
        (f"{n}.{end}", data)
        for n in range(20)
        for end, data in [("png", images["0/0.png"]), ("cls", b"%d" % n)]
    ]
    tars = {
        "folders": (images | {"0/link.png": (tarfile.SYMTYPE, "0.png")}, True),
        "shard": (shard, True),
        "linked": (images | {"3": (tarfile.SYMTYPE, "0")}, False),
        "repeated": (shard + shard[-2:], False),
        "apart": ([(f"a/{name}", data) for name, data in shard[::2] + shard[1::2]], False),
    }
    for name, (members, is_kept) in tars.items():
        making.write_tar(name, members)
        for _ in ("found out", "remembered"):
            assert (fingerprint({"train": name}) == released(name)) == is_kept, name
    for keys in ({}, {"size": [4, 4]}, {"bit_depth": 12}):
        pack(photos, **keys)
        before = released("out", "out/data.mdb", "out/manifest.json")
        assert (fingerprint({"train": "out"}) == before) == (not keys)


def test_a_missing_source_is_an_error():
    with pytest.raises(InputError, match="birds does not exist"):
        fingerprint({"train": "birds"})


def test_a_builtin_needs_no_download_and_no_heavy_import():
    script = """
import sys
from dalisuite.cli import data
from dalisuite.datasets import origins
from dalisuite.datasets.fingerprint import fingerprint
assert fingerprint({"builtin": "mnist"}) == fingerprint({"builtin": "mnist", "folder": "x"})
assert fingerprint({"builtin": "mnist"}) != fingerprint({"builtin": "mnist", "encoding": "png"})
assert not {"numpy", "PIL", "pyarrow", "lmdb", "fsspec"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
