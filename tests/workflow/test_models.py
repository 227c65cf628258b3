"""From a folder of photos and pretrained weights to a model that others can use."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from safetensors.numpy import load_file
from using import (
    RESNET,
    draw_shapes,
    page_program,
    require_the_runs_predictions,
    rows_of,
    scored,
)
from working import CHECKOUT, Folder, slow, succeed, suite

from dalisuite.common.files import file_sha256
from dalisuite.paths import cache_dir

HEAD = {"dataset": "photos", "pretrained": RESNET, "preprocess": {"crop": 64}, "min_accuracy": 0.85}
EXPERIMENTS = {
    "flax": HEAD,
    "paxml": {**HEAD, "framework": "paxml", "dataset": "grey", "devices": 2},
    "cnn": {"dataset": "grey", "epochs": 8, "batch_size": 12, "preprocess": {"preset": "mnist"}},
}
DATASETS = {
    "photos": {"train": "photos"},
    "grey": {"train": "photos", "size": [28, 28], "channels": 1},
}
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def trained(path, experiments):
    folder = Folder(path, experiments, datasets=DATASETS)
    draw_shapes(path / "photos")
    folder.run()
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("models"), EXPERIMENTS)


def expected(folder, name):
    packed = folder.results / "data" / folder.config["experiments"][name]["dataset"] / "test"
    return scored(folder.run_folder(name), packed, folder.path / "photos")


def guesses(folder, name):
    return {file: guess for file, (_, guess, _) in expected(folder, name).items()}


def copied(folder, name, target):
    return shutil.copytree(folder.run_folder(name) / "model", target / "a copy")


def test_a_run_names_its_weights_and_takes_their_preprocessing(folder):
    (weights,) = folder.path.glob("resources/weights/*/model.safetensors")
    credit = folder.record("flax")["pretrained"]
    assert credit["name"] == RESNET and credit["licence"] == "apache-2.0"
    assert credit["sha256"] == file_sha256(weights) and len(credit["revision"]) == 40
    about = json.loads((folder.run_folder("flax") / "model" / "model.json").read_text())
    assert about["preprocessing"]["mean"] == [0.485, 0.456, 0.406]
    assert about["preprocessing"]["resize"] == round(64 / 0.95)
    assert "apache-2.0" in (folder.results / "report.html").read_text()


def test_later_commands_need_no_network_and_notice_a_lost_model(folder, tmp_path):
    other = folder.copy(tmp_path)
    shutil.rmtree(other.path / "resources" / "weights")
    assert other.suite("check", **OFFLINE).returncode == 0
    (other.run_folder("cnn") / "model" / "model.safetensors").unlink()
    assert "model/model.safetensors is missing" in other.suite("check", **OFFLINE).output
    (label,) = (path.name for path in folder.path.glob("resources/weights/*"))
    other.run(f"resources/weights/{label}/weights.json", **OFFLINE)


@pytest.mark.parametrize("name", ["flax", "paxml"])
def test_predict_repeats_the_runs_predictions_from_a_copy(folder, tmp_path, name):
    require_the_runs_predictions(copied(folder, name, tmp_path), expected(folder, name), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["a copy"]


def test_predict_streams_many_images_and_names_what_it_cannot_read(folder, tmp_path):
    np.savez(tmp_path / "many.npz", images=np.zeros((4100, 28, 28), np.uint8), labels=[0] * 4100)
    loose = shutil.copytree(folder.path / "photos" / "disc", tmp_path / "loose")
    (loose / "3.jpg").write_bytes((loose / "3.jpg").read_bytes()[:700])
    sources = ["loose", "gone.png", "many.npz", "loose/1?.jpg"]
    done = suite("predict", folder.run_folder("cnn"), *sources, cwd=tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "loose/3.jpg is cut off" in done.stderr and "gone.png does not exist" in done.stderr
    rows = rows_of(done)
    assert len(rows) == 14 + 4100 + 5 and [row[:2] for row in rows[9:14]] == [
        r[:2] for r in rows[-5:]
    ]


def test_evaluate_fails_on_images_that_the_model_trained_on_unless_that_is_accepted(folder):
    scoring = ["evaluate", folder.run_folder("cnn"), "photos"]
    refused, accepted = folder.suite(*scoring), folder.suite(*scoring, "--accept", "overlap")
    assert refused.returncode == 1 and "fault: overlap: 36 of 45 scored images" in refused.stderr
    assert accepted.returncode == 0 and "warning: overlap: 36 of 45" in accepted.stderr
    assert "no kind 'overlpa'" in folder.suite(*scoring, "--accept", "overlpa").stderr


def test_the_onnx_file_gives_the_runs_classes_without_dalisuite(folder, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    variables = {"HOME": str(home), "DALISUITE_CACHE": str(cache_dir())}
    succeed("export", copied(folder, "flax", tmp_path), "out.onnx", cwd=tmp_path, **variables)
    assert not list(home.rglob("*Microsoft*"))
    wanted = guesses(folder, "flax")
    assert page_program(0, tmp_path, tmp_path / "out.onnx", *wanted) == wanted


def test_the_weights_give_the_runs_classes_in_a_flax_program(folder, tmp_path):
    wanted = guesses(folder, "cnn")
    assert len(set(wanted.values())) > 1
    assert page_program(1, tmp_path, copied(folder, "cnn", tmp_path), *wanted) == wanted


@pytest.mark.parametrize(
    "file, content, message",
    [
        ("model.safetensors", b"cut", "is cut off or changed"),
        ("model.json", b"{", "is damaged"),
        ("model.json", b'{"format_version": 2}', "upgrade dalisuite"),
    ],
)
def test_a_damaged_model_is_refused(folder, tmp_path, file, content, message):
    (copied(folder, "cnn", tmp_path) / file).write_bytes(content)
    done = suite("export", "a copy", "out.onnx", cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("name", ["flax", pytest.param("paxml", marks=pytest.mark.slow)])
def test_predict_takes_a_run_of_version_1(tmp_path, name):
    """`checkpoints-1.tar.gz` adds two runs that the release's code trained, with checkpoints."""
    for archive in ("version-1.tar.gz", "checkpoints-1.tar.gz"):
        with tarfile.open(CHECKOUT / "tests" / "released" / archive) as files:
            files.extractall(tmp_path, filter="data")
    run, before = (
        tmp_path / "results" / "runs" / f"small-{name}" / "seed-0",
        set(tmp_path.rglob("*")),
    )
    wanted = scored(run, tmp_path / "results" / "data" / "drawn" / "test", tmp_path / "drawn")
    require_the_runs_predictions(run, wanted, tmp_path)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("framework", ["flax", slow("paxml")])
