"""Images for prediction are those that packing would store."""

import json

import numpy as np
import pytest
from unit.datasets import making
from unit.datasets.making import FORMATS, examples, pack, put, records, said

from dalisuite.datasets.streaming import unlabelled_images
from dalisuite.errors import InputError
from dalisuite.formats.records import Form

RAW = [Form(None, 3, "raw")]


@pytest.mark.parametrize("format", FORMATS)
def test_every_source_gives_the_images_of_its_pack(format):
    source = FORMATS[format]("data", examples(6))
    pack(source, size=[4, 3], channels=1)
    found = unlabelled_images(str(source), [Form((4, 3), 1, "raw")])
    assert sorted(one.image.tobytes() for one in found) == sorted(
        image.tobytes() for image, _ in records()
    )


def test_files_and_loose_folders_keep_their_order_and_name_their_faults(photos):
    put("photos/1/2.png", "")
    found = [*unlabelled_images("photos/0/3.png", RAW), *unlabelled_images("photos/1", RAW)]
    names = ["0/3", "1/1", "1/2", "1/4", "1/7", "1/10"]
    assert [one.source for one in found] == [f"photos/{name}.png" for name in names]
    assert np.array_equal(found[0].image, examples()[3][0])
    assert str(found[2].image) == "is empty"
    with pytest.raises(InputError, match="gone does not exist"):
        list(unlabelled_images("gone", RAW))


@pytest.mark.parametrize(
    "typed, first",
    [
        ("./photos/0/0.png", "./photos/0/0.png"),
        ("./photos/", "./photos/0/0.png"),
        ("photos//0", "photos//0/0.png"),
        ("./ph*/0/*.png", "./photos/0/0.png"),
        ("ph*", "photos/0/0.png"),
        (".", "./photos/0/0.png"),
    ],
)
def test_a_files_path_starts_as_it_was_typed(photos, typed, first):
    assert next(unlabelled_images(typed, RAW)).source == first


def test_a_tables_paths_come_back_as_they_were_written(photos):
    paths = ["./0/0.png", "1\\1.PNG", f"{photos}/2/2.png"]
    put("photos/t.csv", "path\n" + "".join(f"{path}\n" for path in [*paths, "gone.png"]))
    put("photos/t.jsonl", "".join(json.dumps({"file": path}) + "\n" for path in paths))
    put("photos/t.parquet", making.parquet({"image": paths}))
    ids = making.write_ids("ids", examples(3))
    wanted = {"photos/t.csv": [*paths, "t.csv line 5: gone.png"], str(ids): ["0", "1", "2"]}
    for table in (*wanted, "photos/t.jsonl", "photos/t.parquet"):
        assert [one.source for one in unlabelled_images(table, RAW)] == wanted.get(table, paths)


def test_a_pack_of_a_pack_remembers_how_its_images_were_made(photos):
    pack(photos, "first", size=[4, 4], channels=1, bit_depth=12)
    pack("first", "second", size=[3, 3], channels=3)
    forms = pack("second").forms
    assert forms == (Form((4, 4), 1, "raw", 12), Form((3, 3), 3, "raw"), Form(None, 3, "raw"))
    stored = sorted(image.tobytes() for image, _ in records())
    for source in ("photos", "first", "second", "out"):
        assert sorted(one.image.tobytes() for one in unlabelled_images(source, forms)) == stored


def test_packs_of_different_sizes_are_a_fault(photos):
    for side in (3, 4):
        pack(photos, f"packs/{side}", size=[side, side])
    manifest = pack("packs/*", accept=["mixed-packs"])
    assert len(manifest.forms) == 1 and "joins packs of different `size`" in said(manifest)[0]


def test_raw_colour_has_the_order_of_the_training_data_or_needs_a_key():
    samples = examples(1)
    source = str(making.write_lmdb("db", samples, np.asarray))
    with pytest.raises(InputError, match="`channel_order`"):
        list(unlabelled_images(source, RAW))
    forms = pack(source, channel_order="bgr").forms
    for each in (source, "out"):
        assert np.array_equal(next(unlabelled_images(each, forms)).image, samples[0][0][..., ::-1])
