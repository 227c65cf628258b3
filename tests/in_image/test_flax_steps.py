import functools
import runpy
from pathlib import Path

import jax
import numpy as np
import optax
import packed
import pytest
from flax import linen, nnx

from dalisuite.errors import InputError
from dalisuite.in_image.training.flax.models import MODELS
from dalisuite.in_image.training.flax.networks import as_network
from dalisuite.in_image.training.flax.setup import initial_state
from dalisuite.in_image.training.flax.steps import axis_of, make_steps
from dalisuite.in_image.training.harness.job_iterators import layout_for
from dalisuite.in_image.training.loss import totals
from dalisuite.in_image.training.resnet_parts import convolve, max_pool
from dalisuite.loading import Batch, Preprocess, evaluation_iterator, training_iterator

SIDE, OPTIMIZER = 8, optax.sgd(0.05, momentum=0.9)
OWN = Path(__file__).parent.parent / "own"
ALL_MODELS = {
    **MODELS,
    "nnx": runpy.run_path(OWN / "nnx_model.py")["Mixed"],
    "linen": runpy.run_path(OWN / "linen_model.py")["Normed"],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return packed.numbered(tmp_path_factory.mktemp("data"), 27, side=SIDE, channels=3)


def network(model, axis=None):
    return as_network(ALL_MODELS[model], (SIDE, SIDE, 3), 7, {}, axis)


@functools.cache
def start(model):
    state = initial_state(network(model), OPTIMIZER, seed=0)
    # Residual branches start switched off, which would hide faults inside them.
    state["params"] = jax.tree.map(lambda p: p + 0.1 * (p.ndim == 1), state["params"])
    return state


@functools.cache
def steps_on(model, devices, parallelism):
    layout = layout_for(jax.devices()[:devices], parallelism)
    model_input = functools.partial(Preprocess().model_input, channels=3)
    return make_steps(network(model, axis_of(layout)), OPTIMIZER, model_input, 0.0, layout), layout


def real_samples(batch):
    mask = np.asarray(batch.mask)
    fields = (batch.images, batch.labels, batch.ids, batch.mask)
    return Batch(*(np.asarray(field)[mask] for field in fields), epoch=0)


@pytest.mark.parametrize("parallelism", ["pmap", "jit"])
@pytest.mark.parametrize("model", ["mlp", "resnet18"])
def test_a_sharded_padded_step_matches_one_device_on_the_real_samples(data, model, parallelism):
    sharded, layout = steps_on(model, 2, parallelism)
    *_, batch = training_iterator(data, 16, reader="caffe2", **layout).epoch()
    assert np.asarray(batch.mask).reshape(2, -1).sum(1).tolist() == [5, 6]
    alone, _ = steps_on(model, 1, "jit")
    # In float32, the order of a sum can tip a ReLU's input across zero, and so change a gradient.
    before = jax.tree.map(np.float64, start(model))
    with jax.enable_x64(True):
        theirs = sharded.single(sharded.train(sharded.replicate(before), batch, 1)[0])
        ours = alone.single(alone.train(alone.replicate(before), real_samples(batch), 1)[0])
    for old, a, b in zip(*map(jax.tree.leaves, (before, theirs, ours)), strict=True):
        change = np.abs(b - old).max()
        assert change > 0
        assert np.abs(a - b).max() <= 1e-9 * change


@pytest.mark.parametrize("model", ["nnx", "linen"])
def test_replicas_stay_equal(data, model):
    steps, layout = steps_on(model, 2, "pmap")
    state, batches = steps.replicate(start(model)), training_iterator(data, 16, **layout)
    for step in range(5):
        state, out = steps.train(state, next(batches), step)
    assert not np.array_equal(*np.asarray(out["loss"]))  # they saw different samples
    for leaf in jax.tree.leaves(state):
        np.testing.assert_array_equal(*np.asarray(leaf))


@pytest.mark.parametrize("model", ["cnn", "nnx", "linen"])
def test_a_model_scores_the_same_at_any_batch_size_and_device_count(data, model):
    scores = []
    for size, devices, how in [(27, 1, "jit"), (12, 4, "pmap"), (30, 3, "jit")]:
        steps, layout = steps_on(model, devices, how)
        state, batches = steps.replicate(start(model)), evaluation_iterator(data, size, **layout)
        outs = [steps.evaluate(state, batch) for batch in batches]
        scores.append([sum(np.sum(out[k]) for out in outs) for k in ("loss", "correct", "mask")])
    assert scores[0][2] == 27
    np.testing.assert_allclose(scores, [scores[0]] * 3, rtol=1e-5)


@pytest.mark.parametrize("model", ["nnx", "linen"])
def test_training_drops_out_by_its_key_and_moves_the_statistics_and_evaluation_does_neither(model):
    images = np.random.default_rng(0).normal(size=(4, SIDE, SIDE, 3)).astype("f4")
    apply = functools.partial(jax.jit(network(model).apply), start(model), images, np.ones(4, bool))
    (first, moved), (again, _), (other, _) = (apply(jax.random.key(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other)
    before, kept = start(model)["stats"], apply(None)[1]
    assert jax.tree.all(jax.tree.map(np.array_equal, before, kept))
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, before, moved)))


