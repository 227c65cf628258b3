"""The steps that the workflow's data rules call."""

import json
import sys
from pathlib import Path

from dalisuite.errors import reported


def main(arguments: list[str]) -> None:
    match arguments:
        case ["download", out, name, *folder]:
            from dalisuite.datasets.builtin.download import download

            download(name, Path(out), *map(Path, folder))
        case ["pack", config, name, threads, out, *downloads]:
            from dalisuite.datasets.packing import pack, summary
            from dalisuite.datasets.spec import DatasetSpec

            keys = json.loads(Path(config).read_bytes())["config"]["datasets"][name]
            spec = DatasetSpec.parse(keys | {"folder": downloads[0] if downloads else None})
            print(summary(pack(spec, Path(out), split=True, dataset=name, threads=int(threads))))
        case ["hold-out", packed, share, out]:
            from dalisuite.datasets.store.holdout import hold_out
            from dalisuite.datasets.store.splitting import Fold

            held = Fold(*map(int, share.split("of"))) if "of" in share else float(share)
            hold_out(Path(packed), held, Path(out))
        case _:
            sys.exit(f"no step takes the arguments {arguments}")


if __name__ == "__main__":
    with reported():
        main(sys.argv[1:])
