"""What only the values show, from a pipeline's first batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from daliaudit import operators
from daliaudit.collecting import images, samples
from daliaudit.evidence import Image
from daliaudit.findings import Finding, warning
from daliaudit.operators import Node

_FEW_VALUES = 32


def measured(image: Image, batch: Any) -> Image:
    """Undo the normalising, to learn the range of what it was given."""
    if not any(image.offset) or not (values := samples.some_values(samples.on_host(batch))).size:
        return image
    values, gain, offset = values.astype(float), np.array(image.gain), np.array(image.offset)
    peak = np.min((values.max() - offset) / gain)  # exact for the channel that has the peak
    mean = np.mean((values.mean() - offset) / gain)
    return replace(image, input_mean=float(mean), input_peak=float(peak))


def blended(pipe: Any, node: Node, batch: Any, fed_levels: dict[str, int]) -> Iterator[Finding]:
    """`fed_levels` has the number of values that each input of an `external_source` was fed."""
    way = operators.upstream([node])
    blending = [
        operator for operator in pipe._ops if operator in way and images.interpolates(operator)
    ]
    if not blending or not _has_flat_areas(arrays := samples.on_host(batch)):
        return
    operator, given = blending[0], blending[0].inputs[0]
    names = {operators.schema_name(each) for each in operators.upstream([given, *operator.outputs])}
    if "ExternalSource" in names:
        before, after = fed_levels.get(given.name), samples.levels(arrays)
    elif not any("Function" in name for name in names):  # the user's code must not run twice
        before, after = _levels_around(pipe, given, operator.outputs[0])
    else:
        return
    if before and before <= _FEW_VALUES and after >= 2 * before + 4:
        name = operators.shown_name(operator)
        message = f"`{name}` turns an integer image of {before} values into one of {after:,}"
        yield warning("mask-blended", operators.site(operator), message)


def _has_flat_areas(arrays: list[Any]) -> bool:
    """As a mask has, and most photos do not."""
    counts = np.sort(np.unique(samples.some_values(arrays), return_counts=True)[1])
    return len(counts) > 4 and bool(counts[-8:].sum() > 0.2 * counts.sum())


def _levels_around(pipe: Any, before: Node, after: Node) -> tuple[int | None, int]:
    """A second pipeline takes the same nodes as its outputs, and leaves the first as it is."""
    from nvidia.dali import Pipeline

    probe = Pipeline(min(8, pipe.max_batch_size), 1, pipe.device_id, 0, prefetch_queue_depth=1)
    probe._daliaudit_watch, probe._daliaudit_is_replay = None, True  # neither watched nor timed
    probe.set_outputs(before, after)
    given, made = map(samples.on_host, probe.run())
    return samples.levels(given) if given[0].dtype.kind in "iu" else None, samples.levels(made)
