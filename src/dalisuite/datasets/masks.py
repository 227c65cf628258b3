"""Find the segmentation masks among a source's images: by their names, and then their pixels."""

import re
from array import array
from collections.abc import Iterator

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.images.decoding import decode
from dalisuite.datasets.store.spool import Spool
from dalisuite.formats.records import decode_record

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z]+")
_OF_MASKS = frozenset(
    "mask masks seg segs segmentation segmentations gt ground truth groundtruth trimap trimaps "
    "label labels annotation annotations anno".split()
)
_OF_IMAGES = frozenset("image images img imgs photo photos".split())
_LOOKED_AT, _COLOURS = 5, 8


class Paths:
    """For each file: its position, its path less words such as `mask`, and how many those were."""

    def __init__(self) -> None:
        self._numbers = array("q")

    def add(self, position: int, path: str) -> None:
        words = [word.lower() for word in _WORD.findall(path.rpartition(".")[0] or path)]
        rest = [word for word in words if word not in _OF_MASKS]
        key = hash(tuple(word for word in rest if word not in _OF_IMAGES))
        self._numbers.extend((position, key, len(words) - len(rest)))

    def named_like_masks(self) -> np.ndarray:
        """The positions of the files that are named like another, but for such a word."""
        positions, keys, counts = np.array(self._numbers).reshape(-1, 3).T
        _, groups = np.unique(keys, return_inverse=True)
        fewest = np.full(len(keys), counts.max(initial=0))
        np.minimum.at(fewest, groups, counts)
        return positions[counts > fewest[groups]]


def of_masks(paths: Paths, spool: Spool, labels: np.ndarray) -> Iterator[str]:
    """Names alone would take the class `ski mask` for the masks of `ski`."""
    named = paths.named_like_masks()
    chosen = named[:: len(named) // _LOOKED_AT + 1]
    if 2 * sum(_is_flat(record) for _, record in spool.read(chosen, labels)) > len(chosen):
        yield (
            f"{len(named):,} of {len(spool):,} samples look like the masks of others, such as "
            f"{some(spool.origins(chosen), 2)}; move them away, or name a list of the images"
        )


def _is_flat(record: bytes) -> bool:
    """Whether a few colours cover most of the image."""
    image = decode(decode_record(record)[0]).image
    counts = sorted(image.convert("L").histogram())
    return 2 * sum(counts[-_COLOURS:]) > sum(counts)
