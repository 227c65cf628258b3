"""One pass over a data set's sources: each good sample goes into the spool, cleaned."""

from array import array
from contextlib import closing
from functools import partial

import numpy as np

from dalisuite.datasets.console import progress
from dalisuite.datasets.images.cleaning import cleaned
from dalisuite.datasets.images.decoding import Stored
from dalisuite.datasets.masks import name_key
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Sample, Source
from dalisuite.datasets.sources.selection import Selection
from dalisuite.datasets.store.spool import Spool
from dalisuite.formats.records import Form

_SLIVER = 1 / 8


class Reading:
    def __init__(self, sources: dict[str, Source], selection: Selection, spool: Spool) -> None:
        self.sources, self.selection, self.spool = sources, selection, spool
        self.spec = selection.spec
        self.positions: dict[str, np.ndarray] = {}
        """In the spool, by split."""
        self.bad: dict[str, list[tuple[str, BadSample]]] = {split: [] for split in sources}
        self.sizes: set[tuple[int, ...]] = set()
        """Two at most, which is enough to tell whether all images have one size."""
        self.forms: set[tuple[Form, ...]] = set()
        """What earlier packs did to the training images."""
        self.name_keys = array("q")
        self.deep = self.slivers = 0
        """How many images have over 8 bits, and how many of those use little of their range."""
        self.brightest = 0.0
        self.group_column = ""
        """Set where only this column's name suggests the groups."""

    def read(self, form: Form, name: str, threads: int | None) -> None:
        """`name` heads the progress."""
        for split, source in self.sources.items():
            first, total = len(self.spool), partial(self.selection.count, source)
            with closing(self.selection.of(source)) as samples:
                results = cleaned(samples, form, threads)
                for sample, result in progress(results, name, "packed", total):
                    if isinstance(result, BadSample):
                        self.bad[split].append((sample.origin, result))
                    else:
                        self._add(sample, result, split)
            self.positions[split] = np.arange(first, len(self.spool), dtype=np.uint32)

    def _add(self, sample: Sample, stored: Stored, split: str) -> None:
        if isinstance(sample.image, Place):
            self.name_keys.extend((len(self.spool), *name_key(sample.path)))
        group, column = sample.group or ("", "")
        self.group_column = column or self.group_column
        self.spool.add(sample.origin, str(sample.label), stored.image, group)
        if len(self.sizes) < 2:
            self.sizes.add(stored.size)
        if stored.levels:
            self.deep += 1
            self.slivers += 0 < stored.levels.high - stored.levels.low < _SLIVER
            self.brightest = max(self.brightest, stored.levels.high)
        if split == "train":
            self.forms.add(sample.forms)
