"""Class folders, classes, splits and the shuffle."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from unit.datasets import making
from unit.datasets.making import command, contents, encoded, examples, expected, pack, put, records

from dalisuite.datasets import console
from dalisuite.datasets.__main__ import main
from dalisuite.datasets.fingerprint import fingerprint
from dalisuite.datasets.origins import read_origins
from dalisuite.datasets.store.splitting import stratified
from dalisuite.errors import InputError
from dalisuite.formats.records import open_records, read_manifest, record_key


def labelled(names, seed=0):
    images = [image for image, _ in examples(len(names), seed=seed)]
    return list(zip(images, names, strict=True))


def assert_origins_lead_back(folder, photos):
    for (image, label), origin in zip(records(folder), read_origins(Path(folder)), strict=True):
        assert np.array_equal(image, Image.open(photos / origin))
        assert origin.startswith(f"{label}/")


def test_ids_count_from_zero_and_lead_back_to_their_files(photos):
    pack(photos)
    with open_records(Path("out")) as transaction:
        assert [key for key, _ in transaction.cursor()] == [record_key(id) for id in range(12)]
    assert_origins_lead_back("out", photos)


def test_a_cut_origins_file_is_an_error(photos):
    pack(photos)
    put("out/origins.jsonl", '"0/0.png"\n')
    with pytest.raises(InputError, match="origins.jsonl is missing or damaged"):
        read_origins(Path("out"))


def test_the_shuffle_is_global_and_seeded():
    samples = sorted(examples(4000, classes=2, shape=(40, 40, 1)), key=lambda sample: sample[1])
    source = making.write_idx(".", samples)
    first = pack(source)
    labels = np.array([label for _, label in records()])
    assert np.abs(labels.reshape(-1, 400).mean(axis=1) - 0.5).max() < 0.1
    assert pack(source).sha256 == first.sha256 != pack(source, seed=1).sha256


def test_classes_are_in_the_order_that_a_person_expects():
    names = ["2", "10", "ant", "Bee", "type 9", "type 10"]
    assert pack(making.write_folders("photos", labelled(names))).classes == names


def test_litter_notes_and_links(photos, capsys):
    clean = pack(photos)
    for name in (".DS_Store", "0/._0.png", "0/Thumbs.db", "0/0.png:Zone.Identifier", "1/notes.txt"):
        put(photos / name, b"\0\5\26\7")
    for name in ("__MACOSX/0/0.png", ".ipynb_checkpoints/a.png", "0/@eaDir/a.png", "cover.png"):
        put(photos / name, (photos / "0/0.png").read_bytes())
    (photos / "2").rename("elsewhere")
    (photos / "2").symlink_to("../elsewhere")
    (photos / "0/loop").symlink_to("..")
    (photos / "1/deeper").mkdir()
    (photos / "1/1.png").rename(photos / "1/deeper/no extension")
    assert pack(photos).sha256 == clean.sha256
    assert "no class folder holds: cover.png" in capsys.readouterr().err
    assert pack(photos, photos / "packed").sha256 == pack(photos).sha256 == clean.sha256


def test_all_bad_files_are_listed_at_once_or_skipped(photos):
    put(photos / "0/cut.jpg", encoded(examples(shape=(64, 64, 3))[0][0], "JPEG")[:-300])
    put(photos / "0/empty\x1b[2J.png", "")
    put(photos / "1/page.jpg", "<html>Not found</html>")
    put(photos / "1/stub", "version https://git-lfs.github.com/spec/v1\n")
    (photos / "2/link.png").symlink_to("gone.png")
    os.mkfifo(photos / "2/pipe.png")
    causes = ["cut off", "is empty", "error page", "Git LFS", "link to nothing", "regular file"]
    with pytest.raises(InputError, match="(?s)6 of 18.*" + ".*".join(causes)) as error:
        pack(photos, "new/out")
    assert "\x1b" not in str(error.value)
    assert os.listdir() == ["photos"]

    manifest = pack(photos, skip_bad=True)
    assert contents() == expected(examples())
    assert manifest.skipped[0]["source"] == "0/cut.jpg"
    assert all(
        cause in entry["cause"] for cause, entry in zip(causes, manifest.skipped, strict=True)
    )


def test_a_folder_of_loose_images_is_explained(photos):
    with pytest.raises(InputError, match="no class folders"):
        pack(photos / "0")


def test_splits_share_one_class_map(photos):
    making.write_list("more", labelled([2], seed=1))
    pack(photos, split=True, test="more/list.txt")
    assert read_manifest(Path("out/test")).classes == ["0", "1", "2"]
    assert [label for _, label in records("out/test")] == [2]


def test_a_class_that_only_the_test_split_has_is_an_error(photos):
    making.write_folders("more", labelled([1, 7], seed=1))
    with pytest.raises(InputError, match="only the test source more has the class 7"):
        pack(photos, split=True, test="more")


def test_images_in_both_splits_are_pointed_out(photos, capsys):
    making.write_folders("more", examples(1, seed=1))
    pack(photos, split=True, test="more")
    assert "also in" not in capsys.readouterr().err
    put("more/1/copy.bmp", encoded(examples()[1][0], "BMP"))
    pack(photos, split=True, test="more")
    assert "1 of 2 test images are also in the train split" in capsys.readouterr().err


def test_the_test_split_is_stratified_and_a_lone_image_trains():
    samples = labelled(["a"] * 20 + ["b"] * 10 + ["c"] * 2 + ["d"])
    source = making.write_folders("photos", samples)
    pack(source, split=True)
    test = contents("out/test")
    assert Counter(label for *_, label in test) == {"a": 4, "b": 2, "c": 1}
    assert sorted(contents("out/train") + test) == expected(samples)
    pack(source, split=True, seed=1)
    assert contents("out/test") != test


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.floats(0.01, 0.99))
def test_any_split_is_a_partition_near_its_share(labels, share):
    is_held = stratified(np.arange(len(labels)), np.array(labels), share)
    kept, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    assert sorted([*kept, *held]) == list(range(len(labels)))
    assert {labels[index] for index in kept} == set(labels)
    for label, count in Counter(labels).items():
        assert abs(sum(labels[index] == label for index in held) - share * count) < 1


def test_flags_filter_and_then_skip_and_truncate():
    source = making.write_idx(".", examples())
    command("pack", source, "out", "--class=0", "--class=2", "--skip-first=1", "--truncate-at=3")
    assert contents() == expected(examples()[index] for index in (2, 3, 5))


@pytest.mark.parametrize("source", ["photos", "photos/*/*.png"])
def test_a_part_of_class_folders_has_the_mix_of_the_whole(source):
    samples = labelled("a" * 20 + "b" * 10 + "c" * 10)
    making.write_folders("photos", samples)
    pack(source, "first", truncate_at=12)
    pack(source, "rest", skip_first=12)
    assert Counter(label for *_, label in contents("first")) == {"a": 6, "b": 3, "c": 3}
    assert sorted(contents("first") + contents("rest")) == expected(samples)


@pytest.mark.parametrize("format", ["csv", "idx", "tfrecord", "parquet"])
@pytest.mark.parametrize("keys", [{"truncate_at": 6}, {"skip_first": 6}])
def test_a_part_of_a_sorted_source_may_lose_no_class(format, keys):
    source = making.FORMATS[format]("data", sorted(examples(), key=lambda sample: sample[1]))
    with pytest.raises(InputError, match="lost-classes: .* no image of the class '[02]'"):
        pack(source, **keys)


def test_a_shuffled_source_may_lack_a_rare_class_in_its_first_part():
    assert not pack(making.write_idx(".", labelled([0, 1] * 5 + [2])), truncate_at=8).findings


def test_the_duplicates_of_an_image_stay_on_one_side():
    making.write_folders("photos", examples(6, 2) * 3)
    pack("photos", split=True, test_share=0.5)
    assert contents("out/test") and not set(contents("out/test")) & set(contents("out/train"))


def test_flags_for_size_and_split(photos):
    result = command("pack", photos, "out", "--size=4x8", "--channels=1", "--test-share=0.5")
    assert "out/test: 6 samples, 3 classes, 4x8x1, raw" in result


@pytest.mark.parametrize(
    "flag, message",
    [
        ("--size=64", "such as 64x64"),
        ("--size=0x4", "size.0: should be greater"),
        ("--channels=2", "1 or 3"),
        ("--encoding=gif", "'raw', 'png' or 'jpeg'"),
        ("--test-share=20", "test_share: should be less than 1"),
        ("--class=5", "no class '5'"),
        ("--where=a=b", "no columns"),
        ("--skip-first=12", "no samples left after skip_first"),
        ("--test=nowhere/*", "matches nothing"),
    ],
)
def test_bad_flags(photos, flag, message):
    with pytest.raises(InputError, match=message):
        command("pack", photos, "out", flag)


def test_the_steps_of_the_workflow(photos):
    spec = {"train": "photos", "test_share": 0.25}
    for _ in range(2):
        put("out/train/.snakemake_timestamp", "")
        main(making.pack_step(spec))
        for split in ("train", "test"):
            assert read_manifest(Path("out", split)).origin["fingerprint"] == fingerprint(spec)
        Path("out/test/manifest.json").unlink()

    main(["hold-out", "out/train", "0.3", "cut"])
    assert sorted(label for _, label in records("cut/validation")) == [0, 1, 2]
    assert sorted(contents("cut/train") + contents("cut/validation")) == contents("out/train")
    assert_origins_lead_back("cut/train", photos)
    assert_origins_lead_back("cut/validation", photos)


@pytest.mark.parametrize("source", ["photos", "photos/0", "photos/**/*.png"])
def test_a_folder_past_the_depth_limit_is_refused(photos, source):
    deepest = "photos/0/" + "d/" * 1200
    subprocess.run(["mkdir", "-p", deepest], check=True)
    try:
        with pytest.raises(InputError, match="past the limit of 100 deep"):
            pack(source)
    finally:
        subprocess.run(["rm", "-r", "photos/0/d"], check=True)  # pytest's own removal recurses


@pytest.mark.parametrize("format", ["folders", "csv", "idx", "parquet", "lmdb", "npz", "tfrecord"])
def test_a_log_gets_plain_lines_of_progress(format, monkeypatch, capsys):
    monkeypatch.setattr(console, "_QUIET_SECONDS", -1)
    main(making.pack_step({"train": str(making.FORMATS[format]("data", examples()))}))
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("birds: ")]
    assert re.fullmatch(
        r"birds: packed 1 of 1\d" if format == "tfrecord" else "birds: packed 1 of 12", lines[0]
    )
    assert {"birds: packed 12 of 12", "birds: wrote 9 of 9"} <= set(lines)


def test_a_terminal_gets_a_bar(photos, monkeypatch, capsys):
    monkeypatch.setattr(console, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    pack(photos)
    shown = re.sub(r"\x1b\[[\d;?]*\w", "", capsys.readouterr().err)
    assert re.search(r"photos: packed \S+ 12/12 [\d,.]+/s \d:\d\d:\d\d", shown)
