import os
from pathlib import Path

import pytest
from PIL import Image
from unit.datasets import making
from unit.datasets.making import command, encoded, examples, pack, put

from dalisuite.errors import InputError
from dalisuite.formats.records import encode_record


def test_counts_shapes_and_the_contact_sheet():
    for name, count in (("[red]", 2), ("blue\x1b", 1)):
        for index in range(count):
            colour = "red" if count == 2 else "blue"
            put(f"photos/{name}/{index}.png", encoded(Image.new("RGB", (4, 4 + index), colour)))
    pack("photos")
    lines = [line.split() for line in command("inspect", "out", "--sheet=s.png").split("\n")]
    for line in (["0", "2", "[red]"], ["1", "1", "blue\\x1b"], ["2", "4x4x3", "raw"]):
        assert line in lines
    sheet = Image.open("s.png")
    assert [sheet.getpixel((50, y)) for y in (70, 190)] == [(255, 0, 0), (0, 0, 255)]


def test_an_lmdb_of_another_program():
    assert "12 samples, 3 classes" in command("inspect", making.write_lmdb("db", examples()))
    assert os.listdir("db") == ["data.mdb"]


def test_each_damaged_record_is_listed():
    image = encoded(examples()[0][0])
    good = encode_record(image, 0)
    damaged = [encode_record(image[:60], 0), encode_record(image, -1), b"\xff", good + good]
    causes = "record 1 .*cut off.*record 2 .*negative.*record 3 .*not a Caffe2.*record 4 .*third"
    with pytest.raises(InputError, match=f"(?s){causes}"):
        command("inspect", making.write_records("db", [good, *damaged]))


def test_a_changed_pixel_and_a_cut_file_are_found(photos):
    pack(photos)
    data = Path("out/data.mdb")
    pixels = examples()[0][0].tobytes()
    put(data, data.read_bytes().replace(pixels, pixels[::-1]))
    with pytest.raises(InputError, match="differs from the SHA-256"):
        command("inspect", "out")
    os.truncate(data, 9000)
    with pytest.raises(InputError, match="cut off"):
        command("inspect", "out")


def test_a_folder_of_splits_points_to_one(photos):
    pack(photos, split=True)
    with pytest.raises(InputError, match="such as out/train"):
        command("inspect", "out")
