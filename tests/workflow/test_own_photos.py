"""Photos of mixed sizes and awkward names, from a folder to the report."""

import html

import numpy as np
import pytest
from browser import require_readable
from PIL import Image
from working import Folder, table

CLASSES = {"=1+1": 0, "<img src=x onerror=document.title='ran'>": 1, "grün & blau": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, channel in CLASSES.items():
        (root / "my photos" / name).mkdir(parents=True)
        for index in range(21):
            coarse = random.integers(0, 130, (6, 6, 3), np.uint8)
            coarse[..., channel] += 120
            size = tuple(int(side) for side in random.integers(50, 200, 2))
            Image.fromarray(coarse).resize(size).save(root / "my photos" / name / f"{index}.jpg")
    resnet = {
        "model": "resnet18",
        "dataset": "photos",
        "batch_size": 16,
        "steps": 42,
        "eval_every": 100,
        "min_accuracy": 0.9,
        "learning_rate": 0.001,
        "preprocess": {"crop": 32, "preset": "imagenet", "layout": "NCHW", "dtype": "float16"},
    }
    untrained = {"dataset": "photos", "steps": 1, "batch_size": 8, "learning_rate": 1e-9}
    datasets = {"photos": {"train": str(root / "my photos")}}
    folder = Folder(root / "work", {"resnet": resnet, "untrained": untrained}, datasets=datasets)
    folder.run()
    return folder


def test_resnet18_fits_jpegs_of_mixed_sizes(folder):
    row = folder.rows()["resnet"]
    assert row["status"] == "pass" and float(row["train_accuracy"]) > 0.9


def test_a_run_that_ends_mid_epoch_expects_what_its_steps_hold(folder):
    audit = table(folder.results, "data_audit")
    *whole, last = [r for r in audit if (r["experiment"], r["split"]) == ("resnet", "train")]
    assert {row["seen"] for row in whole} == {"51"} and last["expected"] == last["seen"] == "32"


def test_the_report_keeps_class_names_and_paths_as_text(folder):
    page = (folder.results / "report.html").read_text()
    assert "<img src=x" not in page and ".jpg" in page
    assert all(name in html.unescape(page) for name in CLASSES)


def test_the_report_is_readable_on_a_phone(folder, tmp_path):
    require_readable(folder.results / "report.html", 390, tmp_path)


def test_a_model_that_learned_nothing_is_warned_of(folder):
    assert folder.rows()["untrained"]["warnings"].startswith("chance:")
    assert "with 1 warning" in (folder.results / "report.html").read_text()
