"""Run a command so that each of its Python processes leaves evidence."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

_LOOK_EVERY_S = 1.0


def launch(
    command: Sequence[str],
    variables: Mapping[str, str],
    meanwhile: Callable[[], None] | None = None,
) -> int:
    """Its exit code, as a shell would give it. `variables` are those of `hooks.variables`."""
    with subprocess.Popen(command, env={**os.environ, **variables}, close_fds=False) as program:
        # The terminal sends Ctrl-C to the program too. What it did until then is still judged.
        interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        terminate = signal.signal(signal.SIGTERM, lambda number, _: program.send_signal(number))
        try:
            while program.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    program.wait(_LOOK_EVERY_S)
                if meanwhile and program.returncode is None:
                    meanwhile()
        finally:
            signal.signal(signal.SIGINT, interrupt)
            signal.signal(signal.SIGTERM, terminate)
    return program.returncode if program.returncode >= 0 else 128 - program.returncode
