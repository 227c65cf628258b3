"""Try an augmentation on a few images, so that its mistakes show before training."""

import dataclasses
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.pipeline import DataNode

from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, fault
from dalisuite.loading.augmentations import AUGMENTATIONS
from dalisuite.loading.seeding import seeded
from dalisuite.loading.shard import Augment, Shard

_IMAGES = 32
_USE_DALI = "so draw with `fn.random`, which gives each image a number of its own"
_WARNINGS = {
    "drawn-once": "draws with Python's or NumPy's generator, which happens once for the whole run, "
    + _USE_DALI,
    "unseeded": "gives other images when it is built again with the same seed: it draws from a "
    "generator that DALI does not keep, perhaps only once for the whole run, " + _USE_DALI,
    "fixed-seed": "gives an operator `seed={seed}`, so every shard and every run's seed gets the "
    "same draws: leave `seed` out, and the pipeline's own decides them",
}


class DrawWarning(UserWarning):
    """An augmentation's draws are less random than they look, or do not follow the seed."""


def name_of(augment: Augment) -> str:
    return getattr(augment, "__name__", type(augment).__name__)


def check_augmentation(augment: Augment, shard: Shard) -> list[Finding]:
    """Refuse one that returns no images of the same form, and warn of faults in its draws."""
    shape, subject = shard.image_shape, f"the augmentation {name_of(augment)}"
    node, images, _ = _run(augment, shard)
    if not isinstance(node, DataNode):
        raise InputError(f"{subject} returns {type(node).__name__}; return one DALI node of images")
    if images.dtype != types.UINT8:
        raise InputError(
            f"{subject} returns {images.dtype.name.lower()} pixels; return uint8, "
            "as `fn.cast(images, dtype=types.UINT8)` does"
        )
    if wrong := [found for found in images.shape() if found != shape]:
        raise InputError(
            f"{subject} turns an image of shape {shape} into {wrong[0]}; "
            "keep the height, width and channels"
        )
    if augment in AUGMENTATIONS.values():
        return []
    found = list(_faults_in_draws(augment, shard, images))
    for each in found:
        text = _WARNINGS[each.kind].format_map(each.facts)
        warnings.warn(f"{subject} {text}", DrawWarning, stacklevel=4)
    return found


def _faults_in_draws(augment: Augment, shard: Shard, first_images: Any) -> Iterator[Finding]:
    # What draws only in the first call, such as an import, is no part of the augmentation.
    node, images, has_drawn = _run(augment, shard)
    fixed = seeds = set(_seeds(node))
    if has_drawn and seeds:  # it may have drawn just those, which the run's seed then decides
        reseeded = dataclasses.replace(shard, seed=shard.seed + 1)
        fixed = seeds.intersection(_seeds(_run(augment, reseeded)[0]))
    if has_drawn and fixed == seeds:
        yield fault("drawn-once", "augment")
    if not np.array_equal(images.as_cpu().as_array(), first_images.as_cpu().as_array()):
        yield fault("unseeded", "augment")
    if fixed:
        yield fault("fixed-seed", "augment", seed=min(fixed))


def _run(augment: Augment, shard: Shard) -> tuple[Any, Any, bool]:
    """What it returns, the images from that, and whether it drew from a generator of the host."""
    shape, returned = shard.image_shape, []
    noise = np.random.default_rng(0).integers(0, 256, (_IMAGES, *shape), np.uint8)

    @pipeline_def(batch_size=_IMAGES, num_threads=1, seed=0, enable_conditionals=True)
    def augmented() -> DataNode:
        device = "gpu" if shard.on_gpu else "cpu"
        images = fn.external_source(lambda: noise, layout="HWC", device=device)
        returned.append(augment(images))
        return returned[0] if isinstance(returned[0], DataNode) else images

    try:
        with seeded(shard.seed, shard.shard_id) as has_drawn:
            pipeline = augmented(device_id=shard.device_id, prefetch_queue_depth=1)
            drew = has_drawn()
        return returned[0], pipeline.run()[0], drew
    except Exception as error:
        raise InputError(
            f"the augmentation {name_of(augment)} fails on uint8 images of shape {shape}: "
            f"{_cause(error, augment)}"
        ) from error


def _seeds(node: DataNode) -> Iterator[str]:
    """Of the operators that lead to a node. DALI shows their arguments only as text."""
    waiting, met = [node], set()
    while waiting:
        operator = getattr(waiting.pop(), "source", None)
        if operator is not None and operator not in met:
            met.add(operator)
            waiting += operator.inputs
            yield from re.findall(r"^ +seed: (\d+)$", repr(operator.spec), re.MULTILINE)


def _cause(error: Exception, augment: Augment) -> str:
    """DALI's messages hold a whole traceback. Keep its end, and the augmentation's last line."""
    text, file = str(error), getattr(getattr(augment, "__code__", None), "co_filename", "")
    lines = re.findall(rf'File "{re.escape(file)}", line (\d+)', text)
    if "encountered:" in text:  # in an operator, as it ran
        cause = re.split(r"C\+\+ context|Current pipeline", text.partition("encountered:")[2])[0]
    else:
        original = error.__context__ if "in user code:" in text and error.__context__ else error
        cause = f"{type(original).__name__}: {original}"
    return " ".join(cause.split()) + (f" ({file} line {lines[-1]})" if lines else "")
