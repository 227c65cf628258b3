import dataclasses
import io
import itertools
import resource
import sys

import numpy as np
import packed
import pytest
from nvidia.dali import fn
from PIL import Image

from dalisuite.errors import InputError
from dalisuite.formats.records import encode_record, write_pack
from dalisuite.loading import Audit, Preprocess, evaluation_iterator, pipelines, training_iterator

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    return packed.photos(tmp_path_factory.mktemp("jpegs"), 24)


def by_hand(sample):
    """Shorter side to 80, the middle 64, ImageNet's statistics."""
    image = Image.open(io.BytesIO(packed.encoded(packed.photo(sample), "jpeg")))
    size = np.floor(np.array(image.size) * 80 / min(image.size) + 0.5).astype(int)
    pixels = np.asarray(image.resize(tuple(size), Image.Resampling.BILINEAR)) / 255
    left, top = np.ceil((size - 64) / 2).astype(int)
    return (pixels[top : top + 64, left : left + 64] - MEAN) / STD


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_evaluation_agrees_with_pillow_and_numpy(reader, jpegs, dtype, layout, pad):
    preprocess = Preprocess(64, 80, preset="imagenet", dtype=dtype, layout=layout, pad_channels=pad)
    images = np.asarray(
        next(evaluation_iterator(jpegs, 24, reader=reader, preprocess=preprocess)).images
    )
    assert images.dtype == dtype
    images = images.transpose(0, 2, 3, 1) if layout == "NCHW" else images
    assert images.shape == (24, 64, 64, 4 if pad else 3)
    assert not images[..., 3:].any()
    grey_levels = np.abs(images[..., :3] - [by_hand(s) for s in range(24)]) * STD * 255
    assert grey_levels.mean(axis=(1, 2, 3)).max() < 0.5
    assert grey_levels.max() < 3


