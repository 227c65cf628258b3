"""Say whether a program waits for its input, and which operators cost the time.

In the program's processes, `waiting` and `sources` time it as it runs, and `measuring` runs its
graphs again once it has ended. They leave `records`, from which `report` and `advice` conclude.
"""

import functools
from typing import Any

from daliaudit import operators
from daliaudit.hooks import after_import


@functools.cache
def install() -> None:
    operators.install()
    after_import("nvidia.dali", _watch)


def _watch(dali: Any) -> None:
    from daliaudit.profiling import measuring, waiting  # they import NumPy and DALI

    waiting.install()
    measuring.install(dali)
