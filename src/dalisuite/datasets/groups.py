"""Groups of images that must stay in one split, such as those of one patient."""

import itertools
import re
from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.samples import BadSample, Group, NoLabel, Sample
from dalisuite.datasets.sources.labels import class_name
from dalisuite.datasets.sources.selection import comparable
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_SPLITS = ("training", "test", "validation")


class Groups:
    """The group of each sample in the spool: a declared one, or else a column's suggestion."""

    def __init__(self, spec: DatasetSpec) -> None:
        self._spec, self._suggested_by = spec, ""
        self._numbers: dict[str, int] = {}
        self._of_samples = array("i")

    def add(self, sample: Sample) -> BadSample | None:
        """Note the group, unless the sample lacks one that the settings ask for."""
        group, spec = sample.group, self._spec
        if spec.group_pattern:
            found = re.search(spec.group_pattern, sample.origin.rpartition(": ")[2])
            if not (found and found[1]):
                return BadSample("has a path in which `group_pattern` finds no group")
            name = found[1]
        elif group is None and spec.group_key:
            raise InputError(
                f"{sample.origin} has no columns for `group_key`; take the group from its path "
                "with `group_pattern`"
            )
        else:
            name = _name(group)
            if spec.group_key and not name:
                return BadSample("has no group in the column {!r}", spec.group_key)
            self._suggested_by = group.column if group else self._suggested_by
        self._of_samples.append(self._numbers.setdefault(name, len(self._numbers)) if name else -1)
        return None

    @property
    def declared(self) -> np.ndarray | None:
        """A number for each sample."""
        numbers = np.asarray(self._of_samples)
        return None if self._suggested_by or (numbers < 0).any() else numbers

    def doubts(self, parts: Sequence[np.ndarray], labels: np.ndarray) -> Iterator[str]:
        """Of groups that span two splits. `parts` has the positions of each."""
        numbers, names = np.asarray(self._of_samples), list(self._numbers)
        if self._suggested_by and len(names) <= labels.max() + 1:
            return  # that column names classes, or kinds of them
        for (first, one), (second, other) in itertools.combinations(
            zip(_SPLITS, parts, strict=False), 2
        ):
            shared = [names[n] for n in np.intersect1d(numbers[one], numbers[other]) if n >= 0]
            if not shared:
                continue
            both = f"are in both the {first} and the {second} split, such as {some(shared, 3)}"
            if column := self._suggested_by:
                yield (
                    f"{len(shared):,} values of the column {column!r} {both}. If images that share "
                    f"one are alike, the score is too high; set `group_key: {column}`"
                )
            else:
                yield (
                    f"{len(shared):,} groups {both}, which flatters the score; mend the source's "
                    "split, or have a new one cut with `test_share`"
                )


def _name(group: Group | None) -> str:
    if group is None or isinstance(class_name(group.value), NoLabel):
        return ""
    return comparable(group.value)
