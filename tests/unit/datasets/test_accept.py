"""A fault refuses the command `pack`, unless its kind is accepted."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from unit.datasets import making
from unit.datasets.making import command, encoded, examples, pack, put

from dalisuite.datasets.__main__ import main
from dalisuite.datasets.fingerprint import fingerprint
from dalisuite.errors import InputError
from dalisuite.formats.findings import Level
from dalisuite.formats.kinds import packs
from dalisuite.formats.records import read_manifest


def table(labels, more="", cells=lambda n: ""):
    samples = [(one, label) for (one, _), label in zip(examples(len(labels)), labels, strict=True)]

    def row(n, label):
        return f"{n}.png,{label}{cells(n)}"

    return [making.write_loose("data", samples, "t.csv", f"path,label{more}\n", row)]


def broken_link():
    (making.write_folders("data", examples()) / "3").symlink_to("gone")
    return ["data"]


def masks():
    for n, (pixels, label) in enumerate(examples(shape=(16, 16, 1))):
        put(f"data/{label}/{n}.png", encoded(pixels))
        put(f"data/{label}/{n}_mask.png", encoded((pixels > 99).astype(np.uint8)))
    return ["data"]


def copied_folder():
    shutil.copytree(making.write_folders("data", examples()) / "0", "data/copy")
    return ["data"]


def twelve_bits():
    for n, (pixels, label) in enumerate(examples(shape=(8, 8, 1))):
        put(f"data/{label}/{n}.png", encoded(pixels.astype(np.uint16) << 4))
    return ["data"]


def packs_of_two_sizes():
    for side in (3, 4):
        pack(making.write_folders("data", examples()), f"packs/{side}", size=[side, side])
    return ["packs/*"]


FAULTY = {
    "left-out": broken_link,
    "lost-classes": lambda: [*table("aaabbbccc"), "--truncate-at=5"],
    "merged-splits": lambda: table("abababab", ",split", lambda n: f",{n // 4}"),
    "single-class": lambda: [*table("aaaa"), "--test-share=0.5"],
    "similar-classes": lambda: table(["cat", "Cat"] * 2),
    "multi-label": lambda: table(["cat", "dog", "cat|dog"] * 2),
    "not-classes": lambda: table(range(9)),
    "masks": masks,
    "conflicting-labels": copied_folder,
    "bit-depth": twelve_bits,
    "mixed-packs": packs_of_two_sizes,
    "group-leak": lambda: table(
        "ab" * 6, ",patient,split", lambda n: f",p{n // 3},{'test' if n > 9 else 'train'}"
    ),
}


@pytest.mark.parametrize("kind", [row.name for row in packs.ROWS if row.can_accept])
def test_a_fault_refuses_until_it_is_accepted_and_is_then_a_warning(kind, capsys):
    source, *flags = FAULTY[kind]()
    with pytest.raises(InputError, match=rf"^{kind}: .*\(--accept {kind}\)$"):
        command("pack", source, "out", *flags)
    assert not Path("out").exists()
    command("pack", source, "out", *flags, "--accept", kind)
    assert f"warning: {kind}: " in capsys.readouterr().err
    manifest = read_manifest(Path("out/train" if Path("out/train").exists() else "out"))
    assert [(each.kind, each.level) for each in manifest.findings] == [(kind, Level.FAULT)]


def test_the_workflow_stores_the_fault_and_accepting_it_packs_nothing_again():
    keys = {"train": twelve_bits()[0]}
    main(making.pack_step(keys))
    manifest = read_manifest(Path("out/train"))
    assert [each.level for each in manifest.findings] == [Level.FAULT]
    assert manifest.origin["fingerprint"] == fingerprint(keys | {"accept": "bit-depth"})


@pytest.mark.parametrize(
    "kind, message",
    [("mask", "did you mean 'masks'"), ("channel-order", "cannot be accepted.*`channel_order`")],
)
def test_a_kind_that_is_unknown_or_has_a_key_is_not_accepted(photos, kind, message):
    with pytest.raises(InputError, match=message):
        pack(photos, accept=[kind])
