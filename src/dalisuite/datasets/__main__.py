"""The steps that the workflow's data rules call."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from dalisuite.datasets.download import download
from dalisuite.datasets.fingerprint import fingerprint
from dalisuite.datasets.holdout import hold_out
from dalisuite.datasets.packing import pack, summary
from dalisuite.datasets.spec import Spec
from dalisuite.errors import reported


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m dalisuite.datasets", description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)

    step = steps.add_parser("download", help="fetch the IDX files of a built-in data set")
    step.add_argument("name")
    step.add_argument("--folder", type=Path, help="a local folder to try first")

    step = steps.add_parser("pack", help="write OUT/train and OUT/test")
    step.add_argument("--spec", type=json.loads, required=True, help="the data set, as JSON")
    step.add_argument("--downloads", type=Path, help="the files of a built-in data set")
    step.add_argument("--threads", type=int)

    step = steps.add_parser("hold-out", help="cut a packed split into OUT/train and OUT/validation")
    step.add_argument("packed", type=Path)
    step.add_argument("--share", type=float, required=True)
    step.add_argument("--seed", type=int, default=0)

    for step in steps.choices.values():
        step.add_argument("--out", type=Path, required=True)
    given = parser.parse_args(arguments)

    with reported():
        if given.step == "download":
            download(given.name, given.out, given.folder)
        elif given.step == "hold-out":
            hold_out(given.packed, given.share, given.out, given.seed)
        else:
            manifests = pack(
                Spec.from_dict(given.spec),
                given.out,
                split=True,
                threads=given.threads,
                downloads=given.downloads,
                fingerprint=fingerprint(given.spec),
            )
            print(summary(manifests))


if __name__ == "__main__":
    main()
