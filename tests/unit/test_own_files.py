import pytest
from working import CHECKOUT

from dalisuite.errors import InputError
from dalisuite.plan.own_files import own_code
from dalisuite.runtime.pins import require_locked

FILES = {
    "nets/mine.py": "import os, sibling\nfrom .near import x\ndef f():\n    from lib.deep import a",
    "nets/sibling.py": "import mine",
    "nets/near.py": "",
    "lib/__init__.py": "",
    "lib/deep/a.py": "from .. import b",
    "lib/b.py": "",
}


def test_a_files_local_imports_are_part_of_its_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {**FILES, "nets/unused.py": "", "lib/deep/unused.py": ""}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert (
        own_code("e", {"model": "nets/mine.py:Net", "augment": "shift"}).files.keys()
        == FILES.keys()
    )


def test_the_shipped_examples_serve_in_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    named = own_code("e", {"script": "examples/flax_mnist.py"}).named
    assert named == {"script": str(CHECKOUT / "examples/flax_mnist.py")}


@pytest.mark.parametrize(
    "name, pins, lock, complaint",
    [
        ("a-cpu", "Jax[cuda12]==0.4  # old\nlmdb", "jax==0.4.0 \\\n  --hash=x\nlmdb==1", None),
        ("a-cpu", "jax==0.5", "jax==0.4", "asks for jax==0.5, and its lock has 0.4"),
        ("a-cpu", "einops", "jax==0.4", "its lock has none"),
        ("a.conda", "python=3.1", "python=3.12.4=h0[sha256=0]", "lock a`"),
        ("a.conda", "python=3.12", "python=3.12.4=h0[sha256=0]", None),
    ],
)
def test_a_lock_must_follow_its_pins(tmp_path, name, pins, lock, complaint):
    (tmp_path / f"{name}.in").write_text(pins)
    (tmp_path / f"{name}.lock").write_text(lock)
    if complaint:
        with pytest.raises(InputError, match=complaint):
            require_locked(tmp_path)
    else:
        assert require_locked(tmp_path) is None
