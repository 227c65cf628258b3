"""`STEP SCRATCH FOLDER ARGS`. The standard output holds a step's answers, and nothing else."""

import json
import os
import sys
from pathlib import Path
from typing import TextIO

from dalisuite.errors import reported


def main(step: str, scratch: Path, folder: Path, arguments: list[str], answers: TextIO) -> None:
    if step == "predict":
        from dalisuite.inference.inside.guessing import guesser

        guess = guesser(folder, top=int(arguments[0]))
        for line in sys.stdin:
            print(json.dumps(guess(scratch / line.strip())), file=answers, flush=True)
        return
    os.environ["JAX_PLATFORMS"] = "cpu"  # a GPU rounds more than the comparison allows
    paths = list(map(Path, arguments))
    if step == "convert":
        from dalisuite.inference.inside.checkpoints import convert

        convert(folder, *paths)
    elif step == "trace":
        from dalisuite.inference.inside.reference import save_reference

        save_reference(folder, *paths)
    else:
        from dalisuite.inference.inside.to_onnx import export

        print(export(folder, *paths), file=answers)


if __name__ == "__main__":
    step, scratch, folder, *arguments = sys.argv[1:]
    os.environ.update(HOME=scratch, XDG_CACHE_HOME=scratch, ORT_DISABLE_TELEMETRY="1")
    with open(os.dup(1), "w") as answers, reported():
        os.dup2(2, 1)  # a user's model may print
        main(step, Path(scratch), Path(folder), arguments, answers)
