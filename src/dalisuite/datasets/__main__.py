"""The steps that the workflow's data rules call."""

import argparse
import json
from pathlib import Path
from typing import Any

from dalisuite.common.text import suggestion
from dalisuite.datasets.builtin import BUILTINS
from dalisuite.errors import InputError, reported


def _configured(file: Path, name: str | None) -> dict[str, Any]:
    datasets = json.loads(file.read_bytes())["config"]["datasets"]
    if name not in datasets:
        raise InputError(f"{file} has no data set {name!r}; {suggestion(str(name), datasets)}")
    return datasets[name]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m dalisuite.datasets", description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)

    step = steps.add_parser("download", help="fetch the IDX files of a built-in data set")
    step.add_argument("name", choices=BUILTINS)
    step.add_argument("--folder", type=Path, help="a local folder to try first")

    step = steps.add_parser(
        "pack", help="write OUT/train, OUT/test and any declared OUT/validation"
    )
    named = step.add_mutually_exclusive_group(required=True)
    named.add_argument("--spec", type=json.loads, help="the data set, as JSON")
    named.add_argument("--config", type=Path, help="a JSON file with the resolved `config`")
    step.add_argument("--dataset", help="the name of the data set in --config")
    step.add_argument("--downloads", type=Path, help="the files of a built-in data set")
    step.add_argument("--threads", type=int)

    step = steps.add_parser("hold-out", help="cut a packed split into OUT/train and OUT/validation")
    step.add_argument("packed", type=Path)
    step.add_argument("--share", required=True, help="such as 0.1, or the fold 2of5")
    step.add_argument("--seed", type=int, default=0)

    for step in steps.choices.values():
        step.add_argument("--out", type=Path, required=True)
    given = parser.parse_args(arguments)

    with reported():
        if given.step == "download":
            from dalisuite.datasets.builtin.download import download

            download(given.name, given.out, given.folder)
        elif given.step == "hold-out":
            from dalisuite.datasets.store.holdout import Fold, hold_out

            text = given.share
            share = Fold(*map(int, text.split("of"))) if "of" in text else float(text)
            hold_out(given.packed, share, given.out, given.seed)
        else:
            from dalisuite.datasets.fingerprint import fingerprint
            from dalisuite.datasets.packing import pack, summary
            from dalisuite.datasets.spec import DatasetSpec

            spec = _configured(given.config, given.dataset) if given.config else given.spec
            manifests = pack(
                DatasetSpec.parse(spec),
                given.out,
                split=True,
                name=given.dataset,
                threads=given.threads,
                downloads=given.downloads,
                fingerprint=fingerprint(spec),
            )
            print(summary(manifests))


if __name__ == "__main__":
    main()
