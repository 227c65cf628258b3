"""What was written against a release keeps working, and what a release stored still opens.

`released/version-N.tar.gz` is a working folder as a release left it, with runs of that version.
"""

import re
import shutil
import tarfile

import pytest
from index import NAME, publish
from working import CHECKOUT, succeed, suite

from dalisuite.checks import packs
from dalisuite.config.files import read_config
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments.images import choose_image
from dalisuite.environments.resolver import lock_stacks
from dalisuite.formats import tables

COMMANDS = {
    **dict.fromkeys(["run", "test", "exec", "python", "reference", "bench", "init"], ""),
    **dict.fromkeys(["shell", "try"], ""),
    "export": "--configfile",
    "kernel": "-f",
    "bisect": "--good --bad --exact",
    "predict": "--top --image-key --root --channel-order --configfile",
    "pack": "--size --channels --encoding --skip-bad --test --test-share --seed --class --where "
    "--skip-first --truncate-at --image-key --label-key --root --labels --test-labels "
    "--storage-option --threads --text-encoding --bit-depth --channel-order",
    "inspect": "--sheet",
    "logs": "--tag",
    "check": "--junit --markdown --strict",
    "compare": "--only",
    "doctor": "--configfile --gpu",
    "cache": "--clear --clear-trials",
    "lock": "--upgrade",
}
RULES = """all image code download pack hold_out train_flax train_paxml train_flax_processes plan
    table report verdict bench bench_photos bench_loaders bench_training resolve_config
    dataset_config survey weights train_paxml_processes try_flax try_paxml try_flax_processes
    try_paxml_processes"""
EVERY_KEY = """
select: [flax-mlp, flax-mlp-sharded, flax-cnn, paxml-cnn, mine]
seeds: [1]
device: cpu
images: {flavour: cpu, flax: a.sif, paxml: b.sif, packages: {flax: [a], paxml: [b]}}
bench: {datasets: [mnist, mnist-png, fashion-mnist], repeats: 5, seconds: 1}
datasets:
  copy: {builtin: mnist, folder: here}
  own: {train: a, test: b, size: [8, 8], channels: 1, encoding: png, skip_bad: true, seed: 1,
        classes: [a, 2], where: {a: b}, skip_first: 1, truncate_at: 9, image_key: i, label_key: l,
        root: r, labels: l, test_labels: t, text_encoding: cp1252, bit_depth: 12,
        channel_order: bgr,
        storage_options: {endpoint_url: u, anon: true, profile: p, requester_pays: false}}
  cut: {train: a, test_share: 0.3}
experiments:
  pooled: {framework: paxml, model: pooled-cnn, dataset: cut, steps: 3, optimizer: muon}
  tuned: {dataset: cut, pretrained: a/b, finetune: all, sweep: {epochs: [1]}}
  script: {dataset: cut, script: a.py, args: [b], accuracy_tag: c}
  deep: {model: resnet50, dataset: cut, parallelism: pmap, optimizer: adamw}
  mine: {framework: flax, model: resnet18, dataset: own, epochs: 1, batch_size: 4, devices: 2,
         processes: 2, parallelism: jit, seeds: [0], min_accuracy: 0.5, validation: 0.1,
         optimizer: sgd, learning_rate: 1, schedule: constant, momentum: 0, weight_decay: 0,
         label_smoothing: 0, eval_every: 2, checkpoint_every: 9, threads: 1, reader: caffe2,
         augment: shift, model_args: {a: 1},
         preprocess: {crop: 4, resize: 8, min_area: 0.5, preset: unit, mean: [0], std: [1],
                      layout: NCHW, dtype: uint8, pad_channels: true, flip: true,
                      random_crop: false}}
"""


def unpacked(version, folder):
    with tarfile.open(CHECKOUT / f"tests/released/version-{version}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=[1, 2, 3])
def released(request, tmp_path):
    return unpacked(request.param, tmp_path / "released")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_flags(name):
    assert set(COMMANDS[name].split()) <= set(
        re.findall(r"-[\w-]+", succeed(name, "--help").stdout)
    )


def test_the_rules_keep_their_names(tmp_path):
    listed = succeed("run", "--list-rules", cwd=tmp_path).output
    assert set(RULES.split()) <= set(re.findall(r"^\w+", listed, re.MULTILINE))


def test_every_key_is_still_taken(tmp_path):
    (tmp_path / "c.yaml").write_text(EVERY_KEY)
    given = read_config(tmp_path / "c.yaml")
    config = resolve(given)
    assert config.datasets["own"].given() == given["datasets"]["own"]
    assert config.images.given() == given["images"] and "tuned.epochs-1" in config.experiments
    for name in ("mine", "script"):
        kept = {**given["experiments"][name], "seeds": [1]}
        assert {key: getattr(config.experiments[name], key) for key in kept} == kept


def test_the_documented_imports_stay(released):
    """`in_image/test_released_state.py` has those of `dalisuite.loading`."""
    from dalisuite.datasets.origins import read_origins
    from dalisuite.errors import InputError
    from dalisuite.paths import PROJECT

    assert (PROJECT / "Snakefile").is_file() and issubclass(InputError, ValueError)
    assert read_origins(released / "results/data/drawn/test")[0].endswith(".png")


def test_the_columns_keep_their_places(released):
    heads = {path.stem: path.read_text().split("\n")[0] for path in released.glob("*/tables/*.tsv")}
    stored = {name: head.split("\t") for name, head in heads.items()}
    stored.pop("history", None)  # the tests of `nightly` have that one
    assert len(stored) >= 6
    assert {name: tables.COLUMNS[name][: len(old)] for name, old in stored.items()} == stored


def test_stored_results_pass_and_serve_as_a_baseline(released):
    assert "PASS: 2 of 2 runs pass\n" in succeed("check", "--strict", released / "results").stdout
    copy = shutil.copytree(released / "results", released / "copy")
    compared = succeed("compare", released / "results", copy).stdout
    assert re.search("test accuracy +1.0000 +1.0000", compared)
    assert succeed("logs", copy / "runs").stdout.count("accuracy") > 10
    next(copy.glob("runs/*/*/*tfevents*")).unlink()
    assert suite("check", copy).returncode == 1


def test_stored_packs_open_and_a_run_packs_them_anew(released, monkeypatch):
    assert "2 classes" in succeed("inspect", released / "results/data/drawn/train").stdout
    monkeypatch.chdir(released)
    source = Planner(resolve(read_config(released / "my.yaml")), gpus=0).source("drawn")
    faults = [packs.fault(path.parent, source) for path in released.rglob("data.mdb")]
    assert len(faults) >= 2 and all("have changed" in fault for fault in faults)
    planned = succeed("run", "-n", "--configfile", "my.yaml", cwd=released).output
    assert "rule train_flax" in planned and "rule pack" in planned


def test_a_stored_stack_lock_keeps_its_version(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked(2, tmp_path / "released"))
    for version, code in {"1.0": "SCALE = 1.0", "1.1": ""}.items():
        monkeypatch.setenv("UV_INDEX", publish(tmp_path / "index", version, code)["UV_INDEX"])
    lock_stacks([choose_image("flax", "cpu", None, [NAME])])
    image = choose_image("flax", "cpu", None, [NAME])
    assert image.versions == image.base.versions | {NAME: "1.0"}
