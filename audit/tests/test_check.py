"""`daliaudit.check`, which plays all ranks in one process."""

import made
import numpy as np
import pytest
from auditing import iterator, pipeline
from nvidia.dali import fn

import daliaudit


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return made.reader("files", tmp_path_factory.mktemp("check") / "data", 43)


def loader(read, policy="FILL", **how):
    def make(rank, ranks):
        arguments = {"shard_id": rank, "num_shards": ranks, "pad_last_batch": True, **how}
        return iterator(pipeline(lambda: read(name="r", **arguments), device_id=rank), policy)

    return make


def kinds(findings):
    return [(finding.level.value, finding.kind) for finding in findings]


def test_a_sound_loader_has_no_findings(read):
    assert daliaudit.check(loader(read, random_shuffle=True), ranks=4) == []


def test_training_says_what_a_loader_is_held_to(read):
    with pytest.raises(AssertionError, match=r"made.py:\d+: fault\[padding\] .* misses .* of 43"):
        daliaudit.check(loader(read, "DROP"), ranks=4, training=False)
    assert kinds(daliaudit.check(loader(read, "DROP"), 4, 2, training=True)) == [
        ("warning", "epoch")
    ]
    accepted = daliaudit.check(loader(read, "DROP"), 4, training=False, accept=["padding"])
    assert kinds(accepted) == [("warning", "padding")]


def test_training_says_nothing_of_a_loader_that_is_only_built_beside_it(read):
    def make(rank, ranks):
        pipeline(lambda: fn.noise.gaussian(read(random_shuffle=True)[0])).build()
        return loader(read)(rank, ranks)

    assert ("fault", "random-test") not in kinds(daliaudit.check(make, 1, training=False))


def test_every_rank_may_evaluate_on_all_of_the_data_but_not_train_on_it(read):
    whole = loader(read, shard_id=0, num_shards=1)
    assert kinds(daliaudit.check(whole, ranks=2, training=False)) == [("warning", "padding")]
    with pytest.raises(AssertionError, match=r"fault\[shards\] 2 pipelines read shard 0 of 1"):
        daliaudit.check(whole, ranks=2, training=True)


def test_ranks_that_shuffle_the_list_each_by_itself_lose_samples(tmp_path):
    files = made.class_folders(tmp_path, 60)

    def make(rank, ranks):
        own = [files[index] for index in np.random.default_rng(rank).permutation(60)]
        return pipeline(
            lambda: fn.readers.file(files=own, shard_id=rank, num_shards=ranks)[1::-1], 2
        )

    with pytest.raises(AssertionError, match=r"fault\[epoch\]"):
        daliaudit.check(make, ranks=3, training=True)


@pytest.mark.parametrize("parallel", [False, True])
def test_the_ranks_of_a_source_are_judged_together(parallel):
    def sharded(own_seed):
        def make(rank, ranks):
            def source(at):
                order = np.random.default_rng([at.epoch_idx, rank * own_seed]).permutation(90)
                if at.idx_in_epoch >= 90 // ranks:
                    raise StopIteration
                return made.pixels(order[rank::ranks][at.idx_in_epoch])

            return pipeline(lambda: fn.external_source(source, batch=False, parallel=parallel), 3)

        return make

    assert daliaudit.check(sharded(False), ranks=3) == []
    with pytest.raises(AssertionError, match=r"fault\[shards\]"):
        daliaudit.check(sharded(True), ranks=3)


def test_a_wrapper_that_must_be_reset_is(read):
    class Wrapper:
        def __init__(self, rank, ranks):
            batches = loader(read, random_shuffle=True)(rank, ranks)
            batches._auto_reset = "no"
            self.reset, self._next = batches.reset, batches.__next__

        def __iter__(self):
            return iter(self._next, None)

    assert daliaudit.check(Wrapper, ranks=2, epochs=4) == []


def test_what_cannot_be_checked_is_an_error():
    with pytest.raises(RuntimeError, match="saw no DALI pipeline"):
        daliaudit.check(lambda rank, ranks: [1, 2])
    with pytest.raises(ValueError, match="'pading' is no kind"):
        daliaudit.check(lambda rank, ranks: [], accept=["pading"])
    with pytest.raises(ValueError, match="at least 1"):
        daliaudit.check(lambda rank, ranks: [], ranks=0)