def test_a_checkpoint_of_a_newer_format_is_refused(data, tmp_path):
    from dalisuite.in_image.training.flax.checkpoints import Checkpoints

    inputs = training_iterator(data, 4)
    state, saved = {"weights": np.ones(2)}, Checkpoints(tmp_path, inputs)
    saved.save(1, state)
    saved.close()
    (position,) = tmp_path.glob("*/input/metadata")
    position.write_text(position.read_text().replace('"format_version": 1', '"format_version": 9'))
    with pytest.raises(InputError, match="has format 9; upgrade"):
        Checkpoints(tmp_path, inputs).restore(or_else=state)


@pytest.mark.parametrize("model, count", [("resnet18", 11_689_512), ("resnet50", 25_557_032)])
def test_resnets_have_the_usual_number_of_weights(model, count):
    resnet = as_network(MODELS[model], (224, 224, 3), 1000, {}, None)
    variables = jax.eval_shape(resnet.init, jax.random.key(0))
    images, weights = np.zeros((2, 224, 224, 3), np.float32), variables["params"]
    logits, _ = jax.eval_shape(resnet.apply, variables, images, np.ones(2, bool), None)
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == count
    assert logits.shape == (2, 1000)


@pytest.mark.parametrize("side, kernel, stride", [(1, 3, 1), (2, 3, 2), (5, 1, 2), (7, 7, 2)])
def test_a_tiny_map_is_convolved_as_flax_does_it_but_by_a_product(side, kernel, stride):
    options = {"padding": kernel // 2, "use_bias": False, "rngs": nnx.Rngs(0)}
    theirs = nnx.Conv(3, 4, (kernel, kernel), stride, **options)
    maps = np.random.default_rng(0).normal(size=(2, side, side + 1, 3)).astype(np.float32)
    ours = jax.jit(lambda x: convolve(x, theirs.kernel[...], stride, is_training=True))
    np.testing.assert_allclose(ours(maps), theirs(maps), atol=1e-5)
    assert "convolution" not in ours.lower(maps).as_text()


@pytest.mark.parametrize("side, kernel, stride", [(9, 3, 1), (10, 3, 2), (11, 1, 2), (12, 7, 2)])
def test_the_cpus_quicker_gradients_are_those_of_flaxs_layers(side, kernel, stride, monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    draw = np.random.default_rng(0).normal
    given = (
        np.float32(draw(size=(3, side, side + 1, 2))),
        np.float32(draw(size=(kernel, kernel, 2, 4))),
    )

    def ours(x, weights):
        return (max_pool(nnx.relu(convolve(x, weights, stride, True)), True) ** 2).mean()

    def theirs(x, weights):
        layer = linen.Conv(4, (kernel, kernel), stride, kernel // 2, use_bias=False)
        maps = nnx.relu(layer.apply({"params": {"kernel": weights}}, x))
        return (nnx.max_pool(maps, (3, 3), (2, 2), ((1, 1), (1, 1))) ** 2).mean()

    found, expected = (jax.jit(jax.value_and_grad(f, (0, 1))) for f in (ours, theirs))
    assert "while" in found.lower(*given).as_text()
    for a, b in zip(jax.tree.leaves(found(*given)), jax.tree.leaves(expected(*given)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def test_a_gpu_trains_the_max_pool_without_what_deterministic_operators_refuse(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    gradient = jax.grad(lambda maps: max_pool(maps, is_training=True).sum())
    assert "scatter" not in str(jax.make_jaxpr(gradient)(np.ones((1, 8, 8, 2), "f4")))


def test_class_weights_weigh_the_training_loss_and_not_the_score():
    logits, labels = np.float32([[2, 0], [2, 0], [0, 1]]), np.array([0, 1, 1])
    each = np.asarray(optax.softmax_cross_entropy_with_integer_labels(logits, labels))
    batch = {"labels": labels, "mask": np.array([True, True, False]), "ids": labels}
    trained = totals(logits, batch | {"labels": np.eye(2)[labels]}, 0.0, (0.5, 3))[0]["loss"]
    assert trained == pytest.approx(0.5 * each[0] + 3 * each[1])
    assert totals(logits, batch, 0.0, (0.5, 3))[0]["loss"] == pytest.approx(each[:2].sum())
