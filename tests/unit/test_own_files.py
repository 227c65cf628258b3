import pytest
from working import CHECKOUT

from dalisuite.config.own_files import own_code
from dalisuite.environments.pins import require_locked
from dalisuite.errors import InputError
from dalisuite.formats.experiments import Experiment


def test_inputs_count_by_content_as_files_folders_and_globs(tmp_path, monkeypatch):
    def digest():
        experiment = Experiment(inputs=["a.txt", "more", "lists/**/*.csv"])
        return own_code("e", experiment).hashes["inputs"]

    monkeypatch.chdir(tmp_path)
    counted = ["a.txt", "more/deep/b.bin", "lists/x/c.csv"]
    others = ["lists/d.txt", "more/__pycache__/e.pyc"]
    for name in counted + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for name in counted + others:
        before = digest()
        (tmp_path / name).write_text("edited")
        assert (digest() != before) == (name in counted)
    with pytest.raises(InputError, match="e.inputs: absent/. does not exist"):
        own_code("e", Experiment(inputs=["absent/*"]))


def test_the_shipped_examples_serve_in_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    named = own_code("e", Experiment(script="examples/flax_mnist.py")).named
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
