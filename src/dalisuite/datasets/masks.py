"""Find the segmentation masks among a source's images: by their names, and then their pixels."""

import re
from collections.abc import Sequence

import numpy as np

from dalisuite.datasets.store.spool import Spool
from dalisuite.formats.records import as_picture, decode_record

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z]+")
_OF_MASKS = frozenset(
    "mask masks seg segs segmentation segmentations gt ground truth groundtruth trimap trimaps "
    "label labels annotation annotations anno".split()
)
_OF_IMAGES = frozenset("image images img imgs photo photos".split())
_LOOKED_AT, _COLOURS = 5, 8


def name_key(path: str) -> tuple[int, int]:
    """A hash of a path less its words such as `mask`, and how much it is like a mask's.

    With no such word, `7.png` may still be the mask of `7.jpg`.
    """
    words = [word.lower() for word in _WORD.findall(path.rpartition(".")[0] or path)]
    rest = [word for word in words if word not in _OF_MASKS]
    key = hash(tuple(word for word in rest if word not in _OF_IMAGES))
    return key, 2 * (len(words) - len(rest)) + path.lower().endswith(".png")


def find_masks(name_keys: Sequence[int], spool: Spool) -> np.ndarray:
    """Their positions. `name_keys` has each file's position, followed by its `name_key`."""
    positions, keys, counts = np.reshape(name_keys, (-1, 3)).T
    _, groups = np.unique(keys, return_inverse=True)
    fewest = np.full(len(keys), counts.max(initial=0))
    np.minimum.at(fewest, groups, counts)
    named = positions[counts > fewest[groups]]
    # Names alone would take the class `ski mask` for the masks of `ski`.
    chosen = named[:: len(named) // _LOOKED_AT + 1]
    flat = sum(_is_flat(record) for _, record in spool.read(chosen))
    return named if 2 * flat > len(chosen) else named[:0]


def _is_flat(record: bytes) -> bool:
    """Whether a few colours cover most of the image."""
    image = as_picture(decode_record(record)[0])
    counts = sorted(image.convert("L").histogram())
    return 2 * sum(counts[-_COLOURS:]) > sum(counts)
