"""The example programs alone and as a notebook, and the ways into an image."""

import ast
import re

import jupytext
import nbclient
import pytest
from working import CHECKOUT, DIGITS, Folder, succeed, suite

from dalisuite.checks.event_logs import read_logs

EXAMPLES = CHECKOUT / "examples"
FLAX = EXAMPLES / "flax_mnist.py"


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """The examples' default paths, with 603 images: neither a batch nor two devices divide it."""
    datasets = {"mnist": DIGITS, "mnist-png": {**DIGITS, "encoding": "png"}}
    folder = Folder(tmp_path_factory.mktemp("examples"), {}, datasets=datasets, select=["flax-cnn"])
    folder.run(*(f"results/data/{name}/train/data.mdb" for name in datasets))
    return folder.path


@pytest.mark.parametrize(
    "framework, run, tags",
    [
        ("flax", ".", ("test/accuracy", "test/samples")),
        ("paxml", "summaries/eval_test_test", ("Metrics/accuracy", "Metrics/accuracy-weight")),
    ],
)
def test_an_example_runs_alone_and_scores_each_image_once(packed, tmp_path, framework, run, tags):
    command = ["python", framework, EXAMPLES / f"{framework}_mnist.py", "--logdir", tmp_path]
    two_devices = "--xla_force_host_platform_device_count=2"
    done = succeed(*command, cwd=packed, APPTAINERENV_XLA_FLAGS=two_devices)
    curves = read_logs(tmp_path).runs[run]
    accuracy, scored = (curves[tag][max(curves[tag])].value for tag in tags)
    assert scored == 603 and accuracy > 0.4
    assert accuracy * 603 == pytest.approx(round(accuracy * 603), abs=0.01)
    assert f"test accuracy {accuracy:.4f} on 603 images" in done.stdout


def test_a_model_with_dropout_drops_into_the_flax_example(packed, tmp_path):
    """Only `make_model` changes. Two scores of one model agree, so dropout is off in them."""
    model = "def make_model(rngs):\n    return Attention((28, 28, 1), 10, rngs)\n"
    text, changes = re.subn(r"def make_model.*\n(?: .*\n)+", model, FLAX.read_text())
    (tmp_path / "changed.py").write_text((EXAMPLES / "own_model.py").read_text() + text)
    program = f"""if True:
        import changed
        evaluate = changed.evaluate
        def twice(model, batches):
            assert not model.dropout.deterministic
            batches = list(batches)
            score = evaluate(model, batches)
            assert model.dropout.deterministic and evaluate(model, batches) == score
            return score
        changed.evaluate = twice
        data = "{packed}/results/data/mnist-png"
        changed.main(data + "/train", data + "/test", "logs", seed=0, epochs=3, batch_size=32)
    """
    printed = succeed("python", "flax", "-c", program, cwd=tmp_path).stdout
    assert changes == 1 and re.search(r"57 of 57, test accuracy 0\.[5-9]\d+ on 603", printed)


def test_the_flax_example_runs_as_a_notebook_through_the_kernel(packed, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    succeed("kernel", "flax")
    notebook = jupytext.read(FLAX)
    nbclient.execute(notebook, cwd=str(packed), kernel_name="dalisuite-flax", timeout=600)
    printed = "".join(output.get("text", "") for output in notebook.cells[-1].outputs)
    assert re.search(r"step 12 of 12, test accuracy 0\.[4-9]\d+ on 603 images", printed)
    assert sum(cell.cell_type == "markdown" for cell in notebook.cells) > 3


@pytest.mark.parametrize("file", sorted(EXAMPLES.rglob("*.py")), ids=lambda file: file.name)
def test_an_example_imports_nothing_of_dalisuite(file):
    imports = (ast.Import, ast.ImportFrom)
    lines = [
        ast.unparse(n) for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, imports)
    ]
    assert lines and not any("dalisuite" in line for line in lines)


def test_python_and_the_shell_take_what_they_always_do_and_see_other_folders(tmp_path):
    outside = CHECKOUT / "LICENSE"
    reading = f"import dalisuite.formats.records; print(len(open({str(outside)!r}).read()))"
    size = str(len(outside.read_text()))
    for arguments, typed in [(["-c", reading], ""), ([], reading), (["-i"], f"{reading}\n")]:
        assert (
            succeed("python", "flax", *arguments, cwd=tmp_path, typed=typed).stdout.strip() == size
        )
    done = suite(
        "shell", "paxml", cwd=tmp_path, typed=f"python -V; wc -c <'{outside}'; pwd; exit 7"
    )
    assert done.returncode == 7 and done.stdout.startswith("Python 3.10")
    assert done.stdout.split()[2:] == [size, str(tmp_path)] and not list(tmp_path.iterdir())
    assert suite("shell", "torch").returncode == 2
