"""Lists and tables as people save them."""

import csv
import gzip
import io
import json
import os
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unit.datasets import making
from unit.datasets.making import contents, encoded, examples, expected, pack, put, said, scratch

from dalisuite.datasets.limits import MAX_TABLE_BYTES
from dalisuite.datasets.origins import read_origins
from dalisuite.errors import InputError

PATHS = ["cats/a.png", "cats/b 2.png", "dogs/café.png"]
IMAGES = [image for image, _ in examples(3)]
LINES = "cats/a.png,cat\ncats/b 2.png,cat\ndogs/café.png,big dog\n"
CSV = "path,label\n" + LINES
LIST = LINES.replace(",", " ")


def rows(template):
    labels = ["cat", "cat", "big dog"]
    return "".join(template.format(*row) + "\n" for row in zip(PATHS, labels, strict=True))


@pytest.fixture(autouse=True)
def images(own_cache_and_folder):
    for path, image in zip(PATHS, IMAGES, strict=True):
        put(f"data/{path}", encoded(image))


def pack_table(content, **options):
    return pack(put("data/train.csv", content), **options)


SAVED_AS = {
    "csv": CSV,
    "no header": LINES,
    "list": LIST,
    "list with a header": "file label\n" + LIST,
    "list with a title": "My pets\n\n" + LIST,
    "list with comments": "# see old.png\n" + LIST.replace(" cat\n", " cat # ok\n") + "#x.png a\n",
    "aligned list": rows("{:20}{}"),
    "quoted list": rows('"{}" "{}"'),
    "list with the label first": rows("'{1}' {0}"),
    "list of three columns": "id path label\n" + rows('7 "{}" "{}"'),
    "label first": "Class;File Name\n" + rows("{1};{0}"),
    "foreign header": "Bild;Tier\n" + rows("{};{}"),
    "Excel's separator line": "sep=;\n" + rows("{};{}"),
    "title and blank rows": "Pets 2024,,\n,,\npath,label,\n\n" + rows("{},{},\n,,"),
    "pandas index": ",path,label\n" + rows("0,{},{}"),
    "R row names": '"path"\t"label"\n' + rows('"1"\t"{}"\t"{}"'),
    "NumPy header": "# path,label\n" + LINES,
    "a note on two lines": "path,label,note\n" + rows('{},{},"one,\ntwo"'),
    "spaces after commas": CSV.replace(",", " , "),
    "Markdown": "```\n| path | label |\n|---|---|\n" + rows("| {} | {} |") + "```\n",
    "two files joined": CSV.replace("dogs/", "\ufeffpath,label\ndogs/"),
    "backslashes": CSV.replace("/", "\\"),
    "Windows drive": rows("C:\\Users\\me\\My Data\\{},{}").replace("/", "\\"),
    "other case": CSV.replace("cats/a.png", "Cats/A.PNG"),
    "macOS accents": unicodedata.normalize("NFD", CSV),
    "old Mac": CSV.replace("\n", "\r").encode("mac_roman"),
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16 without a mark": CSV.encode("utf-16-be"),
    "gzip": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_usual_form_gives_the_same_samples(form):
    pack_table(SAVED_AS[form])
    assert contents() == expected(zip(IMAGES, ["cat", "cat", "big dog"], strict=True))


@pytest.mark.parametrize(
    "content, message",
    [
        (
            CSV + "cats/a 2.jpg,cat\n",
            r"line 5: cats/a 2.jpg does not exist \(paths count from data/",
        ),
        ("cats/a,cat\n" + LINES, "line 1: cats/a does not exist"),
        (",cat\n" + LINES, "line 1 names no image"),
        (CSV + "cats/a.png,\n", "line 5: .* empty label"),
        (CSV + "cats/a.png,#N/A\n", "empty label"),
        (LIST + "cats/a.png\n", "line 4: .* empty label"),
        (CSV + "cats/a.png,-1\n", "negative label"),
        (CSV + "cats/a.png,1.5\n", "fractional label"),
        (CSV + "cats/a.png,1.000\n", "fraction or thousands"),
        (CSV + "cats/a.png,1,5\n", "3 cells where the table has 2"),
        (LIST + "cats/a.png 1 2\n", "several labels"),
        (CSV + "https://example.org/a.png?token=abc,cat\n", ": a.png is a web address"),
        (
            "path,label,note\n" + rows("{},{},12 wide").replace("12", '"12', 1),
            "line 2 opens a quote",
        ),
        (rows("{},{},1"), "ambiguous: the labels could be in column 2, 3"),
        ("path,class,category\n" + rows("{},{},1"), "ambiguous: .* class, category"),
        ("left,right,label\n" + rows("{0},{0},{1}"), "ambiguous: the images"),
        (rows("{}"), "has no labels"),
        ("path,label\n", "names no image"),
        (rows("C:/a/{},{}") + "C:/b/cats/a.png,cat\n", "line 4: .* does not exist"),
        (
            CSV.encode() + LINES.encode("cp1252"),
            r"caf.*does not exist .* read as cp\d+, which `text_encoding`",
        ),
        (CSV.encode("utf-16")[:-1], "cut off"),
        ("a" * 2**20, "line 1 is past the limit"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_faulty_or_ambiguous_table_says_why(content, message):
    with pytest.raises(InputError, match=message):
        pack_table(content)


def test_a_table_past_the_limit_is_refused_unread():
    os.truncate(put("data/train.csv", CSV * 100), MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="past the limit of 1 GiB"):
        pack("data/train.csv")


def test_numbers_are_one_class_however_they_are_spelled():
    table = "cats/a.png;10\ncats/b 2.png;10,0\ndogs/café.png; 9.0\n"
    assert pack_table(table).classes == ["9", "10"]


def test_labels_that_look_alike_are_refused():
    with pytest.raises(InputError, match="cat, Cat. would be different classes"):
        pack_table(CSV.replace("2.png,cat", "2.png,Cat."))


@pytest.mark.parametrize("encoding, label", [("cp1251", "собака"), ("cp932", "いぬ")])
def test_a_legacy_encoding_is_guessed_with_a_warning_or_named(encoding, label):
    put(f"data/{label}.png", encoded(IMAGES[1]))
    table = f"{label}.png,{label}\ncats/a.png,a\n".encode(encoding)
    guessed, named = pack_table(table), pack_table(table, text_encoding=encoding)
    assert guessed.classes == named.classes == ["a", label]
    assert f"read as {encoding}" in said(guessed)[0] and not said(named)
    with pytest.raises(InputError, match="does not exist .* read as latin-1"):
        pack_table(table, text_encoding="latin-1")
    with pytest.raises(InputError, match="no text encoding 'base64'"):
        pack_table(table, text_encoding="base64")


@pytest.mark.parametrize("encoding, label", [("cp1252", "niño"), ("cp850", "Äpfel"), ("gbk", "狗")])
def test_a_class_name_is_never_left_to_a_guessed_encoding(encoding, label):
    table = f"path,label\ncats/a.png,a\ncats/b 2.png,{label}\n".encode(encoding)
    with pytest.raises(InputError, match="its classes would include .* `text_encoding`"):
        pack_table(table)
    manifest = pack_table(table, text_encoding=encoding)
    assert set(manifest.classes) == {"a", label} and not said(manifest)


def test_an_accent_far_down_is_still_utf_8():
    assert (
        pack_table("cats/a.png,a\n" + (" " * 1000 + "\n") * 250 + "dogs/café.png,é\n").classes[1]
        == "é"
    )


def test_columns_rows_and_root_can_be_chosen():
    table = put("elsewhere/t.csv", "path,label,Fold\n" + rows("{},{},1.0").replace("1.0", "2", 1))
    assert pack(table, root="data", where={"fold": 1}).samples == 2
    assert pack(table, root="data", label_key="Fold").classes == ["1", "2"]
    assert pack_table(rows("{},{},x"), label_key="3").classes == ["x"]
    with pytest.raises(InputError, match="no samples left after where"):
        pack(table, root="data", where={"fold": [3, 4]})


def test_absolute_paths_stay_out_of_the_pack(tmp_path):
    table = put(tmp_path / "data/t.csv", rows(f"{tmp_path}/data/{{}},{{}}") + "gone.png,cat\n")
    pack(table, skip_bad=True)
    assert "t.csv line 1: cats/a.png" in read_origins(Path("out"))
    assert all(os.fsencode(tmp_path) not in file.read_bytes() for file in Path("out").iterdir())


WORDS = st.from_regex(r"[b-dé語][b-d ,;|'\"é語]{0,6}[b-d]", fullmatch=True)


@settings(max_examples=60)
@given(
    names=st.lists(WORDS, min_size=3, max_size=3, unique=True),
    labels=st.lists(WORDS.filter(lambda word: "  " not in word), min_size=3, max_size=3),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    header=st.booleans(),
    step=st.sampled_from([1, -1]),
)
def test_round_trip(names, labels, separator, quoting, line_end, encoding, header, step):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    with scratch() as folder:
        if header:
            writer.writerow(["image", "label"][::step])
        for name, label, image in zip(names, labels, IMAGES, strict=True):
            writer.writerow([put(folder / f"{name}.png", encoded(image)).name, label][::step])
        pack(
            put(folder / "table", text.getvalue().encode(encoding)), folder / "out", classes=labels
        )
        assert contents(folder / "out") == expected(zip(IMAGES, labels, strict=True))


def test_bare_ids_and_two_files_that_fit_one():
    table = making.write_ids("kaggle", examples(8, 2))
    assert pack(table, root="kaggle/images").samples == 8
    assert pack(table).samples == 8 and "labels.csv line 2: images/0.png" in read_origins(
        Path("out")
    )
    put("kaggle/images/3.jpg", encoded(IMAGES[0]))
    with pytest.raises(InputError, match=r"line 5: 3 fits 2 files \(.*3.jpg, .*3.png\)"):
        pack(table)


def test_images_spread_over_folders_beside_the_table():
    table = put("data/t.csv", "image_id,dx\na,x\nb 2,y\ncafé,x\n")
    pack(table)
    assert contents() == expected(zip(IMAGES, "xyx", strict=True))


def test_one_hot_columns():
    marks = ["1,0,0", "0,1.0,", "FALSE,FALSE,TRUE"]
    table = "filename,ant,bee,fly\n" + "".join(map("{},{}\n".format, PATHS, marks))
    pack_table(table)
    assert contents() == expected(zip(IMAGES, ["ant", "bee", "fly"], strict=True))
    with pytest.raises(InputError, match="(?s)5: .* marked as ant, fly.*6: .* marked as no class"):
        pack_table(table + "cats/a.png,1,0,1\ncats/a.png,0,0,0\n")


def test_metadata_beside_folders_serves_unless_it_repeats_them():
    put("data/metadata.csv", "file_name,label\n" + "".join(map("{},{}\n".format, PATHS, "001")))
    assert pack("data").classes == ["cats", "dogs"]
    put("data/metadata.csv", "file_name,text\n" + "".join(map("{},{}\n".format, PATHS, "xyz")))
    assert pack("data").classes == ["cats", "dogs"]
    put("data/metadata.csv", "file_name,label\n" + "".join(map("{},{}\n".format, PATHS, "xyx")))
    assert pack("data").classes == ["x", "y"]


def test_metadata_with_several_possible_labels_is_pointed_out():
    put("data/pets_metadata.csv", "path,dx,age\n" + "".join(map("{},{},4\n".format, PATHS, "xyx")))
    assert "confirm the folders as classes" in said(pack("data"))[0]
    assert pack("data", label_key="dx").classes == ["x", "y"]


def test_numbered_folders_beside_such_metadata_need_a_key():
    for part, name in enumerate(("cats", "dogs")):
        Path("data", name).rename(f"data/part_{part}")
    put("data/metadata.csv", "image_id,dx,age\na,x,4\nb 2,y,4\ncafé,x,4\n")
    with pytest.raises(InputError, match="`label_key`.*`format: folders`"):
        pack("data")
    assert pack("data", label_key="dx").classes == ["x", "y"]
    assert pack("data", format="folders").classes == ["part_0", "part_1"]


def test_json_lines_list_each_bad_line():
    line = json.dumps({"file_name": PATHS[0], "label": "a", "text": "long " * 1000}) + "\n"
    with pytest.raises(
        InputError, match="(?s)line 2 is not a JSON object.*line 3: .* has 2 labels"
    ):
        pack(put("data/t.jsonl", line + "[\n" + line.replace('"a"', "[1, 2]")))


def test_one_odd_mark_is_a_bad_row_of_a_one_hot_table():
    marks = ["1,0", "0,1e0", "1,0", "#N/A,1"]
    table = "filename,ant,bee\n" + "".join(map("{},{}\n".format, PATHS * 2, marks))
    with pytest.raises(InputError, match="(?s)1 of 4 .* line 5: .* has the mark '#N/A'"):
        pack_table(table)
