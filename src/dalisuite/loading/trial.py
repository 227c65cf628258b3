"""Try an augmentation on a few images, so that its mistakes show before training."""

import re

import numpy as np
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.pipeline import DataNode

from dalisuite.errors import InputError
from dalisuite.loading.shard import Augment, Shard

_IMAGES = 32


def name_of(augment: Augment) -> str:
    return getattr(augment, "__name__", type(augment).__name__)


def require_images(augment: Augment, shard: Shard) -> None:
    shape, returned = shard.image_shape, []
    noise = np.random.default_rng(0).integers(0, 256, (_IMAGES, *shape), np.uint8)

    @pipeline_def(batch_size=_IMAGES, num_threads=1, seed=0, enable_conditionals=True)
    def trial() -> DataNode:
        device = "gpu" if shard.on_gpu else "cpu"
        images = fn.external_source(lambda: noise, layout="HWC", device=device)
        returned.append(augment(images))
        return returned[0] if isinstance(returned[0], DataNode) else images

    subject = f"the augmentation {name_of(augment)}"
    try:
        (images,) = trial(device_id=shard.device_id, prefetch_queue_depth=1).run()
    except Exception as error:
        raise InputError(
            f"{subject} fails on uint8 images of shape {shape}: {_cause(error, augment)}"
        ) from error
    if not isinstance(returned[0], DataNode):
        raise InputError(
            f"{subject} returns {type(returned[0]).__name__}; return one DALI node of images"
        )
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
