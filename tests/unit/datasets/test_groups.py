import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold
from unit.datasets.making import (
    encoded,
    examples,
    faults,
    pack,
    parquet,
    put,
    records,
    said,
    tfrecord,
    write_loose,
)

from dalisuite.datasets.origins import read_origins
from dalisuite.datasets.store.holdout import hold_out
from dalisuite.datasets.store.splitting import Fold, dealt
from dalisuite.errors import InputError
from dalisuite.formats.records import read_manifest

SAMPLES = examples(120, 3)
LABELS = [label for _, label in SAMPLES]
PATIENTS = [f"p{index % 30}" for index in range(120)]


def as_csv(header="path,label,patient_id", patients=PATIENTS):
    def row(index, label):
        return f"{index}.png,{label},{patients[index]}"

    return write_loose("data", SAMPLES, "t.csv", f"{header}\n", row)


def as_jsonl():
    def row(index, label):
        return json.dumps({"file": f"{index}.png", "label": label, "patient_id": PATIENTS[index]})

    return write_loose("data", SAMPLES, "t.jsonl", "", row)


def as_parquet():
    images = [encoded(image) for image, _ in SAMPLES]
    return put("t.parquet", parquet({"image": images, "label": LABELS, "patient_id": PATIENTS}))


def as_tfrecord():
    rows = [
        {"image": encoded(image), "label": label, "patient_id": patient.encode()}
        for (image, label), patient in zip(SAMPLES, PATIENTS, strict=True)
    ]
    return put("t.tfrecord", tfrecord(rows))


def as_folders():
    for index, (image, label) in enumerate(SAMPLES):
        put(f"data/{label}/{PATIENTS[index]}_{index}.png", encoded(image))
    return "data"


def patients_in(folder):
    """Told by the pixels, whatever the source."""
    known = {image.tobytes(): name for (image, _), name in zip(SAMPLES, PATIENTS, strict=True)}
    return {known[image.tobytes()] for image, _ in records(folder)}


@pytest.mark.parametrize("write", [as_csv, as_jsonl, as_parquet, as_tfrecord, as_folders])
def test_a_group_stays_within_one_split(write):
    key = {"group_pattern": r"(p\d+)_"} if write is as_folders else {"group_key": "patient_id"}
    assert said(pack(write(), split=True, **key)) == []
    hold_out(Path("out/train"), 0.25, Path("held"))
    parts = [patients_in(folder) for folder in ("held/train", "held/validation", "out/test")]
    assert list(map(len, parts)) == [18, 6, 6] and len(set().union(*parts)) == 30
    assert read_manifest(Path("out/test")).origin["groups"] == 6


@pytest.mark.parametrize("write", [as_csv, as_jsonl, as_parquet, as_tfrecord])
def test_a_column_of_patients_keeps_them_together_without_a_key(write, capsys):
    assert not pack(write(), split=True).findings
    assert "each 'patient_id' together" in capsys.readouterr().err
    assert not patients_in("out/train") & patients_in("out/test")
    for share in (0.25, Fold(1, 3)):
        hold_out(Path("out/train"), share, Path("held"))
        assert not patients_in("held/train") & patients_in("held/validation")


def test_the_widest_group_counts_and_an_image_without_one_is_by_itself():
    studies = [f"s{n % 60},{'' if n < 4 else name}" for n, name in enumerate(PATIENTS)]
    pack(as_csv("path,label,study_id,patient_id", studies))
    assert read_manifest(Path("out")).origin["groups"] == 34


@pytest.mark.parametrize(
    "patients, keys",
    [(PATIENTS, {"group_key": False}), (range(120), {}), ([min(n, 1) for n in LABELS], {})],
    ids=["turned off", "no value repeats", "it names kinds of classes"],
)
def test_a_column_that_names_no_groups_changes_no_record(patients, keys):
    plain = pack(as_csv("path,label,note"), "plain", split=True)
    assert pack(as_csv(patients=patients), split=True, **keys).sha256 == plain.sha256
    assert "groups" not in read_manifest(Path("out/test")).origin


