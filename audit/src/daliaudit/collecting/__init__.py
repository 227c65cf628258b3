"""Record what a process's pipelines are, and what they deliver. It only reads what DALI made."""

import functools
from typing import Any

from daliaudit import evidence, operators
from daliaudit.findings import AUDIT, Site, unchecked
from daliaudit.hooks import after_import, around

DIGESTS = "DALIAUDIT_DIGESTS"
"""With this variable, batches are digested too, so that two runs can be compared."""


@functools.cache
def install() -> None:
    operators.install()
    after_import("nvidia.dali", _watch_pipelines)
    after_import("nvidia.dali.plugin.base_iterator", _watch_iterators)
    after_import("nvidia.dali.experimental.dynamic", _note_dynamic_mode)


# These modules import NumPy, so they wait until DALI has.
def _watch_pipelines(dali: Any) -> None:
    from daliaudit.collecting import pipelines

    pipelines.install(dali)


def _watch_iterators(plugin: Any) -> None:
    from daliaudit.collecting import iterators

    around(plugin._DaliBaseIterator, "__init__")(iterators.init)


def _note_dynamic_mode(_: Any) -> None:
    evidence.write(unchecked(AUDIT, Site(), "DALI's dynamic mode has no pipeline to watch"))
