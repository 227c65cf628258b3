"""`dalisuite pack` and `dalisuite inspect`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dalisuite.cli.parser import argument, command, count, flag
from dalisuite.common.text import printable
from dalisuite.datasets.console import plain_errors
from dalisuite.errors import InputError

# Each flag is a key of a data set, whose value `DatasetSpec` reads and checks.
_KEYS = {
    "--format": "of the source, such as folders or table; default: by its content",
    "--size": "resize every image to HEIGHTxWIDTH, such as 64x64",
    "--shorter-side": "scale larger images down to this, in proportion",
    "--channels": "1 or 3; default: 1 if all images are grey",
    "--encoding": "raw, png or jpeg; default: by the images and their size",
    "--test": "a test source; writes OUT/train and OUT/test",
    "--test-share": "split this share off each class, into OUT/test",
    "--seed": "of the shuffle and the split",
    "--skip-first": "pass over this many samples",
    "--truncate-at": "keep this many samples at most",
    "--image-key": "the column or feature of the images",
    "--label-key": "the column or feature of the labels",
    "--group-key": "a column whose values each stay in one split, such as a patient",
    "--group-pattern": "the same, from the first group of a regular expression for the path",
    "--root": "the folder that a list's paths count from; default: its own",
    "--labels": "the IDX or .npy label file of SOURCE",
    "--test-labels": "the IDX or .npy label file of --test",
    "--text-encoding": "of tables and of names in a zip, such as cp1252",
    "--bit-depth": "the bits that 16-bit images really use, from 8 to 16",
    "--channel-order": "rgb or bgr, for raw pixels",
}
_LISTS = {
    "--where": "keep the rows with COLUMN=VALUE",
    "--storage-option": "KEY=VALUE for S3: endpoint_url, profile or anon",
    "--accept": "pack despite faults of this kind",
}


@command(
    "pack",
    argument(
        "train",
        metavar="SOURCE",
        help="class folders, a table, arrays, IDX, TFRecord, WebDataset, Parquet, a Caffe2 LMDB, "
        "or a zip or tar of one, as a path, a glob in quotes or an s3:// URL",
    ),
    argument("out", type=Path, metavar="OUT", help="a new or empty folder, or an earlier pack"),
    *(argument(name, help=text) for name, text in _KEYS.items()),
    flag("--skip-bad", "leave bad samples out, and list them in the manifest"),
    argument("--class", dest="classes", action="append", help="keep this class; may repeat"),
    *(argument(name, action="append", help=f"{text}; may repeat") for name, text in _LISTS.items()),
    argument("--threads", type=count, help="default: one per core"),
)
def pack(
    out: Path,
    threads: int | None,
    size: str | None,
    where: list[str] | None,
    storage_option: list[str] | None,
    **keys: Any,
) -> None:
    """Check labelled images, and pack them into a Caffe2 LMDB."""
    from dalisuite.datasets import packing
    from dalisuite.datasets.spec import DatasetSpec

    keys |= {"size": _size(size), "where": {}}
    for column, value in _pairs(where, "--where COLUMN=VALUE"):
        keys["where"].setdefault(column, []).append(value)
    keys["storage_options"] = {
        key: {"true": True, "false": False}.get(value.lower(), value)
        for key, value in _pairs(storage_option, "--storage-option KEY=VALUE")
    }
    spec = DatasetSpec.parse(keys)
    _show(packing.summary(packing.pack(spec, out, split=not spec.wants_own_split, threads=threads)))


@command(
    "inspect",
    argument("lmdb", type=Path, help="a folder with a data.mdb, or that file"),
    argument("--sheet", type=Path, metavar="PNG", help="draw some images of each class into it"),
)
def inspect(lmdb: Path, sheet: Path | None) -> None:
    """Show the classes and shapes in a Caffe2 LMDB. Exit 2 if it is damaged."""
    from dalisuite.datasets.images.sheet import draw_sheet
    from dalisuite.datasets.store.inspection import Inspection

    if sheet and sheet.suffix.lower() != ".png":
        raise InputError(f"the contact sheet is a PNG; end {str(sheet)!r} with .png")
    with plain_errors():
        contents = Inspection(lmdb)
    _show(contents.report())
    if sheet:
        rows = sorted(contents.thumbnails.items())
        draw_sheet([(contents.class_name(label), images) for label, images in rows], sheet)
    if contents.damage:
        lines = [f"{lmdb} is damaged; pack it again from its source:", *contents.damage]
        raise InputError("\n  ".join(map(printable, lines)))


def _show(text: str) -> None:
    """Unlike stderr, stdout fails on a letter that its locale lacks."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    print(text)


def _size(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text):
        return [int(match[1]), int(match[2])]
    raise InputError(f"--size takes a height and a width, such as 64x64, and not {text!r}")


def _pairs(given: list[str] | None, usage: str) -> Iterator[list[str]]:
    for pair in given or []:
        if "=" not in pair:
            raise InputError(f"an = is missing; write {usage}")
        yield pair.split("=", 1)
