"""`dalisuite pack` and `dalisuite inspect`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dalisuite.common.text import printable
from dalisuite.datasets.console import plain_errors, show
from dalisuite.errors import InputError


def pack(
    source: Annotated[
        str,
        Argument(
            help="Class folders, a table, arrays, IDX, TFRecord, WebDataset, Parquet, a Caffe2 "
            "LMDB, or a zip or tar of one, as a path, a glob in quotes or an s3:// URL."
        ),
    ],
    out: Annotated[Path, Argument(help="A new folder, an empty one, or an earlier pack.")],
    size: Annotated[str | None, Option(metavar="HxW", help="Resize every image.")] = None,
    shorter_side: Annotated[
        int | None, Option(help="Scale larger images down to this, in proportion.")
    ] = None,
    channels: Annotated[
        int | None, Option(metavar="1|3", help="Default: 1 if all images are grey, else 3.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="raw|png|jpeg", help="Default: by the images and their size.")
    ] = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Leave bad samples out, and list them in the manifest.")
    ] = False,
    test: Annotated[
        str | None, Option(metavar="SOURCE", help="A test source. Writes OUT/train and OUT/test.")
    ] = None,
    test_share: Annotated[
        float | None, Option(help="Split this share off each class. Writes OUT/train and OUT/test.")
    ] = None,
    seed: Annotated[int, Option(help="Of the shuffle and the split.")] = 0,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Keep this class. May repeat.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Keep these rows. May repeat.")
    ] = None,
    skip_first: Annotated[int, Option(help="Pass over this many samples.")] = 0,
    truncate_at: Annotated[int | None, Option(help="Keep this many samples at most.")] = None,
    image_key: Annotated[str | None, Option(help="The column or feature of the images.")] = None,
    label_key: Annotated[str | None, Option(help="The column or feature of the labels.")] = None,
    group_key: Annotated[
        str | None, Option(help="A column whose values each stay in one split, such as a patient.")
    ] = None,
    group_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="The same, from its first group in the path.")
    ] = None,
    root: Annotated[
        str | None, Option(help="The folder that a list's paths count from. Default: its own.")
    ] = None,
    labels: Annotated[str | None, Option(help="The IDX or .npy label file of SOURCE.")] = None,
    test_labels: Annotated[str | None, Option(help="The IDX or .npy label file of --test.")] = None,
    storage_option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="For S3: endpoint_url, profile or anon. May repeat."),
    ] = None,
    text_encoding: Annotated[
        str | None,
        Option(help="Of tables and of names in a zip, such as cp1252. Default: guessed."),
    ] = None,
    bit_depth: Annotated[
        int | None, Option(metavar="8..16", help="The bits that 16-bit images really use.")
    ] = None,
    channel_order: Annotated[
        str | None, Option(metavar="rgb|bgr", help="Of raw pixels in an LMDB or an array.")
    ] = None,
    threads: Annotated[int | None, Option(min=1, help="Default: one per core.")] = None,
) -> None:
    """Check labelled images, and pack them into a Caffe2 LMDB."""
    flags = dict(locals())  # most have the name of a data set's key
    from dalisuite.datasets import packing
    from dalisuite.datasets.spec import DatasetSpec

    keys = {key: flags[key] for key in flags.keys() & DatasetSpec.model_fields}
    keys |= {"train": source, "size": _size(size), "classes": classes or None, "where": {}}
    for column, value in _pairs(where, "--where COLUMN=VALUE"):
        keys["where"].setdefault(column, []).append(value)
    keys["storage_options"] = {
        key: {"true": True, "false": False}.get(value.lower(), value)
        for key, value in _pairs(storage_option, "--storage-option KEY=VALUE")
    }
    spec = DatasetSpec.parse(keys)
    split = test is not None or test_share is not None
    show(packing.summary(packing.pack(spec, out, split=split, threads=threads)))


def inspect(
    lmdb: Annotated[Path, Argument(help="A folder with a data.mdb, or that file.")],
    sheet: Annotated[
        Path | None, Option(metavar="PNG", help="Draw some images of each class into this file.")
    ] = None,
) -> None:
    """Show the classes and shapes in a Caffe2 LMDB. Exit 2 if it is damaged."""
    from dalisuite.datasets.images.sheet import draw_sheet
    from dalisuite.datasets.store.inspection import examine, report

    if sheet and sheet.suffix.lower() != ".png":
        raise InputError(f"the contact sheet is a PNG; end {str(sheet)!r} with .png")
    with plain_errors():
        findings = examine(lmdb)
    show(report(findings))
    if sheet:
        rows = sorted(findings.thumbnails.items())
        draw_sheet([(findings.class_name(label), images) for label, images in rows], sheet)
    if findings.damage:
        lines = [f"{lmdb} is damaged; pack it again from its source:", *findings.damage]
        raise InputError("\n  ".join(map(printable, lines)))


def _size(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text):
        return [int(match[1]), int(match[2])]
    raise InputError(f"--size takes a height and a width, such as 64x64, and not {text!r}")


def _pairs(given: list[str] | None, usage: str) -> list[tuple[str, str]]:
    if not all("=" in pair for pair in given or []):
        raise InputError(f"an = is missing; write {usage}")
    return [pair.partition("=")[::2] for pair in given or []]
