"""Run a step of `inside/` in its image, and turn its failure into one message."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.plan.config import resolve
from dalisuite.plan.config_files import read_config
from dalisuite.plan.planner import Planner
from dalisuite.runtime.code import shared_code
from dalisuite.runtime.images import Image
from dalisuite.runtime.inside import command_in
from dalisuite.runtime.machine import planned


@dataclass(frozen=True)
class Workers:
    images: dict[str, Image]
    scratch: Path
    """Also the steps' home, where libraries leave their caches."""

    @contextmanager
    def started(
        self, framework: str, step: str, folder: Path, *arguments: object
    ) -> Iterator[subprocess.Popen[str]]:
        """`folder` is the model's or the run's. The block ends when the step has."""
        code, log = shared_code(), self.scratch / "log"
        image, folder = self.images[framework], folder.resolve()
        program: list[object] = ["python3", "-s" if image.source else "-I", "-B", code]
        program += ["-m", "dalisuite.inference.inside", step, self.scratch, folder, *arguments]
        command = command_in(image, list(map(str, program)), [self.scratch, folder])
        pipe = subprocess.PIPE
        with open(log, "wb") as errors:
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True)
        try:
            yield process
        except EOFError:  # the step has ended early, and its log says why
            pass
        except BaseException:
            process.terminate()
            raise
        finally:
            with suppress(BrokenPipeError):
                process.communicate()
        if process.wait():
            raise _failure(step, process.returncode, log.read_text(errors="replace"))

    def run(self, framework: str, step: str, folder: Path, *arguments: object) -> str:
        """What the step answers."""
        with self.started(framework, step, folder, *arguments) as process:
            assert process.stdout
            answer = process.stdout.read()
        return answer.strip()


@contextmanager
def workers_for(configfile: Path | None) -> Iterator[Workers]:
    config = resolve(read_config(configfile) if configfile else {})
    images = Planner(config, *planned(is_main_process=True)).images
    with tempfile.TemporaryDirectory(prefix="dalisuite-") as scratch:
        yield Workers(images, Path(scratch).resolve())


def _failure(step: str, code: int, log: str) -> InputError:
    _, found, message = f"\n{log}".rpartition("\ndalisuite: ")
    if found and code == 2:
        return InputError(message.strip())
    end = "\n".join(log.strip().splitlines()[-15:])
    return InputError(f"the step `{step}` ended in its image with code {code}:\n{end}")
