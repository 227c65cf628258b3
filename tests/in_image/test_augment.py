import dataclasses
import functools
import itertools
import json
import os
import random
import warnings

import numpy as np
import packed
import pytest
from nvidia.dali import fn, types

from dalisuite.errors import InputError
from dalisuite.loading import Audit, Preprocess, training_iterator
from dalisuite.loading.augment_check import DrawWarning
from dalisuite.loading.augmentations import AUGMENTATIONS

BYTES = Preprocess(dtype="uint8")


@pytest.fixture(scope="module")
def greys(tmp_path_factory):
    return packed.numbered(tmp_path_factory.mktemp("greys"), 200, side=16)


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    return packed.photos(tmp_path_factory.mktemp("jpegs"), 40)


def invert(images):
    return fn.cast(255 - images, dtype=types.UINT8)


def misspelt(images):
    return fn.rotate(images, angel=3)


def problems_of(iterator, batch):
    audit = Audit(iterator)
    audit.compare(batch)
    return audit.summary()["problems"]


def test_a_function_runs_after_the_crop_and_before_normalising(reader, jpegs):
    how = Preprocess(crop=24, preset="symmetric", layout="NCHW")
    iterator = training_iterator(jpegs, 8, reader=reader, preprocess=how, augment=invert)
    batch = next(iterator)
    before = np.asarray(batch.unaugmented)
    assert before.shape == (8, 24, 24, 3) and before.dtype == np.uint8
    np.testing.assert_allclose(how.model_input(batch.images, 3), 1 - before / 127.5, atol=1e-5)
    assert problems_of(iterator, batch) == []
    assert problems_of(iterator, dataclasses.replace(batch, unaugmented=np.roll(before, 1, 0)))


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_built_ins_change_grey_and_colour_images_and_pass_the_audit(greys, jpegs, name):
    for folder, crop, reader in ((greys, None, "indexed"), (jpegs, 24, "caffe2")):
        how = Preprocess(crop, dtype="uint8")
        iterator = training_iterator(folder, 200, preprocess=how, augment=name, reader=reader)
        batch = next(iterator)
        assert (np.asarray(batch.images) != batch.unaugmented).any(axis=(1, 2, 3)).mean() > 0.6
        assert problems_of(iterator, batch) == []


def test_shift_moves_by_every_whole_step_up_to_an_eighth(greys):
    batch = next(training_iterator(greys, 200, preprocess=BYTES, augment="shift"))
    padded = np.pad(batch.unaugmented, [(0, 0), (2, 2), (2, 2), (0, 0)])
    moves = np.array(
        [
            (padded[:, y : y + 16, x : x + 16] == np.asarray(batch.images)).all(axis=(1, 2, 3))
            for y, x in itertools.product(range(5), repeat=2)
        ]
    )
    assert moves.any(axis=0).all() and moves.any(axis=1).all()


def test_a_state_continues_an_augmentation_and_fits_no_other(reader, greys):
    iterator, resumed = (
        training_iterator(greys, 64, reader=reader, augment="shift") for _ in range(2)
    )
    for steps in (0, 3, 1):
        list(itertools.islice(iterator, steps))
        resumed.set_state(json.loads(json.dumps(iterator.get_state())))
        for _ in range(2):
            np.testing.assert_array_equal(next(resumed).images, next(iterator).images)
    with pytest.raises(InputError, match="other data or arguments"):
        training_iterator(greys, 64, reader=reader).set_state(iterator.get_state())


@pytest.mark.parametrize(
    "augment, message",
    [
        ("shfit", "one of .*shift"),
        (3, "use a function"),
        (lambda images: None, "returns NoneType"),
        (lambda images: (images, images), "returns tuple"),
        (lambda images: images / 255, "returns float pixels"),
        (lambda images: fn.rotate(images, angle=30), r"shape \(16, 16, 1\) into \(2"),
        (lambda images: images[:, :, 2], r"of shape \(16, 16, 1\): Index 2 is out of range"),
        (misspelt, r"1\): \w+Error: [^/]*angel[^/]* \(/.*test_augment.py line \d+\)$"),
        (lambda images, labels: images, "labels"),
    ],
)
def test_a_wrong_augmentation_is_refused_up_front(greys, augment, message):
    with pytest.raises(InputError, match=message):
        training_iterator(greys, 4, augment=augment)


def turning(draw):
    return lambda images: fn.rotate(images, angle=draw(), keep_size=True, fill_value=0)


def drawn(folder, draw, seed=0):
    """The first batch, and the kinds of the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        iterator = training_iterator(folder, 8, augment=turning(draw), seed=seed)
    kinds = [finding.kind for finding in iterator._findings]
    assert len(kinds) == sum(each.category is DrawWarning for each in caught)
    return np.asarray(next(iterator).images), kinds


@pytest.mark.parametrize(
    "draw, kinds",
    [
        (lambda: fn.random.uniform(range=[0.0, 90.0]), []),
        (lambda: random.uniform(0, 90), ["drawn-once"]),
        (lambda: float(np.random.uniform(0, 90)), ["drawn-once"]),
        (lambda: float(np.random.default_rng().uniform(0, 90)), ["drawn-once"]),
        (lambda: fn.random.uniform(range=[0.0, 90.0], seed=42), ["fixed-seed"]),
        (lambda: fn.random.uniform(range=[0.0, 90.0], seed=random.randrange(10**6)), []),
        (
            lambda: fn.random.uniform(range=[0.0, random.random()], seed=1),
            ["drawn-once", "fixed-seed"],
        ),
    ],
)
def test_a_seed_decides_the_draws_and_those_that_repeat_get_a_warning(greys, draw, kinds):
    (first, found), (second, _) = drawn(greys, draw), drawn(greys, draw)
    assert found == kinds and np.array_equal(first, second)


def test_a_draw_at_first_use_and_dalis_own_augmentations_get_no_warning(greys):
    set_up = functools.cache(random.random)  # as a library may, when it is imported

    def draw():
        set_up()
        return fn.random.uniform(range=[0.0, 90.0])

    assert drawn(greys, draw)[1] == []
    wrapped = functools.partial(AUGMENTATIONS["trivial-augment"])
    assert training_iterator(greys, 8, augment=wrapped)._findings == []


def test_draws_that_no_seed_reaches_get_a_warning(greys):
    assert drawn(greys, lambda: int.from_bytes(os.urandom(3), "big") / 1000)[1] == ["unseeded"]


def test_crops_stay_unmirrored_without_flip(reader, jpegs):
    iterator = training_iterator(
        jpegs, 40, reader=reader, preprocess=Preprocess(crop=24, flip=False)
    )
    batch = next(iterator)
    assert not np.asarray(batch.crops)[:, 4].any()
    assert problems_of(iterator, batch) == []
