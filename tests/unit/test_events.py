import math
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto
from working import suite

from dalisuite.checks.event_logs import read_logs
from dalisuite.errors import InputError

shared_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def write(path, points, started=1.0, dtype=None):
    """Points are (step, tag, value). With a dtype they are written in tensor style."""
    with open(path, "wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=started, file_version="brain.Event:2").SerializeToString())
        for step, tag, value in points:
            event = Event(step=step, wall_time=started + 1)
            if tag is None:
                event.session_log.status = SessionLog.START
            elif isinstance(value, str):
                event.summary.value.add(tag=tag, tensor=make_tensor_proto(value))
            elif dtype:
                event.summary.value.add(tag=tag, tensor=make_tensor_proto(np.array(value, dtype)))
            else:
                event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())
    return path


def values(folder, tag):
    return {step: point.value for step, point in read_logs(folder).runs["."].get(tag, {}).items()}


@shared_folder
@given(st.lists(st.floats(width=32), max_size=40), st.sampled_from([None, "f4", "f8"]))
def test_every_point_comes_back_with_nan_and_infinity(tmp_path, numbers, dtype):
    write(tmp_path / "tfevents", [(i, "a", n) for i, n in enumerate(numbers)], dtype=dtype)
    np.testing.assert_array_equal(list(values(tmp_path, "a").values()), numbers)


@pytest.mark.parametrize("dtype", ["f2", "i4", "i8", "u1"])
def test_other_number_types_are_read(tmp_path, dtype):
    write(tmp_path / "tfevents", [(1, "a", 3)], dtype=dtype)
    assert values(tmp_path, "a") == {1: 3.0}


def test_the_later_file_wins_from_its_first_step_whatever_its_name(tmp_path):
    first = [(step, "a", 1) for step in range(10)] + [(2, "b", 1), (8, "b", 1)]
    write(tmp_path / "z.tfevents", first, started=10)
    write(
        tmp_path / "a.tfevents",
        [(0, "note", "text"), (4, "a", 2), (5, "a", 2), (6, "b", 2)],
        started=20,
    )
    write(tmp_path / "m.tfevents", [], started=30)
    assert values(tmp_path, "a") == {0: 1, 1: 1, 2: 1, 3: 1, 4: 2, 5: 2}
    assert values(tmp_path, "b") == {2: 1, 6: 2}


CURVE = [(step, "val_accuracy", step) for step in range(10, 60, 10)]


