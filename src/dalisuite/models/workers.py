"""Run a step of `in_image/inference/` in its image, and turn its failure into one message."""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.config.files import read_config
from dalisuite.config.planner import planner_here
from dalisuite.config.resolving import resolve
from dalisuite.environments.code import shared_code
from dalisuite.environments.images import Image
from dalisuite.environments.inside import command_in
from dalisuite.errors import InputError


@dataclass(frozen=True)
class Workers:
    images: dict[str, Image]
    scratch: Path
    """Also the steps' home, where libraries leave their caches."""

    def answers(
        self, framework: str, step: str, folder: Path, questions: Iterable[Sequence[object]]
    ) -> Iterator[Any]:
        """Call a step with `folder` and each question. The next one is made while it works."""
        image, folder, log = self.images[framework], folder.resolve(), self.scratch / "log"
        program = ["python3", "-s" if image.source else "-I", "-B", str(shared_code())]
        program += ["-m", "dalisuite.in_image.inference", step, str(self.scratch)]
        command, pipe = command_in(image, program, [self.scratch, folder]), subprocess.PIPE
        with open(log, "wb") as errors:
            process: Any = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=errors, text=True
            )
        try:
            for count, question in enumerate(questions):
                if count:
                    yield json.loads(process.stdout.readline())
                print(json.dumps([folder, *question], default=str), file=process.stdin, flush=True)
            yield json.loads(process.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError):  # it has ended early, and its log says why
            pass
        except BaseException:
            process.terminate()
            raise
        finally:
            with suppress(BrokenPipeError):
                process.communicate()
        if process.wait():
            raise _failure(step, process.returncode, log.read_text(errors="replace"))

    def run(self, framework: str, step: str, folder: Path, *arguments: object) -> Any:
        (answer,) = self.answers(framework, step, folder, [arguments])
        return answer


@contextmanager
def workers_for(configfile: Path | None) -> Iterator[Workers]:
    config = resolve(read_config(configfile) if configfile else {})
    images = planner_here(config).images
    with tempfile.TemporaryDirectory(prefix="dalisuite-") as scratch:
        yield Workers(images, Path(scratch).resolve())


def _failure(step: str, code: int, log: str) -> InputError:
    _, found, message = f"\n{log}".rpartition("\ndalisuite: ")
    if found and code == 2:
        return InputError(message.strip())
    end = "\n".join(log.strip().splitlines()[-15:])
    return InputError(f"the step `{step}` ended in its image with code {code}:\n{end}")
