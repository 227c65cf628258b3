"""A source's own split is used, named, and never turned into classes or merged in silence."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from unit.datasets import making
from unit.datasets.making import (
    command,
    contents,
    encoded,
    examples,
    expected,
    faults,
    pack,
    put,
    said,
)

from dalisuite.datasets.fingerprint import declares_validation
from dalisuite.errors import InputError
from dalisuite.formats.records import read_manifest

TRAIN, TEST, VALIDATION = examples(8, 2), examples(4, 2, seed=1), examples(2, 2, seed=2)
PARTS = (TRAIN, TEST, VALIDATION)


def folders(*names, source="data"):
    for name, samples in zip(names, PARTS, strict=False):
        making.write_folders(f"data/{name}", samples)
    return source


def shards(write, *names, source="data"):
    for name, samples in zip(names, PARTS, strict=False):
        put(f"data/{name}", write("one", samples).read_bytes())
    return source


def rows(*values):
    return [(*one, value) for value, part in zip(values, PARTS, strict=False) for one in part]


def column(heading, *values):
    table = rows(*values)
    making.write_folders("data", [row[:2] for row in table])
    lines = [f"{label}/{n}.png,{label},{value}\n" for n, (_, label, value) in enumerate(table)]
    return put("data/all.csv", f"path,label,{heading}\n" + "".join(lines))


def parquet_column():
    images, labels, names = zip(*rows("train", "test", "val"), strict=True)
    columns = {"image": [*map(encoded, images)], "label": labels, "split": names}
    return put("all.parquet", making.parquet(columns))


def tfrecord_column():
    table = rows(b"train", b"test", b"val")
    records = [{"image": encoded(image), "label": n, "split": name} for image, n, name in table]
    return put("all.tfrecord", making.tfrecord(records))


def arrays(images, labels, *names):
    named = {}
    for name, samples in zip(names, PARTS, strict=False):
        pixels, numbers = making.as_arrays(samples)
        named |= {images.format(name): pixels, labels.format(name): numbers[:, None]}
    np.savez("data.npz", **named)
    return "data.npz"


def within_classes():
    for name, samples in zip(("train", "test"), PARTS, strict=False):
        for index, (image, label) in enumerate(samples):
            put(f"data/{label}/{name}/{index}.png", encoded(image))
    return "data"


def idx_pairs():
    for name, samples in zip(("train", "t10k"), PARTS, strict=False):
        for file in making.write_idx("one", samples).parent.iterdir():
            put(f"data/{file.name.replace('train', name)}.gz", gzip.compress(file.read_bytes()))
    return "data"


def roboflow():
    for name, samples in zip(("train", "test", "valid"), PARTS, strict=True):
        making.write_one_hot(f"data/{name}", samples)
    return "data"


def kaggle():
    for name, samples in zip(("train", "test"), PARTS, strict=False):
        row = "{},{}".format
        making.write_loose("data", samples, f"{name}.csv", "id,label\n", row, f"{name}_images")
    put("data/sample_submission.csv", "id,label\n0,0\n")
    return "data"


def listing(name="all.csv", row="{},{}\n".format):
    folders("x/train", "x/test")
    files = sorted(Path("data").glob("x/*/*/*.png"))
    return put(
        f"data/{name}", "".join(row(file.relative_to("data"), file.parent.name) for file in files)
    )


def parquet_paths():
    rows = [line.split(",") for line in listing().read_text().split()]
    columns = {"image": [{"path": path} for path, _ in rows], "label": [n for _, n in rows]}
    return put("data/all.parquet", making.parquet(columns))


def archived():
    members = {}
    for name, samples in zip(("train", "test", "val"), PARTS, strict=True):
        members |= making.as_members(samples, f"pets/{name}/")
    return making.write_tar("pets.tgz", members, "gz")


TWO = {
    "folders": lambda: folders("train", "test"),
    "prefixed folders": lambda: folders("seg_train", "seg_test"),
    "doubled folders": lambda: folders("seg_train/seg_train", "seg_test/seg_test"),
    "Training and Testing": lambda: folders("Training", "Testing"),
    "training_set": lambda: folders("all/training_set", "all/testSet"),
    "validation as test": lambda: folders("train", "val"),
    "glob of images": lambda: folders("seg_train", "seg_test", source="data/*/*/*.png"),
    "glob of classes": lambda: folders("train", "test", source="data/*/*"),
    "glob of splits": lambda: folders("train", "test", source="data/*"),
    "within classes": within_classes,
    "column": lambda: column("split", "train", "test"),
    "column of any name": lambda: column("Teil", "TRAIN", "TEST"),
    "paths": listing,
    "paths in train.csv": lambda: listing("train.csv"),
    "Windows paths": lambda: listing(
        row=lambda path, label: f"{path},{label}\n".replace("/", "\\")
    ),
    "JSON paths": lambda: listing("a.jsonl", '{{"file": "{}", "label": {}}}\n'.format),
    "Parquet paths": parquet_paths,
    "flag": lambda: column("is_valid", "False", "True"),
    "is_training_image": lambda: column("is_training_image", 1, 0),
    "idx": idx_pairs,
    "Keras": lambda: arrays("x_{}", "y_{}", "train", "test"),
    "Kaggle": kaggle,
    "glob of shards": lambda: shards(
        making.write_tfrecord, "a-train.0", "a-test.0", source="data/a*"
    ),
}
THREE = {
    "folders": lambda: folders("train", "test", "valid"),
    "Food-11": lambda: folders("training", "evaluation", "validation"),
    "column": lambda: column("Usage", "Training", "PublicTest", "dev"),
    "Parquet column": parquet_column,
    "TFRecord column": tfrecord_column,
    "Hugging Face": lambda: shards(
        making.write_parquet,
        *(f"data/{n}-00000-of-00001.parquet" for n in ("train", "test", "validation")),
    ),
    "WebDataset": lambda: shards(making.write_webdataset, "train-0.tar", "test-0.tar", "val-0.tar"),
    "folders of shards": lambda: shards(
        making.write_parquet, "train/0.parquet", "test/0.parquet", "dev/0.parquet"
    ),
    "MedMNIST": lambda: arrays("{}_images", "{}_labels", "train", "test", "val"),
    "Roboflow": roboflow,
    "archive": archived,
}


@pytest.mark.parametrize(
    "count, write",
    [
        pytest.param(count, write, id=f"{count} {name}")
        for count, shapes in ((2, TWO), (3, THREE))
        for name, write in shapes.items()
    ],
)
def test_the_declared_split_is_used_and_named(count, write, capsys):
    source = write()
    manifest = pack(source)
    names = ["train", "test", "validation"][:count]
    assert sorted(path.name for path in Path("out").iterdir()) == sorted(names)
    for name, samples in zip(names, PARTS, strict=False):
        assert contents(f"out/{name}") == expected(samples)
    assert list(manifest.origin["declared"]) == names and not said(manifest)
    assert "the source's own split: train is" in capsys.readouterr().err
    assert [declares_validation({"train": str(source)}) for _ in range(2)] == [count == 3] * 2


@pytest.mark.parametrize("place", ["test", "test/test", "test/images", "test/unknown"])
def test_validation_is_the_test_split_where_that_has_no_labels(place):
    source = folders("train", "val")
    put(f"data/{place}/0.png", encoded(VALIDATION[0][0]))
    assert not said(pack(source)) and not declares_validation({"train": source})
    assert contents("out/test") == expected(TEST) and not Path("out/validation").exists()


def test_a_finding_outlives_a_split_that_is_left_out():
    source = folders("train", "val")
    put("data/test/0.png", encoded(TEST[0][0]))
    put("data/spare/0.png", encoded(TEST[1][0]))
    [warning] = said(pack(source))
    assert "leaving out the folder spare" in warning


def test_withheld_labels_count_as_none():
    source = shards(making.write_parquet, "train.parquet", "validation.parquet")
    put("data/test.parquet", making.write_parquet("one", [(TEST[0][0], -1)]).read_bytes())
    pack(source)
    assert contents("out/test") == expected(TEST)


def test_a_kaggle_test_table_without_labels_leaves_a_random_split(capsys):
    source = kaggle()
    put("data/test.csv", "id\n0\n1\n2\n3\n")
    pack(source, split=True)
    assert sorted(contents("out/train") + contents("out/test")) == expected(TRAIN)
    assert "a random 20% of each class" in capsys.readouterr().err


@pytest.mark.parametrize(
    "shape", ["prefixed folders", "glob of images", "column", "within classes", "paths"]
)
def test_a_share_merges_the_splits_with_a_warning(shape):
    manifest = pack(TWO[shape](), split=True, test_share=0.25)
    assert sorted(contents("out/train") + contents("out/test")) == expected(TRAIN + TEST)
    assert "merged" in said(manifest)[0]


def test_naming_a_test_source_keeps_the_two_folders_apart():
    manifest = pack(folders("train", "test"), split=True, test="data")
    assert (contents("out/train"), contents("out/test")) == (expected(TRAIN), expected(TEST))
    assert "leaving out data/test, since `test` is set" in said(manifest)[0]


def test_a_split_with_unclear_labels_is_not_dropped_in_silence():
    making.write_loose("data/val", TEST, "val_annotations.txt", "", "{}.png\t{}\t5".format)
    assert "val_annotations.txt is ambiguous" in said(pack(folders("train")))[0]


def test_where_chooses_among_the_splits_and_unknown_ones_are_pointed_out():
    assert not said(pack(column("split", "train", "test"), where={"split": "test"}))
    assert contents() == expected(TEST)
    assert "splits 0, 1 of its column 'split' are merged" in faults(column("split", 0, 1))[0]
    [warning] = said(pack(column("split", "train", "test", "spare"), "three"))
    assert "leaving out data/all.csv (split: spare)" in warning


def test_tables_that_are_named_like_splits_keep_their_own():
    lines = listing().read_text().splitlines(keepends=True)
    put("data/own/train.csv", "".join(lines[2:]))
    put("data/own/test.csv", "".join(lines[:2]))
    for source in ("data/own/*.csv", "data/own/train.csv"):
        test = None if "*" in source else "data/own/test.csv"
        assert pack(source, test=test, root="data").samples == 10


def test_classes_may_be_named_like_splits():
    names = ["bullet train", "car", "test tube", "train"]
    making.write_folders("data", [(image, names[n]) for image, n in examples(8, 4)])
    manifest = pack("data")
    assert (manifest.classes, said(manifest)) == (names, [])


def test_splits_among_many_classes_are_refused():
    names = ["cat_train", "cat_test", "dog_train", "dog_test"]
    making.write_folders("data", [(image, names[n]) for image, n in examples(8, 4)])
    with pytest.raises(InputError, match="holds the splits cat_test, cat_train"):
        pack("data")


def test_a_test_source_of_one_class_is_no_wrapping(photos):
    making.write_folders("more/1", TEST)
    pack(photos, split=True, test="more")
    assert contents("out/test") == expected((image, 1) for image, _ in TEST)


def test_no_split_of_an_earlier_pack_is_left_behind():
    command("pack", folders("train", "test", "val"), "out")
    assert read_manifest(Path("out/validation")).samples == 2
    command("pack", "data/train", "out", "--test-share=0.5")
    assert not Path("out/validation").exists()
    command("pack", "data/train", "flat")
    with pytest.raises(InputError, match="flat holds a pack of one split"):
        command("pack", "data", "flat")