@pytest.mark.parametrize(
    "later",
    [
        [(0, "hp_metric", -1), (51, "test_accuracy", 0.5)],
        [(0, "hp_metric", -1), (0, "epoch", 0), (1, "epoch", 0), (0, "test_accuracy", 0.5)],
        [(0, "hp_metric", -1), (0, "epoch", 0), (0, "val_accuracy", 0)],
    ],
    ids=["test", "test in steps", "validate"],
)
def test_what_lightning_logs_after_fit_keeps_the_curve(tmp_path, later):
    epochs = [(step, "epoch", step // 10) for step, _, _ in CURVE]
    write(tmp_path / "a.tfevents", [(0, "hp_metric", -1), *CURVE, *epochs], started=10)
    write(tmp_path / "b.tfevents", later, started=20)
    assert values(tmp_path, "val_accuracy").items() >= {(step, step) for step, _, _ in CURVE}


def test_a_second_fit_of_keras_starts_its_curve_again(tmp_path):
    write(tmp_path / "a.tfevents", [(step, "epoch_loss", 1) for step in range(3)], 10, "f4")
    write(tmp_path / "b.tfevents", [(0, "epoch_loss", 2)], 20, "f4")
    assert values(tmp_path, "epoch_loss") == {0: 2}


def test_a_declared_restart_cuts_every_tag(tmp_path):
    write(tmp_path / "a.tfevents", CURVE, started=10)
    write(tmp_path / "b.tfevents", [(30, None, None), (30, "loss", 1)], started=20)
    assert values(tmp_path, "val_accuracy") == {10: 10, 20: 20}


def test_logs_prints_every_point_of_a_step_and_names_the_hidden_tags(tmp_path):
    write(tmp_path / "tfevents", [(0, "accuracy", v) for v in (0.75, 0.25, 0.5)] + [(0, "loss", 1)])
    done = suite("logs", tmp_path)
    assert [line.split()[-1] for line in done.stdout.splitlines()[1:]] == ["0.75", "0.25", "0.5"]
    assert "not shown: loss; see every tag with --tag '*'" in done.stderr
    assert values(tmp_path, "accuracy") == {0: 0.5}


def test_a_folder_past_the_depth_limit_is_refused(tmp_path):
    subprocess.run(["mkdir", "-p", "d/" * 1200], cwd=tmp_path, check=True)
    try:
        with pytest.raises(InputError, match="past the limit of 100 deep"):
            read_logs(tmp_path)
    finally:
        subprocess.run(["rm", "-r", tmp_path / "d"], check=True)  # pytest's own removal recurses


def test_a_second_writer_with_other_tags_is_no_restart(tmp_path):
    write(tmp_path / "a.tfevents", [(5, "train", 1)], started=10)
    write(tmp_path / "b.tfevents", [(1, "test", 2)], started=20)
    assert values(tmp_path, "train") == {5: 1}


@shared_folder
@given(st.integers(0, 10_000), st.integers(1, 255))
def test_a_changed_byte_is_located_and_costs_one_point_at_most(tmp_path, place, bits):
    path = write(tmp_path / "tfevents", [(step, "a", step) for step in range(100)])
    data = bytearray(path.read_bytes())
    place %= len(data)
    data[place] ^= bits
    path.write_bytes(data)
    (damage,) = read_logs(tmp_path).damage
    assert damage.file == path and 0 <= place - damage.offset < 50
    found = values(tmp_path, "a")
    assert len(found) >= 99 and all(step == value for step, value in found.items())


@shared_folder
@given(st.binary(max_size=200))
def test_junk_is_damage_and_never_a_crash(tmp_path, junk):
    (tmp_path / "tfevents").write_bytes(junk)
    assert bool(read_logs(tmp_path).damage) == bool(junk)


def test_logs_prints_what_is_sound_then_names_the_damage(tmp_path):
    points = [(1, "=accuracy\t", 0.96), (2, "=accuracy\t", math.nan), (3, "loss", 1), (4, "x", 1)]
    path = write(tmp_path / "tfevents", points)
    path.write_bytes(path.read_bytes()[:-3])
    done = suite("logs", tmp_path)
    assert done.stdout.splitlines()[1:] == [".\t1\t'=accuracy\\t\t0.96", ".\t2\t'=accuracy\\t\tnan"]
    assert done.returncode == 2 and f"{path} at offset" in done.stderr
    assert suite("logs", tmp_path, "--tag", "loss").stdout.splitlines()[1:] == [".\t3\tloss\t1.0"]


def test_logs_says_when_it_leaves_out_an_earlier_fit(tmp_path):
    write(tmp_path / "tfevents.1", [(step, "accuracy", 0.5) for step in range(3)])
    assert suite("logs", tmp_path).stderr == ""
    write(tmp_path / "tfevents.2", [(step, "accuracy", 0.9) for step in range(2)], started=9)
    assert "earlier points are left out" in suite("logs", tmp_path).stderr


def test_a_git_lfs_stub_is_named(tmp_path):
    (tmp_path / "tfevents").write_text("version https://git-lfs.github.com/spec/v1\nsize 40\n")
    assert "Git LFS stub" in str(*read_logs(tmp_path).damage)


def test_logs_refuses_a_tag_that_nobody_wrote_and_a_folder_without_logs(tmp_path):
    assert "no event file" in suite("logs", tmp_path).stderr
    write(tmp_path / "tfevents", [(1, "loss", 1)])
    done = suite("logs", tmp_path, "--tag", "los")
    assert done.returncode == 2 and "the logs hold loss" in done.stderr


def test_packed_tensor_content_is_read(tmp_path):
    event = Event(step=1, wall_time=1)
    entry = event.summary.value.add(tag="a")
    entry.tensor.dtype, entry.tensor.tensor_content = 1, struct.pack("<f", 0.5)
    with open(tmp_path / "tfevents", "wb") as file:
        RecordWriter(file).write(event.SerializeToString())
    assert values(tmp_path, "a") == {1: 0.5}
