"""Choose among a source's samples, and apply the keys that hold for every format."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from dalisuite.common.text import suggestion
from dalisuite.datasets.names import natural_order
from dalisuite.datasets.samples import BadSample, Group, Sample, Samples, Source
from dalisuite.datasets.sources.labels import chosen_names, comparable
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, fault


class Selection:
    def __init__(self, spec: DatasetSpec, train: Source) -> None:
        self.spec = spec
        self._classes = chosen_names(spec.classes or [], train.classes)
        self._stop = spec.truncate_at and spec.skip_first + spec.truncate_at
        self.lost: dict[str, Finding] = {}
        """By source, that `skip_first` and `truncate_at` leave nothing of a class."""
        if self._classes:
            self._check_classes(train)

    def keeps(self, label: str | BadSample) -> bool:
        return (
            not self._classes or isinstance(label, BadSample) or comparable(label) in self._classes
        )

    def of(self, source: Source) -> Samples:
        with closing(source.samples()) as samples:
            chosen: Iterator[Sample] = (sample for sample in samples if self.keeps(sample.label))
            if self._stop or self.spec.skip_first:
                chosen = self._window(source, _in_turns(chosen) if source.is_folders else chosen)
            if self.spec.channel_order == "bgr":
                chosen = map(from_bgr, chosen)
            if self.spec.group_column or self.spec.group_pattern:
                chosen = map(self._grouped, chosen)
            yield from chosen

    def count(self, source: Source) -> int:
        return len(range(source.count())[self.spec.skip_first : self._stop])

    def _window(self, source: Source, samples: Iterator[Sample]) -> Iterator[Sample]:
        skipped = {sample.label for sample in itertools.islice(samples, self.spec.skip_first)}
        labels = []
        for sample in itertools.islice(samples, self.spec.truncate_at):
            labels.append(sample.label)
            yield sample
        kept, runs = set(labels), sum(1 for _ in itertools.groupby(labels))
        # A shuffled source is not read to its end: what it lacks by then is chance.
        is_sorted = runs <= max(len(kept), len(labels) / 4)
        later = (sample.label for sample in samples) if is_sorted else ()
        for label in itertools.chain(sorted(skipped, key=str), later):
            if isinstance(label, str) and label not in kept:
                self.lost[source.name] = fault(
                    "lost-classes", "window", source=source.name, name=label
                )
                return

    def _grouped(self, sample: Sample) -> Sample:
        """A sample without the group that the keys ask for is bad."""
        if isinstance(sample.label, BadSample):
            return sample
        if self.spec.group_pattern:
            if (found := re.search(self.spec.group_pattern, sample.path)) and found[1]:
                return sample._replace(group=Group(found[1]))
            problem = BadSample("has a path in which `group_pattern` finds no group")
        elif not sample.group:
            raise InputError(
                f"{sample.origin} has no columns for `group_key`; take the group from its path "
                "with `group_pattern`"
            )
        elif sample.group.name:
            return sample._replace(group=Group(sample.group.name))
        else:
            problem = BadSample("has no group in the column {!r}", self.spec.group_key)
        return sample._replace(label=problem)

    def _check_classes(self, source: Source) -> None:
        """Refuse a name that the source does not have, since it is likely a typing error."""
        seen = set()
        for sample in source.samples():
            if isinstance(sample.label, str):
                seen.add(comparable(sample.label))
                if self._classes <= seen:
                    return
        if seen:
            missing = natural_order(self._classes - seen)[0]
            hint = suggestion(missing, natural_order(seen))
            raise InputError(f"{source.name} has no class {missing!r}; {hint}")


def _in_turns(samples: Iterator[Sample]) -> Iterator[Sample]:
    """Each class spread evenly over the order, so that any stretch has the mix of the whole."""
    classes = defaultdict(list)
    for sample in samples:
        classes[sample.label].append(sample)
    placed = [(n / len(own), one) for own in classes.values() for n, one in enumerate(own)]
    return (sample for _, sample in sorted(placed, key=lambda pair: pair[0]))


def from_bgr(sample: Sample) -> Sample:
    """Only raw pixels can have that order."""
    if isinstance(pixels := sample.image, np.ndarray) and pixels.shape[2] >= 3:
        return sample._replace(image=pixels[..., [2, 1, 0, 3][: pixels.shape[2]]])
    return sample
