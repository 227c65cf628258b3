"""Users' models are given their mode, and are judged by what they do in both."""

import dataclasses
import functools
import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from dalisuite.errors import InputError
from dalisuite.in_image.training.flax.networks import as_network, on_whole_batches
from dalisuite.in_image.training.flax.setup import initial_state
from dalisuite.in_image.training.flax.steps import axis_of, make_steps
from dalisuite.in_image.training.harness.job_iterators import layout_for
from dalisuite.in_image.training.harness.model_check import check_model
from dalisuite.in_image.training.harness.own_code import import_file
from dalisuite.in_image.training.network import by_name
from dalisuite.loading import Batch

MODELS = runpy.run_path(Path(__file__).parent.parent / "own/shapes.py")
SHAPE, OPTIMIZER = (4, 4, 1), optax.sgd(0.1)
IMAGES = np.random.default_rng(0).normal(3, 1, (8, *SHAPE)).astype("f4")
SOUND = "OwnFlag Deterministic SowsInNnx WithAxis Sows Narrow factory nnx_factory".split()


def checked(name, axis=None):
    network = as_network(MODELS[name], SHAPE, 3, {}, axis)
    whole = on_whole_batches(network, SHAPE)
    state = initial_state(whole, OPTIMIZER, 0)
    kinds = [finding.kind for finding in check_model(whole, state, SHAPE, 3)]
    return dataclasses.replace(network, axis=whole.axis) if axis else whole, state, kinds


@pytest.mark.parametrize("name", SOUND)
def test_dropout_and_statistics_follow_the_mode_and_nothing_sown_is_kept(name):
    network, state, kinds = checked(name)
    apply = functools.partial(jax.jit(network.apply), state, IMAGES, np.ones(8, bool))
    (first, moved), (second, _) = (apply(jax.random.key(seed)) for seed in (1, 2))
    before, moved, kept = map(by_name, (state["stats"], moved, apply(None)[1]))
    assert kinds == [] and not np.allclose(first, second)
    assert sorted(name.rpartition("/")[2] for name in moved) == ["mean", "var"]
    assert all(np.array_equal(before[n], kept[n]) and (before[n] != moved[n]).all() for n in moved)


@pytest.mark.parametrize("parallelism", ["jit", "pmap"])
def test_batch_norm_with_an_axis_name_spans_the_devices(parallelism):
    layout = layout_for(jax.devices()[:2], parallelism)
    network, state, _ = checked("WithAxis", axis_of(layout))
    steps = make_steps(network, OPTIMIZER, lambda images: images, 0.0, layout)
    batch = {"images": IMAGES, "labels": np.eye(8, 3, dtype="f4"), "ids": np.arange(8)}
    batch["mask"] = np.ones(8, bool)
    if parallelism == "pmap":
        batch = {name: array.reshape(2, 4, *array.shape[1:]) for name, array in batch.items()}
    state, _ = steps.train(steps.replicate(state), Batch(**batch, epoch=0), 0)
    (variance,) = (value for name, value in by_name(state["stats"]).items() if "var" in name)
    wanted = 0.99 + 0.01 * IMAGES.reshape(8, -1).var(0)
    np.testing.assert_allclose(variance, np.broadcast_to(wanted, variance.shape), atol=1e-5)


@pytest.mark.parametrize(
    "name, kind", [("Softmax", "softmax"), ("NeverLearnsStatistics", "statistics")]
)
def test_a_faulty_model_gets_its_fault(name, kind):
    assert kind in checked(name)[2]


@pytest.mark.parametrize("name", ["LogSoftmax", "KnownStatistics"])
def test_a_model_that_only_looks_faulty_gets_none(name):
    assert checked(name)[2] == []


@pytest.mark.parametrize(
    "name, message",
    [("AlwaysRandom", "its logits are random"), ("TwoHeads", "in training, .* returns tuple")],
)
def test_a_model_that_would_be_scored_wrongly_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        checked(name)


@pytest.mark.parametrize("has_inits", [True, False])
def test_a_model_in_a_package_imports_its_relatives(tmp_path, monkeypatch, has_inits):
    monkeypatch.setattr(sys, "path", list(sys.path))
    top = tmp_path / f"project_{has_inits}"
    files = {"models/net.py": "from ..layers.blocks import WIDTH", "layers/blocks.py": "WIDTH = 7"}
    files |= {f"{part}/__init__.py": "" for part in (".", "models", "layers") if has_inits}
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    assert import_file(top / "models/net.py", tmp_path).WIDTH == 7