def test_all_of_a_backbone_is_trained_and_exported(tmp_path, framework):
    settings = {**HEAD, "framework": framework, "finetune": "all", "preprocess": {"crop": 48}}
    folder = trained(tmp_path, {"all": settings})
    (published,) = map(load_file, tmp_path.glob("resources/weights/*/model.safetensors"))
    tuned = load_file(folder.run_folder("all") / "model" / "model.safetensors")
    names = ("bn1.weight", "layer4.1.bn2.bias", "bn1.running_mean")
    first, last, statistics = (abs(tuned[f"backbone/{n}"] - published[n]).mean() for n in names)
    # The weights stay near the published ones, while the statistics follow the new data.
    assert 0 < first < 0.5 and 0 < last < 0.5 and statistics > 0
    require_the_runs_predictions(folder.run_folder("all"), expected(folder, "all"), tmp_path)
    succeed("export", folder.run_folder("all"), tmp_path / "out.onnx")
    wanted = guesses(folder, "all")
    assert page_program(0, tmp_path, tmp_path / "out.onnx", *wanted) == wanted


def test_a_run_goes_on_from_a_model_and_keeps_the_head_for_the_same_classes(folder, tmp_path):
    idle = {"pretrained": "a copy", "steps": 1, "learning_rate": 1e-12}
    experiments = {name: {**idle, "dataset": name} for name in ("same", "fewer")}
    photos = {"train": str(folder.path / "photos")}
    datasets = {"same": photos, "fewer": {**photos, "classes": ["bars", "disc"]}}
    datasets["fewer"]["test"] = str(shutil.copytree(photos["train"], tmp_path / "seen"))
    experiments["fewer"]["accept"] = ["overlap", "twins", "chance"]
    later = Folder(tmp_path, experiments, datasets=datasets)
    first = load_file(copied(folder, "flax", tmp_path) / "model.safetensors")
    later.run(**OFFLINE)
    assert later.rows()["same"]["test_accuracy"] == folder.rows()["flax"]["test_accuracy"]
    same, fewer = (load_file(later.run_folder(n) / "model/model.safetensors") for n in experiments)
    assert all(np.allclose(same[name], first[name], atol=1e-6) for name in first)
    assert fewer["head/kernel"].shape == (512, 2) and abs(fewer["head/kernel"]).max() < 1e-6
    seen = "24 of 30 test images are also in the training data of the pretrained model"
    assert seen in later.rows()["fewer"]["warnings"]
    assert later.record("same")["pretrained"]["licence"] == "apache-2.0"


def test_a_model_of_ones_own_takes_its_code_along(tmp_path):
    settings = {**EXPERIMENTS["cnn"], "model": "nets/mine.py:Net", "model_args": {"width": 8}}
    settings["inputs"] = ["note.txt"]
    folder = Folder(tmp_path / "work", {"own": settings}, datasets=DATASETS)
    draw_shapes(folder.path / "photos")
    finding = f"import sys; sys.path.insert(0, {str(folder.path / 'lib')!r}); open('note.txt')"
    folder.write(
        "nets/mine.py", f"{finding}\nfrom shared.parts import Attention as Net\nprint('a')"
    )
    folder.write("lib/shared/parts.py", (CHECKOUT / "examples" / "own_model.py").read_text())
    folder.write("note.txt", "")
    folder.run()
    model = copied(folder, "own", tmp_path)
    folder.write("lib/shared/parts.py", "raise SystemExit")
    assert "other content of lib/shared/parts.py" in folder.suite("check").stdout
    shutil.rmtree(folder.path / "nets")
    require_the_runs_predictions(model, expected(folder, "own"), tmp_path)


def test_a_praxis_layer_is_exported(tmp_path):
    folder = trained(tmp_path, {"pax": {**EXPERIMENTS["cnn"], "framework": "paxml"}})
    model, wanted = copied(folder, "pax", tmp_path), guesses(folder, "pax")
    require_the_runs_predictions(model, expected(folder, "pax"), tmp_path)
    succeed("export", model, tmp_path / "out.onnx")
    assert page_program(0, tmp_path, tmp_path / "out.onnx", *wanted) == wanted


def test_a_stored_model_of_version_1_predicts_with_the_code_that_it_holds(tmp_path):
    with tarfile.open(CHECKOUT / "tests/released/version-2.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    for name in ("mine.py", "parts.py"):
        (tmp_path / name).unlink()
    run = tmp_path / "results/runs/own/seed-0"
    wanted = scored(run, tmp_path / "results/data/drawn/test", tmp_path / "drawn")
    require_the_runs_predictions(run / "model", wanted, tmp_path)
    scoring = succeed("evaluate", run, tmp_path / "drawn")
    assert "unchecked: overlap: " in scoring.stderr
