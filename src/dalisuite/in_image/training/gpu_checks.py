"""The small jobs of `doctor --gpu`. Each does something on the GPUs, and again on the CPU."""

import functools
import itertools
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dalisuite.in_image.jobs import devices as platforms

Devices = Sequence[Any]
Outcome = tuple[bool, str]
_GREY_LEVELS = {"raw": 0.01, "png": 0.01, "jpeg": 2.0}  # half of what the audit allows a JPEG
_STEP_ERROR = 0.02  # bfloat16 has 7 bits of mantissa
_ROWS, _TIMED_S = {"gpu": 64, "cpu": 2}, 2


def count(devices: Devices, wanted: int) -> Outcome:
    import jax

    kinds = ", ".join(sorted({device.device_kind for device in devices}))
    return len(devices) == wanted, f"JAX {jax.__version__} sees {len(devices)} of {wanted}: {kinds}"


def pixels(devices: Devices, data: Path) -> Outcome:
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


def crops(devices: Devices, data: Path) -> Outcome:
    """What training reads, on each device. The audit compares it with Pillow's crops."""
    from dalisuite.loading import Audit

    problems: list[str] = []
    with _decoders_used() as decoders:
        for device in devices:
            audit = Audit(batches := _photos(data, [device], "mirror-shift"))
            for batch in itertools.islice(batches, 8):
                audit.compare(batch)
            problems += audit.summary()["problems"]
    on_cpu = [name for name in decoders if "nvjpeg" not in name]
    if on_cpu and devices[0].platform == "gpu":
        problems.insert(0, f"decoding fell back to the CPU, to {on_cpu[0]}")
    by = ", ".join(sorted(decoders)) or "a decoder that this DALI does not name"
    return not problems, problems[0] if problems else f"random crops are Pillow's, decoded by {by}"


def _photos(data: Path, devices: Devices, augment: str | None = None) -> Any:
    from dalisuite.loading import Preprocess, training_iterator

    return training_iterator(
        data / "photos",
        _ROWS[devices[0].platform] * len(devices),
        preprocess=Preprocess(crop=224, dtype="uint8"),
        augment=augment,
        devices=devices,
        threads=4 * len(devices),
    )


@contextmanager
def _decoders_used() -> Iterator[set[str]]:
    """nvImageCodec names each image's decoder on the standard error, and nowhere else."""
    names: set[str] = set()
    before = os.dup(2)
    os.environ["DALI_NVIMGCODEC_LOG_LEVEL"] = "3"
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield names
        finally:
            os.dup2(before, 2)
        log.seek(0)
        names.update(re.findall(r"(\w+) process #", log.read().decode(errors="replace")))


def loader(devices: Devices, data: Path) -> Outcome:
    batches = _photos(data, devices)
    rate = _per_second(lambda: next(batches).images) * batches.batch_size
    return True, f"{rate:,.0f} photos a second, to random crops of 224 pixels"


def resnet50(devices: Devices, data: Path) -> Outcome:
    """The Flax trainer's own step, in bfloat16, on one batch again and again."""
    import optax

    from dalisuite.in_image.training.flax import setup, steps
    from dalisuite.in_image.training.flax.models import MODELS
    from dalisuite.in_image.training.flax.networks import as_network

    layout, optimizer = {"devices": devices}, optax.sgd(1e-3)
    batch = next(batches := _photos(data, devices))
    network = as_network(MODELS["resnet50"], (224, 224, 3), 2, {}, steps.axis_of(layout))
    model_input = functools.partial(batches.preprocess.model_input, channels=3)
    made = steps.make_steps(network, optimizer, model_input, 0.0, layout, precision="bfloat16")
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


def step(devices: Devices, data: Path) -> Outcome:
    """The gradient of a convolution and a dense layer, which takes cuDNN and cuBLAS."""
    import jax

    from dalisuite.in_image.training.precision import arithmetic

    random = np.random.default_rng(0)
    images = random.standard_normal((32, 8, 16, 16), np.float32)
    kernel = 0.05 * random.standard_normal((16, 8, 3, 3), np.float32)
    dense = 0.05 * random.standard_normal((1024, 10), np.float32)

    def loss(kernel: jax.Array, precision: str) -> jax.Array:
        with arithmetic(precision):
            features = jax.nn.tanh(jax.lax.conv(images, kernel, (2, 2), "SAME"))
            logits = features.reshape(32, -1) @ dense
        return -jax.nn.log_softmax(logits)[:, 0].mean()

    def gradient(device: Any, precision: str = "float32") -> np.ndarray:
        compiled = jax.jit(jax.grad(loss), static_argnums=1)
        return np.asarray(compiled(jax.device_put(kernel, device), precision))

    expected = gradient(jax.devices("cpu")[0])
    found = np.stack([[gradient(device), gradient(device, "bfloat16")] for device in devices])
    gaps = np.linalg.norm((found - expected).reshape(-1, kernel.size), axis=1)
    error = gaps.max() / np.linalg.norm(expected)
    return bool(error <= _STEP_ERROR), f"the gradients are {error:.2%} from the CPU's"


def total(devices: Devices, data: Path) -> Outcome:
    """With several GPUs, this goes through NCCL."""
    import jax

    parts = np.outer(np.arange(1, len(devices) + 1), np.arange(1024)).astype(np.float32)
    sums = jax.pmap(lambda part: jax.lax.psum(part, "all"), "all", devices=devices)(parts)
    right = int((np.asarray(sums) == parts.sum(axis=0)).all(axis=1).sum())
    return right == len(devices), f"{right} of {len(devices)} device(s) have the right sum"


CHECKS = {
    "pixels": pixels,
    "step": step,
    "sum": total,
    "crops": crops,
    "loader": loader,
    "resnet50": resnet50,
}


def main(backend: str, wanted: str, data: str, check: str) -> None:
    """`data` holds the packs raw, png, jpeg and photos."""
    if backend == "gpu":
        platforms.use_gpus()
    else:
        platforms.use_cpu(int(wanted))
    import jax

    try:
        devices = jax.devices(backend)
        if check == "devices":
            passed, text = count(devices, int(wanted))
        else:
            passed, text = CHECKS[check](devices, Path(data))
    except Exception as error:
        passed, text = False, f"{type(error).__name__}: {error}"
    print("passed:" if passed else "failed:", *text.split(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
