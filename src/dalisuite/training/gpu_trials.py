"""The small jobs of `doctor --gpu`. Each does something on the GPUs, and again on the CPU."""

import argparse
import json
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dalisuite.jobs import devices as platforms

Outcome = tuple[bool, str]
_GREY_LEVELS = {"raw": 0.01, "png": 0.01, "jpeg": 2.0}  # half of what the audit allows a JPEG
_STEP_ERROR = 0.02  # by default, GPUs since Ampere multiply with 10 bits of mantissa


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


def step(devices: Sequence[Any], wanted: int, data: Path) -> Outcome:
    """The gradient of a convolution and a dense layer, which takes cuDNN and cuBLAS."""
    import jax

    def loss(weights: dict[str, jax.Array], images: jax.Array) -> jax.Array:
        features = jax.nn.tanh(jax.lax.conv(images, weights["kernel"], (2, 2), "SAME"))
        logits = features.reshape(len(images), -1) @ weights["dense"]
        return -jax.nn.log_softmax(logits)[:, 0].mean()

    random, gradient = np.random.default_rng(0), jax.jit(jax.grad(loss))
    shapes = {"kernel": (16, 8, 3, 3), "dense": (16 * 8 * 8, 10)}
    weights = {name: 0.05 * random.standard_normal(s, np.float32) for name, s in shapes.items()}
    images = random.standard_normal((32, 8, 16, 16), np.float32)
    expected, *found = (
        jax.device_get(gradient(*jax.device_put((weights, images), device)))
        for device in (jax.devices("cpu")[0], *devices)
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
}


def main() -> None:
    """Print a line of JSON for each trial as it ends, since the next may end the process."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["gpu", "cpu"])
    parser.add_argument("count", type=int, help="how many devices there should be")
    parser.add_argument("data", type=Path, help="holds the same images as raw/, png/ and jpeg/")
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
