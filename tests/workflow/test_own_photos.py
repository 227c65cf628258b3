"""Photos of mixed sizes and awkward names, from a folder to the report."""

import html
import subprocess

import numpy as np
import pytest
from PIL import Image
from programs import from_debian
from working import RESULTS, Folder, table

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


def test_reports_open_in_chromium_without_a_network(folder, tmp_path):
    chromium = from_debian("chromium", "chromium", "fonts-dejavu-core")
    probe = """<script>onload = () => { document.body.dataset.broken =
        [...document.images].filter(image => !image.naturalWidth).length }</script>"""

    def opened(page):
        command = ["unshare", "--user", "--map-root-user", "--net", chromium, "--headless"]
        command += ["--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        command += ["--no-first-run", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        done = subprocess.run(
            [*command, page.as_uri()], capture_output=True, text=True, timeout=180
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    for results in (RESULTS, folder.results):
        report = results / "report.html"
        document = opened(report)
        assert '<h1 id="verdict" class="pass' in document and document.count("<img") > 30
        # The page forbids scripts, so a copy without that rule says whether its pictures decode.
        text = report.read_text().replace("Content-Security-Policy", "none")
        (tmp_path / "probed.html").write_text(text + probe)
        document = opened(tmp_path / "probed.html")
        assert 'data-broken="0"' in document and "<title>PASS" in document


def test_a_model_that_learned_nothing_is_warned_of(folder):
    assert folder.rows()["untrained"]["warnings"].startswith("chance:")
    assert "with 1 warning" in (folder.results / "report.html").read_text()
