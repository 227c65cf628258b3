"""The audit's counts, against those made from the numbers in the pixels."""

import random
import tracemalloc

import made
import numpy as np
import pytest
from auditing import HAS_TORCH, audit, draw, found, iterator, numbers, pipeline
from nvidia.dali import Pipeline, fn

from daliaudit import evidence, hooks
from daliaudit.collecting import samples
from daliaudit.judging import judge


def figures(report):
    return [(c.expected, c.seen, c.repeated) for c in report.passes if c.is_whole]


def shards_of(read, shards, batch, **how):
    def shard(number):
        return pipeline(
            lambda: read(name="r", shard_id=number, num_shards=shards, **how), batch, number
        )

    return list(map(shard, range(shards)))


@pytest.mark.parametrize("seed", range(54))
def test_each_pass_of_an_iterator_is_counted_as_its_pixels_are(seed, tmp_path):
    choose = random.Random(seed)
    count, shards = choose.randint(8, 60), choose.randint(1, 4)
    batch = choose.randint(1, min(9, count // shards))
    read = made.reader(made.FORMATS[seed % len(made.FORMATS)], tmp_path / "data", count)
    flags = ("random_shuffle", "pad_last_batch", "stick_to_shard")
    how = {flag: choose.random() < 0.5 for flag in flags}
    options = {key: choose.random() < 0.5 for key in ("auto_reset", "prepare_first_batch")}
    policy, expected = choose.choice(["FILL", "DROP", *["PARTIAL"] * HAS_TORCH]), []

    def program():
        batches = iterator(
            shards_of(read, shards, batch, initial_fill=16, **how), policy, **options
        )
        for _ in range(3):
            if seen := [number for each in batches for number in numbers(each)]:
                expected.append((count, len(set(seen)), len(seen) - len(set(seen))))

    assert figures(audit(program)) == expected


@pytest.mark.parametrize("pads", [False, True])
@pytest.mark.parametrize("count, shards, batch", [(23, 1, 5), (26, 4, 3), (25, 3, 4), (20, 2, 5)])
def test_bare_pipelines_are_cut_at_their_readers_epochs(tmp_path, count, shards, batch, pads):
    read = made.reader("file", tmp_path / "data", count)

    def program():
        for pipe in shards_of(read, shards, batch, random_shuffle=True, pad_last_batch=pads):
            for _ in range(3 * (count // shards // batch + 1) + 1):
                pipe.run()

    report = audit(program)
    assert len(figures(report)) >= 3 and not report.findings
    assert {seen for _, seen, _ in figures(report)} == {count}


@pytest.mark.parametrize("way", ["outputs", "share_outputs"])
def test_scheduled_runs_are_seen_too(tmp_path, way):
    read = made.reader("file", tmp_path / "data", 10)

    def program():
        pipe = pipeline(read)
        for _ in range(2):
            pipe.schedule_run()
            getattr(pipe, way)()
            pipe.release_outputs()

    assert figures(audit(program)) == [(10, 10, 0)]


@pytest.mark.filterwarnings("ignore:Please set `reader_name`")
def test_a_prefetched_batch_and_a_pass_cut_short_are_no_whole_pass(tmp_path):
    read = made.reader("caffe2", tmp_path / "data", 20)

    def program():
        iterator(shards_of(read, 1, 20))
        started = iterator(shards_of(read, 1, 4))
        next(started), next(started), next(started)
        list(iterator(shards_of(read, 1, 4), reader_name=None, size=8))

    report = audit(program)
    assert [(c.is_whole, c.seen) for c in report.passes] == [(False, 12), (False, 8)]
    assert not report.findings and "epoch" in {each.kind for each in report.unchecked}


def test_a_resumed_pass_is_not_taken_for_a_short_one(tmp_path):
    read = made.reader("file", tmp_path / "data", 20)

    def batches(checkpoint=None):
        options = {"enable_checkpointing": True, "checkpoint": checkpoint, "seed": 1}
        return iterator(pipeline(lambda: read(name="r", random_shuffle=True), **options))

    def program():
        first = batches()
        next(first), next(first)
        draw(batches(first.checkpoints()[0]), epochs=2)

    report = audit(program)
    assert figures(report) == [(20, 20, 0)] and not report.findings


def test_samples_without_a_name_of_their_own_are_only_counted(tmp_path):
    first, second = made.class_folders(tmp_path, 2)

    def program():
        draw(iterator(pipeline(lambda: fn.readers.file(files=[first, first, second], name="r"), 3)))

    report = audit(program, "test")
    assert not report.findings and "lists a file twice" in report.unchecked[0].message


def test_a_dropped_batch_is_found_where_no_output_keeps_the_names(tmp_path):
    read = made.reader("file", tmp_path / "data", 12)

    def graph():
        return fn.one_hot(read(name="r", pad_last_batch=True)[1], num_classes=3)

    report = audit(lambda: draw(iterator(pipeline(graph), "DROP", outputs=1)), "test")
    assert found(report) == ["fault padding"] and "not told apart" in report.unchecked[0].message


def test_the_audit_changes_no_batch(tmp_path):
    read = made.reader("file", tmp_path / "data", 12)

    def batches(is_watched):
        pipe = pipeline(
            lambda: fn.rotate(read(random_shuffle=True)[0], angle=fn.random.normal()), seed=1
        )
        if not is_watched:
            pipe._daliaudit_watch = None
        return [[image.tolist() for image in samples.on_host(pipe.run()[0])] for _ in range(6)]

    watched = []
    assert audit(lambda: watched.extend(batches(True))).passes
    assert watched == batches(False)


def test_a_failure_of_its_own_lets_the_program_go_on_and_is_no_pass(tmp_path, monkeypatch):
    read = made.reader("file", tmp_path / "data", 10)
    monkeypatch.setattr(samples.Names, "ids", lambda *_: 1 / 0)
    with hooks.recording(tmp_path):
        assert len(list(iterator(shards_of(read, 1, 5)))) == 2
    report = judge(evidence.Evidence(tmp_path))
    assert report.has_failed and "ZeroDivisionError" in str(report.unchecked)


def test_a_serialized_pipeline_is_said_to_be_out_of_sight():
    def program():
        Pipeline.deserialize(pipeline(lambda: fn.random.uniform()).serialize()).run()

    report = audit(program)
    assert not report.pipelines and "DALIDataset" in report.unchecked[0].message


def test_the_process_holds_under_16_bytes_a_sample_and_so_does_the_disk(tmp_path):
    count, batch = 40_000, 200
    source = (np.arange(n, n + batch) for n in range(0, count, batch))
    with hooks.recording(tmp_path):
        pipe = pipeline(lambda: fn.external_source(source), batch)
        pipe.run()
        tracemalloc.start()
        with pytest.raises(StopIteration):
            while True:
                pipe.run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert figures(judge(evidence.Evidence(tmp_path))) == [(count, count, 0)]
    assert peak < 16 * count and sum(f.stat().st_size for f in tmp_path.iterdir()) < 16 * count
