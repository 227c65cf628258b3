import functools

import jax
import numpy as np
import optax
import packed
import pytest

from dalisuite.loading import Batch, Preprocess, evaluation_iterator, training_iterator
from dalisuite.training.flax.steps import layout_for, make_steps
from dalisuite.training.flax.train import initial_state

SIDE, OPTIMIZER = 8, optax.sgd(0.05, momentum=0.9)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return packed.numbered(tmp_path_factory.mktemp("data"), 27, side=SIDE, channels=3)


@functools.cache
def start(model):
    graph, state = initial_state(model, (SIDE, SIDE, 3), 7, OPTIMIZER, seed=0)
    # Residual branches start switched off, which would hide faults inside them.
    state["params"] = jax.tree.map(lambda p: p + 0.1 * (p.ndim == 1), state["params"])
    return graph, state


@functools.cache
def steps_on(model, devices, parallelism):
    layout = layout_for(jax.devices()[:devices], parallelism)
    model_input = functools.partial(Preprocess().model_input, channels=3)
    return make_steps(start(model)[0], OPTIMIZER, model_input, 0.0, layout), layout


def real_samples(batch):
    mask = np.asarray(batch.mask)
    fields = (batch.images, batch.labels, batch.ids, batch.mask)
    return Batch(*(np.asarray(field)[mask] for field in fields), epoch=0)


@pytest.mark.parametrize("parallelism", ["pmap", "jit"])
@pytest.mark.parametrize("model", ["mlp", "resnet18"])
def test_a_sharded_padded_step_matches_one_device_on_the_real_samples(data, model, parallelism):
    sharded, layout = steps_on(model, 2, parallelism)
    *_, batch = training_iterator(data, 16, **layout).epoch()
    assert np.asarray(batch.mask).reshape(2, -1).sum(1).tolist() == [5, 6]
    alone, _ = steps_on(model, 1, "jit")
    before = start(model)[1]
    theirs = sharded.single(sharded.train(sharded.replicate(before), batch)[0])
    ours = alone.single(alone.train(alone.replicate(before), real_samples(batch))[0])
    for old, a, b in zip(*map(jax.tree.leaves, (before, theirs, ours)), strict=True):
        change = np.abs(b - old).max()
        assert change > 0
        assert np.abs(a - b).max() <= 0.01 * change + 1e-6


@pytest.mark.parametrize("model", ["mlp", "resnet18"])
def test_replicas_stay_equal(data, model):
    steps, layout = steps_on(model, 2, "pmap")
    state, batches = steps.replicate(start(model)[1]), training_iterator(data, 16, **layout)
    for _ in range(5):
        state, out = steps.train(state, next(batches))
    assert not np.array_equal(*np.asarray(out["sums"]))  # they saw different samples
    for leaf in jax.tree.leaves(state):
        np.testing.assert_array_equal(*np.asarray(leaf))


def test_a_model_scores_the_same_at_any_batch_size_and_device_count(data):
    scores = []
    for size, devices, how in [(27, 1, "jit"), (4, 1, "jit"), (12, 4, "pmap"), (30, 3, "jit")]:
        steps, layout = steps_on("cnn", devices, how)
        state, batches = steps.replicate(start("cnn")[1]), evaluation_iterator(data, size, **layout)
        sums = [np.reshape(steps.evaluate(state, batch)["sums"], (-1, 3)) for batch in batches]
        scores.append(np.concatenate(sums).sum(0))
    assert scores[0][2] == 27
    np.testing.assert_allclose(scores, [scores[0]] * 4, rtol=1e-5)


@pytest.mark.parametrize("model, count", [("resnet18", 11_689_512), ("resnet50", 25_557_032)])
def test_resnets_have_the_usual_number_of_weights(model, count):
    from flax import nnx

    from dalisuite.training.flax.models import build_model

    def weights_and_logits(images):
        net = build_model(model, (224, 224, 3), 1000, nnx.Rngs(0))
        logits = net(images, mask=np.ones(2, bool), is_training=True, axis_name=None)
        return nnx.state(net, nnx.Param), logits

    weights, logits = jax.eval_shape(weights_and_logits, np.zeros((2, 224, 224, 3), np.float32))
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == count
    assert logits.shape == (2, 1000)
