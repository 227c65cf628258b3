"""Adding, removing or changing a source file repacks, and nothing else does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from unit.datasets import making
from unit.datasets.making import FORMATS, examples, put

from dalisuite.common import digests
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


def test_a_new_version_of_the_packer_packs_everything_again(photos, monkeypatch):
    sources = [{"train": "photos"}, {"builtin": "mnist"}]
    before = set(map(fingerprint, sources))
    monkeypatch.setattr("dalisuite.datasets.fingerprint.PACKER_VERSION", 0)
    assert before.isdisjoint(map(fingerprint, sources))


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
