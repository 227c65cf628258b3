"""Choose among a source's samples: by column, by class and by position."""

import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager

from dalisuite.common.text import suggestion
from dalisuite.datasets.names import natural_order
from dalisuite.datasets.samples import BadSample, Sample, Source
from dalisuite.datasets.sources.labels import class_name
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError


def comparable(value: object) -> str:
    """A cell or a config value in a form where `1`, `1.0` and `"1"` are equal, as is `TRUE`."""
    name = class_name(value)
    if isinstance(name, BadSample):
        return "" if value is None else str(value).strip()
    return name.lower() if name.lower() in ("true", "false") else name


def wanted_classes(spec: DatasetSpec, declared: list[str] | None) -> set[str] | None:
    """The names that `classes` keeps. A number may stand for a declared name."""
    if spec.classes is None:
        return None
    names = {comparable(name) for name in spec.classes}
    if declared:
        numbered = {str(number): comparable(name) for number, name in enumerate(declared)}
        known = set(numbered.values())
        names = {name if name in known else numbered.get(name, name) for name in names}
    return names


@contextmanager
def selected(
    source: Source, spec: DatasetSpec, wanted: set[str] | None
) -> Iterator[Iterator[Sample]]:
    stop = None if spec.truncate_at is None else spec.skip_first + spec.truncate_at
    with closing(source.samples()) as samples:
        kept = samples if wanted is None else _of_classes(samples, wanted)
        yield itertools.islice(kept, spec.skip_first, stop)


def _of_classes(samples: Iterator[Sample], wanted: set[str]) -> Iterator[Sample]:
    for sample in samples:
        if isinstance(sample.label, BadSample) or comparable(sample.label) in wanted:
            yield sample


def check_classes(source: Source, wanted: set[str]) -> None:
    """Refuse a name that the source does not have, since it is likely a typing error."""
    seen = set()
    with closing(source.samples()) as samples:
        for sample in samples:
            if isinstance(sample.label, str):
                seen.add(comparable(sample.label))
                if wanted <= seen:
                    return
    if seen:
        missing = natural_order(wanted - seen)
        hint = suggestion(missing[0], natural_order(seen))
        raise InputError(f"{source.name} has no class {missing[0]!r}; {hint}")