@pytest.mark.parametrize("key", [{}, {"group_key": "patient_id"}])
def test_a_declared_split_that_a_group_spans_is_a_fault(key):
    lines = as_csv().read_text().splitlines(keepends=True)
    put("data/a.csv", "".join(lines[:100]))
    put("data/b.csv", "".join([lines[0], *lines[100:]]))
    [said] = faults("data/a.csv", test="data/b.csv", **key)
    assert read_manifest(Path("out/train")).samples == 99
    assert "21 groups of 'patient_id' are in both the train and the test split" in said


def test_the_groups_of_two_packs_are_not_taken_for_the_same():
    for name in ("first", "second"):
        pack(as_csv(), name)
    assert not faults("first", test="second")


def test_a_pack_of_a_pack_keeps_its_groups():
    pack(as_csv(), "first", group_key="patient_id")
    pack("first", split=True)
    assert not patients_in("out/train") & patients_in("out/test")


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("0\n1\n")])
def test_a_pack_that_has_lost_its_groups_is_not_split(damage):
    pack(as_csv(), "first", group_key="patient_id")
    damage(Path("first/groups.txt"))
    with pytest.raises(InputError, match="groups.txt is missing or damaged"):
        pack("first", split=True)
    with pytest.raises(InputError, match="groups.txt is missing or damaged"):
        hold_out(Path("first"), 0.25, Path("held"))


@pytest.mark.parametrize("key", [{"group_key": False}, {"group_key": "patient_id"}])
def test_folds_hold_out_each_image_once(key):
    pack(as_csv(), **key)
    for number in range(1, 6):
        hold_out(Path("out"), Fold(number, 5), Path(f"{number}"))
        assert not key["group_key"] or not patients_in(f"{number}/train") & patients_in(
            f"{number}/validation"
        )
    held = [read_origins(Path(f"{number}/validation")) for number in range(1, 6)]
    assert list(map(len, held)) == [24] * 5
    assert sorted(sum(held, [])) == sorted(read_origins(Path("out")))


@pytest.mark.parametrize(
    "write, key, message",
    [
        (as_csv, {"group_key": "patent_id"}, "patient_id"),
        (as_folders, {"group_key": "patient"}, "with `group_pattern`"),
        (as_folders, {"group_pattern": r"(q\d+)"}, "`group_pattern` finds no group"),
        (lambda: as_csv(patients=["", *PATIENTS[1:]]), {"group_key": "patient_id"}, "has no group"),
        (lambda: as_csv(patients=["p"] * 120), {"group_key": "patient_id"}, "one group per class"),
    ],
)
def test_groups_that_cannot_be_had_are_refused(write, key, message):
    with pytest.raises(InputError, match=message):
        pack(write(), split=True, **key)
    assert not list(Path().glob("out/*/data.mdb"))


def unevenness(parts, labels, folds):
    """The spread of a class's share among the folds, in the mean over classes."""
    counts = np.zeros((folds, labels.max() + 1))
    np.add.at(counts, (parts, labels), 1)
    counts = counts[:, counts.any(0)]
    return (counts / counts.sum(0)).std(0).mean()


@pytest.mark.filterwarnings("ignore:The least populated class")
@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.integers(2, 6), st.booleans())
def test_folds_are_as_whole_and_as_even_as_those_of_scikit_learn(seed, folds, classes, are_pure):
    random = np.random.default_rng(seed)
    count = random.integers(40, 120)
    groups = np.arange(count).repeat(random.integers(1, 9, count))
    drawn = random.choice(classes, len(groups), p=random.dirichlet([3] * classes))
    labels = drawn[groups] if are_pure else drawn
    digests = random.integers(0, 2**63, len(groups)).astype(np.uint64)
    ours, theirs = dealt(digests, labels, groups, [1 / folds] * folds), np.zeros_like(groups)
    for number, (_, held) in enumerate(StratifiedGroupKFold(folds).split(groups, labels, groups)):
        theirs[held] = number
    assert len(set(zip(groups, ours, strict=True))) == count and len(set(ours)) == folds
    assert unevenness(ours, labels, folds) <= unevenness(theirs, labels, folds) + 0.01
    order = random.permutation(len(groups))
    moved = dealt(digests[order], labels[order], groups[order], [1 / folds] * folds)
    assert (moved == ours[order]).all()
