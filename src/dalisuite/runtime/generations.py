"""The generations of GPU that each `cuda` image can use."""

from collections.abc import Iterable

from dalisuite.runtime.images import Image

# Major compute capabilities, as containers/check_cuda.py reads them from an image's libraries.
SUPPORTED = {"flax": (7, 8, 9, 10, 12), "paxml": (7, 8, 9)}


def misfit(image: Image, capabilities: Iterable[str]) -> str | None:
    """Why `image` cannot use these GPUs. Of a user's own image nothing is known."""
    if image.flavour != "cuda":
        return None
    supported = SUPPORTED[image.name]
    for capability in capabilities:
        if int(capability.partition(".")[0]) not in supported:
            return (
                f"the {image.name} image has no code for a GPU of compute capability {capability}, "
                f"only for {', '.join(f'{major}.x' for major in supported)}; use other GPUs, or "
                f"an image of your own in `images.{image.name}`"
            )
    return None
