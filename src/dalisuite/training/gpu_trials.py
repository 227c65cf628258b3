"""The small jobs of `doctor --gpu`. Each does something on the GPUs, and again on the CPU."""

import argparse
import functools
import itertools
import json
import os
import re
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from dalisuite.jobs import devices as platforms

Outcome = tuple[bool, str]
_GREY_LEVELS = {"raw": 0.01, "png": 0.01, "jpeg": 2.0}  # half of what the audit allows a JPEG
_STEP_ERROR = 0.02  # bfloat16 has 7 bits of mantissa
_VERBOSE = {"DALI_NVIMGCODEC_LOG_LEVEL": "3"}
_ROWS, _TIMED_S = {"gpu": 64, "cpu": 2}, 2


def count(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    import jax

    kinds = ", ".join(sorted({device.device_kind for device in devices}))
    return len(devices) == wanted, f"JAX {jax.__version__} sees {len(devices)} of {wanted}: {kinds}"


def pixels(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    import jax
    from nvidia import dali

    errors = {}
    for encoding in _GREY_LEVELS:
        expected = _decoded(data / encoding, jax.devices("cpu")[0])
        found = np.stack([_decoded(data / encoding, device) for device in devices])
        errors[encoding] = np.abs(found - expected).mean(axis=(-3, -2, -1)).max()
    listed = ", ".join(f"{encoding} {error:.2f}" for encoding, error in errors.items())
    is_close = all(error <= _GREY_LEVELS[encoding] for encoding, error in errors.items())
    return is_close, f"DALI {dali.__version__}, grey levels from the CPU's: {listed}"


def _decoded(folder: Path, device: Any) -> np.ndarray:
    from dalisuite.loading import Preprocess, evaluation_iterator

    batches = evaluation_iterator(folder, 4, preprocess=Preprocess(dtype="uint8"), devices=[device])
    return np.concatenate([np.asarray(batch.images[0], np.float32) for batch in batches])


def crops(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    """What training reads, on each device. The audit compares it with Pillow's crops."""
    from dalisuite.loading import Audit

    problems: list[str] = []
    with _decoders_used() as decoders:
        for device in devices:
            audit = Audit(batches := _photos(data, [device], 8, "mirror-shift"))
            for batch in itertools.islice(batches, 4):
                audit.compare(batch)
            problems += audit.summary()["problems"]
    on_cpu = [name for name in decoders if "nvjpeg" not in name]
    if on_cpu and devices[0].platform == "gpu":
        problems.insert(0, f"decoding fell back to the CPU, to {on_cpu[0]}")
    by = ", ".join(sorted(decoders)) or "a decoder that this DALI does not name"
    return not problems, problems[0] if problems else f"random crops are Pillow's, decoded by {by}"


def _photos(data: Path, devices: Sequence[Any], rows: int, augment: str | None = None) -> Any:
    from dalisuite.loading import Preprocess, training_iterator

    how: dict[str, Any] = {"devices": devices, "threads": 4 * len(devices), "augment": augment}
    how |= {"preprocess": Preprocess(crop=224, dtype="uint8"), "reader": "indexed"}
    return training_iterator(data / "photos", rows * len(devices), **how)


@contextmanager
def _decoders_used() -> Iterator[set[str]]:
    """nvImageCodec names each image's decoder on the standard error, and nowhere else."""
    names: set[str] = set()
    before = os.dup(2)
    with tempfile.TemporaryFile() as log, mock.patch.dict(os.environ, _VERBOSE):
        os.dup2(log.fileno(), 2)
        try:
            yield names
        finally:
            os.dup2(before, 2)
        log.seek(0)
        names.update(re.findall(r"(\w+) process #", log.read().decode(errors="replace")))


def loader(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    batches = _photos(data, devices, _ROWS[devices[0].platform])
    rate = _per_second(lambda: next(batches).images) * batches.batch_size
    return True, f"{rate:,.0f} photos a second, to random crops of 224 pixels"


def resnet50(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    """The Flax trainer's own step, in bfloat16, on one batch again and again."""
    import optax

    from dalisuite.training.flax import setup, steps
    from dalisuite.training.flax.models import MODELS
    from dalisuite.training.flax.networks import as_network

    layout, optimizer = steps.layout_for(devices, "pmap"), optax.sgd(1e-3)
    batch = next(batches := _photos(data, devices, _ROWS[devices[0].platform]))
    network = as_network(MODELS["resnet50"], (224, 224, 3), 2, {}, steps.axis_of(layout))
    model_input = functools.partial(batches.preprocess.model_input, channels=3)
    narrow = setup.narrow_in_training(network, "bfloat16")
    made = steps.make_steps(narrow, optimizer, model_input, 0.0, layout)
    state = made.replicate(setup.initial_state(network, optimizer, 0))
    rate = _per_second(lambda: made.train(state, batch, 1)) * batches.batch_size
    is_finite = bool(np.isfinite(made.train(state, batch, 1)[1]["loss"]).all())
    return is_finite, f"{rate:,.0f} photos a second" if is_finite else "the loss is not finite"


def _per_second(work: Callable[[], Any]) -> float:
    import jax

    jax.block_until_ready(work())
    start, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _TIMED_S:
        jax.block_until_ready(work())
        count += 1
    return count / seconds


def step(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    """The gradient of a convolution and a dense layer, which takes cuDNN and cuBLAS."""
    import jax

    from dalisuite.training.precision import arithmetic

    def loss(weights: dict[str, jax.Array], images: jax.Array, precision: str) -> jax.Array:
        with arithmetic(precision):
            features = jax.nn.tanh(jax.lax.conv(images, weights["kernel"], (2, 2), "SAME"))
            logits = features.reshape(len(images), -1) @ weights["dense"]
        return -jax.nn.log_softmax(logits)[:, 0].mean()

    random, gradient = np.random.default_rng(0), jax.jit(jax.grad(loss), static_argnums=2)
    shapes = {"kernel": (16, 8, 3, 3), "dense": (16 * 8 * 8, 10)}
    weights = {name: 0.05 * random.standard_normal(s, np.float32) for name, s in shapes.items()}
    images = random.standard_normal((32, 8, 16, 16), np.float32)
    tried = itertools.product(devices, ("float32", "bfloat16"))
    expected, *found = (
        jax.device_get(gradient(*jax.device_put((weights, images), device), precision))
        for device, precision in [(jax.devices("cpu")[0], "float32"), *tried]
    )
    norm = np.linalg.norm
    error = np.max([norm(f[n] - expected[n]) / norm(expected[n]) for f in found for n in shapes])
    return bool(error <= _STEP_ERROR), f"the gradients are {error:.2%} from the CPU's"


def total(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    """With several GPUs, this goes through NCCL."""
    import jax

    parts = np.outer(np.arange(1, len(devices) + 1), np.arange(1024)).astype(np.float32)
    sums = jax.pmap(lambda part: jax.lax.psum(part, "all"), "all", devices=devices)(parts)
    right = int((np.asarray(sums) == parts.sum(axis=0)).all(axis=1).sum())
    return right == wanted, f"{right} of {wanted} device(s) have the right sum"


TRIALS: dict[str, Callable[[Sequence[Any], int, Path], Outcome]] = {
    "devices": count,
    "pixels": pixels,
    "step": step,
    "sum": total,
    "crops": crops,
    "loader": loader,
    "resnet50": resnet50,
}


def main() -> None:
    """Print a line of JSON for each trial as it ends, since the next may end the process."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["gpu", "cpu"])
    parser.add_argument("count", type=int, help="how many devices there should be")
    parser.add_argument("data", type=Path, help="holds the packs raw, png, jpeg and photos")
    parser.add_argument("trials", nargs="+", choices=TRIALS)
    arguments = parser.parse_args()
    if arguments.backend == "gpu":
        platforms.use_gpus()
    else:
        platforms.use_cpu(arguments.count)
    import jax

    for name in arguments.trials:
        try:
            devices = jax.devices(arguments.backend)
            passed, text = TRIALS[name](devices, arguments.count, arguments.data)
        except Exception as error:
            traceback.print_exc()
            passed, text = False, f"{type(error).__name__}: {error}"
        print(json.dumps({"trial": name, "passed": passed, "text": text}), flush=True)


if __name__ == "__main__":
    main()
