"""Say once that the stand-in is at work."""

import functools
import os
import sys
from contextlib import suppress

from daliaudit import evidence

_SAID = "DALIAUDIT_STAND_IN_SAID"


def used() -> None:
    _note(evidence.current_folder())


@functools.cache
def _note(folder: str | None) -> None:
    with suppress(OSError):
        evidence.write(evidence.StandIn(), folder)
    if not os.environ.get(_SAID):
        os.environ[_SAID] = "1"  # nor will its children say it
        print("daliaudit: there is no GPU, so the CPU stands in for it", file=sys.stderr)