@pytest.mark.parametrize("encoding", ["raw", "png"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_whole_images_give_one_model_input_in_any_form(reader, tmp_path, encoding, channels, dtype):
    packed.numbered(tmp_path, 5, encoding, channels=channels)
    expected = (np.stack([packed.pixels_of(s, 4, channels) for s in range(5)]) / 255 - 0.25) / 2
    for layout, pad in itertools.product(["NHWC", "NCHW"], [False, True]):
        how = Preprocess(mean=[0.25], std=[2], dtype=dtype, layout=layout, pad_channels=pad)
        images = next(evaluation_iterator(tmp_path, 5, reader=reader, preprocess=how)).images
        assert images.shape[1 if layout == "NCHW" else 3] == (4 if pad else channels)
        np.testing.assert_allclose(how.model_input(images, channels), expected, atol=1e-6)


@pytest.mark.parametrize("encoding", ["jpeg", "raw"])
def test_random_crops_vary_match_their_records_and_resume(reader, tmp_path, encoding):
    def make():
        return training_iterator(
            tmp_path, 8, reader=reader, preprocess=Preprocess(48, preset="imagenet")
        )

    packed.photos(tmp_path, 20, encoding)
    iterator, resumed = make(), make()
    audit, batches = Audit(iterator), list(itertools.islice(iterator, 7))
    for batch in batches:
        audit.compare(batch)
    assert audit.summary()["compared"] == 48 and audit.summary()["problems"] == []
    crops = np.concatenate([batch.crops[batch.mask] for batch in batches])
    assert len(np.unique(crops, axis=0)) == 48 and 0.25 < crops[:, 4].mean() < 0.75
    resumed.set_state(iterator.get_state())
    for _ in range(4):
        np.testing.assert_array_equal(next(resumed).images, next(iterator).images)


@pytest.mark.parametrize("encoding", ["jpeg", "png", "raw"])
def test_the_indexed_readers_crops_agree_with_pillow(tmp_path, encoding):
    how = Preprocess(64, dtype="uint8")
    packed.photos(tmp_path, 24, encoding)
    batch = next(training_iterator(tmp_path, 24, preprocess=how, reader="indexed"))
    for sample, crop, image in zip(
        batch.ids.tolist(), batch.crops.tolist(), batch.images, strict=True
    ):
        top, left, height, width, flip = crop
        stored = packed.encoded(packed.photo(sample), "jpeg" if encoding == "jpeg" else "png")
        window = Image.open(io.BytesIO(stored)).crop((left, top, left + width, top + height))
        expected = np.asarray(window.resize((64, 64), Image.Resampling.BILINEAR), int)
        grey_levels = np.abs(np.asarray(image) - expected[:, :: 1 - 2 * flip])
        assert grey_levels.mean() < 0.5 and grey_levels.max() < 3


@pytest.mark.parametrize("encoding", ["jpeg", "raw"])
def test_without_the_quicker_resizer_dali_resizes_as_on_a_gpu(tmp_path, monkeypatch, encoding):
    monkeypatch.setitem(sys.modules, "cykooz_resizer", None)
    monkeypatch.setitem(sys.modules, "dalisuite.loading.simd_resize", None)
    packed.photos(tmp_path, 8, encoding)
    iterator = training_iterator(tmp_path, 8, preprocess=Preprocess(48), reader="indexed")
    audit = Audit(iterator)
    audit.compare(next(iterator))
    assert audit.summary()["compared"] == 8 and audit.summary()["problems"] == []


@pytest.mark.parametrize("make", [training_iterator, evaluation_iterator])
@pytest.mark.parametrize("field, word", [("images", "pixels"), ("labels", "label")])
def test_the_audit_notices_a_shifted_field(jpegs, make, field, word):
    iterator = make(jpegs, 8, preprocess=Preprocess(48))
    audit, batch = Audit(iterator), next(iterator)
    audit.compare(batch)
    assert audit.summary()["problems"] == []
    audit.compare(dataclasses.replace(batch, **{field: np.roll(getattr(batch, field), 1, 0)}))
    problems = audit.summary()["problems"]
    assert problems and all(word in problem for problem in problems)


def test_mixed_sizes_need_a_crop_and_statistics_must_fit(jpegs):
    with pytest.raises(InputError, match="differ in size"):
        evaluation_iterator(jpegs, 4)
    with pytest.raises(InputError, match="3 channel"):
        evaluation_iterator(jpegs, 4, preprocess=Preprocess(32, mean=[0.1, 0.2]))


def as_png(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "png")
    return stream.getvalue()


@pytest.mark.parametrize("encoding", ["png", "raw"])
def test_a_thin_image_gives_its_middle_in_little_memory(reader, tmp_path, encoding):
    images = []
    for length, width in [(10_000, 1), (10_001, 1), (6_000, 3)]:
        ramp = (40 * (np.arange(length) - (length - 1) / 2) + 128).clip(0, 255).astype(np.uint8)
        images += [wide := np.tile(ramp[:, None], (width, 1, 3)), wide.swapaxes(0, 1)]
    stored = images if encoding == "raw" else list(map(as_png, images))
    packed.write(tmp_path, stored, [0] * 6, 1, [None, None, 3], encoding)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for make, random_crop in [
        (evaluation_iterator, False),
        *((training_iterator, r) for r in (False, True)),
    ]:
        how = Preprocess(112, 128, dtype="uint8", random_crop=random_crop)
        iterator = make(tmp_path, 6, preprocess=how, reader=reader)
        audit, batch = Audit(iterator), next(iterator)
        audit.compare(batch)
        assert audit.summary()["problems"] == []
        for sample, image in zip(batch.ids.tolist(), np.asarray(batch.images), strict=True):
            rise = 40 * min(images[sample].shape[:2]) * (np.arange(112) - 55.5) / 128
            row = image[:, 0, 0] if sample % 2 else image[0, :, 0]
            assert random_crop or np.abs(row - (128 + rise)).max() < 1.5
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 300 << 10  # in KiB


def test_other_images_keep_their_pixels_their_draws_and_their_stored_states(
    reader, jpegs, monkeypatch
):
    def make():
        how = Preprocess(48, dtype="uint8", random_crop=False)
        return training_iterator(jpegs, 8, preprocess=how, reader=reader, augment=mirror)

    def mirror(images):
        return fn.flip(images, horizontal=fn.random.coin_flip())

    with monkeypatch.context() as patch:  # the pipeline that resizes every image whole
        patch.setattr(pipelines, "fitted", lambda shards, state: shards)
        whole = make()
    fresh, resumed = make(), make()
    for _ in range(3):
        np.testing.assert_array_equal(next(fresh).images, next(whole).images)
    for earlier in (whole, fresh):
        resumed.set_state(earlier.get_state())
        resumed.set_state(resumed.get_state())
        np.testing.assert_array_equal(next(resumed).images, next(earlier).images)


@pytest.mark.parametrize("reader", ["caffe2", "indexed"])
def test_decoding_whole_gives_right_crops_and_a_state_keeps_its_way(reader, jpegs, monkeypatch):
    """A GPU decodes whole. A stored state decides for itself, since it must fit the operators."""

    def iterator():
        how = {"preprocess": Preprocess(crop=32, dtype="uint8"), "augment": "shift"}
        return training_iterator(jpegs, 8, reader=reader, **how)

    by_region, fitted = iterator(), pipelines.fitted
    as_on_a_gpu = {"shards": {}, "decodes_whole": True}
    with monkeypatch.context() as patch:
        patch.setattr(pipelines, "fitted", lambda shards, _: fitted(shards, as_on_a_gpu))
        whole = iterator()
    for ours, theirs in itertools.islice(zip(whole, by_region, strict=False), 2):
        np.testing.assert_array_equal(ours.ids, theirs.ids)
        audit = Audit(whole)
        audit.compare(ours)
        assert audit.summary()["problems"] == []
    for source in (whole, by_region):
        state, resumed = source.get_state(), iterator()
        assert state.get("decodes_whole", False) == (source is whole)
        resumed.set_state(state)
        np.testing.assert_array_equal(next(resumed).images, next(source).images)


@pytest.mark.parametrize("reader", ["caffe2", "indexed"])
def test_a_pack_whose_last_page_ends_with_no_zero_byte_is_read(tmp_path, reader):
    records = [encode_record(np.full((9, 9, 1), 200, np.uint8), 1)] * 200
    write_pack(tmp_path, records, samples=200, classes=["a", "b"], shape=[9, 9, 1], encoding="raw")
    batches = evaluation_iterator(tmp_path, 50, reader=reader)
    assert sum(int(batch.mask.sum()) for batch in batches) == 200
