"""Sources of a built-in data set, tried on a small stand-in behind a server on loopback."""

import functools
import gzip
import hashlib
import io
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from unit.datasets.making import idx, pack_step, put

from dalisuite.datasets.__main__ import main
from dalisuite.datasets.builtin import BUILTINS, FILES, Builtin, cache_folder, cached, packaged
from dalisuite.datasets.builtin.download import download
from dalisuite.errors import InputError
from dalisuite.formats.records import read_manifest

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 28, 28), np.uint8)
LABELS = np.array([0, 1, 0, 1, 1, 0], np.uint8)
CONTENT = dict(zip(FILES, map(idx, (IMAGES[:4], LABELS[:4], IMAGES[4:], LABELS[4:])), strict=True))


@pytest.fixture(autouse=True)
def tiny(tmp_path, monkeypatch):
    """The data set `tiny`, whose mirrors are the folders `first` and `second`."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        sums = tuple(hashlib.sha256(data).hexdigest() for data in CONTENT.values())
        mirrors = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("first", "second")]
        monkeypatch.setitem(BUILTINS, "tiny", Builtin(sums, ("zebra", "ant"), tuple(mirrors)))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


def fill(folder, compress=gzip.compress, suffix=".gz"):
    for name, data in CONTENT.items():
        put(f"{folder}/{name}{suffix}", compress(data))


def fetched(out="out", folder=None):
    download("tiny", Path(out), folder)
    return {path.name: path.read_bytes() for path in Path(out).iterdir()}


@pytest.mark.parametrize("compress, suffix", [(gzip.compress, ".gz"), (bytes, "")])
def test_a_local_folder_comes_first_and_then_serves_from_the_cache(capsys, compress, suffix):
    fill("first")
    fill("local", compress, suffix)
    assert not cached("tiny")
    assert fetched(folder=Path("local")) == CONTENT
    assert cached("tiny") and fetched("again") == CONTENT
    assert "http" not in capsys.readouterr().err


def test_a_wrong_copy_is_passed_over_and_the_cache_is_mended():
    fill(cache_folder("tiny"), lambda data: data[:-1], "")
    fill("first", lambda data: gzip.compress(data)[:-9])
    fill("second")
    assert fetched() == CONTENT
    assert (cache_folder("tiny") / FILES[0]).read_bytes() == CONTENT[FILES[0]]


def test_the_package_comes_last(monkeypatch):
    monkeypatch.setitem(packaged.COPIES, "tiny", ("a package", CONTENT.values))
    assert fetched() == CONTENT


def test_the_error_lists_what_was_tried():
    fill("local", lambda data: data + b"!", "")
    fill("first", lambda data: b"<html>Sign in</html>")
    tried = "local: .*wrong SHA-256.*cache: .*first/: .*error page.*second/: .*404"
    with pytest.raises(InputError, match=f"(?s){tried}"):
        fetched(folder=Path("local"))
    assert not Path("out").exists() and not cached("tiny")


def test_runs_can_share_the_cache():
    fill("first")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetched, "abcd")) == [CONTENT] * 4
    assert sorted(os.listdir(cache_folder("tiny"))) == sorted(FILES)


def test_a_builtin_packs_with_its_class_names_and_options():
    fill("first")
    main(["download", "files", "tiny"])
    main(pack_step({"builtin": "tiny", "encoding": "png", "truncate_at": 3}, "files"))
    train = read_manifest(Path("out/train"))
    assert (train.samples, train.classes, train.encoding) == (3, ["zebra", "ant"], "png")


def test_the_pickle_rebuilds_the_files_and_may_hold_only_arrays():
    splits = [
        (IMAGES[part].reshape(-1, 784).astype("f4") / 256, LABELS[part].astype(int))
        for part in (slice(0, 3), slice(3, 4), slice(4, 6))
    ]
    as_old_numpy_wrote = pickle.dumps(splits, 3).replace(b"numpy._core", b"numpy.core")
    assert list(packaged.idx_from_pickle(io.BytesIO(as_old_numpy_wrote))) == list(CONTENT.values())
    with pytest.raises(InputError, match="not an array"):
        next(packaged.idx_from_pickle(io.BytesIO(pickle.dumps(Path("a")))))
