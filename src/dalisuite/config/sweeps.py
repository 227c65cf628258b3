"""Turn an experiment with `sweep` into one experiment for each combination of its values."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dalisuite.common.files import value_sha256
from dalisuite.config.files import Keys, merged
from dalisuite.config.keys import Training
from dalisuite.errors import InputError
from dalisuite.formats.experiments import PROGRAM_KEYS, Combination
from dalisuite.formats.plans import swept_words

_MOST = 1000
_LONGEST_NAME = 100
_FIXED = ("sweep", "seeds", "validation", "folds", "metric", "min_accuracy", *PROGRAM_KEYS)


def combinations(name: str, given: Keys) -> Iterator[tuple[str, Keys]]:
    """The name and the checked keys of each. A dot in a swept key reaches into a map."""
    where = f"config.experiments.{name}"
    fixed = {key: value for key, value in given.items() if key != "sweep"}
    if "sweep" not in given:
        yield name, Training.parse(fixed, where).given()
        return
    axes = _axes(f"{where}.sweep", given["sweep"])
    for chosen in itertools.product(*axes.values()):
        keys = Training.parse(merged([fixed, *map(_nested, axes, chosen)]), where).given()
        values = {key: _at(keys, key) for key in axes}
        yield _named(name, values), keys | {"sweep": Combination(name, values)}


def _axes(where: str, axes: Any) -> dict[str, list[Any]]:
    if not isinstance(axes, dict) or not axes or [] in axes.values():
        raise InputError(f"{where}: give keys and their values, as in `epochs: [2, 5]`")
    axes = {key: values if isinstance(values, list) else [values] for key, values in axes.items()}
    for key in filter(axes.__contains__, _FIXED):
        raise InputError(f"{where}: `{key}` must be the same in all combinations")
    if (count := math.prod(map(len, axes.values()))) > _MOST:
        raise InputError(f"{where}: it has {count:,} combinations, and {_MOST:,} are allowed")
    return axes


def _nested(key: str, value: Any) -> Any:
    return functools.reduce(lambda inner, part: {part: inner}, key.split(".")[::-1], value)


def _at(experiment: Any, key: str) -> Any:
    return functools.reduce(lambda inner, part: inner.get(part), key.split("."), experiment)


def _named(name: str, values: Mapping[str, Any]) -> str:
    """For its own values alone, so that a longer sweep keeps the runs of a shorter one."""
    plain = ".".join([name, *(f"{key}-{text}" for key, text in swept_words(values))])
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", plain)
    if safe == plain and len(safe) <= _LONGEST_NAME:
        return safe
    return f"{safe[: _LONGEST_NAME - 9]}.{value_sha256(plain)[:8]}"
