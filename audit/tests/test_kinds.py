"""Faulty programs, each with a sound twin. `bad` chooses between the two."""

import made
import numpy as np
import pytest
from auditing import audit, draw, found, iterator, pipeline
from nvidia.dali import fn, ops, pipeline_def, types

import daliaudit

pytestmark = pytest.mark.filterwarnings(
    "ignore:Please set `reader_name`", "ignore::DeprecationWarning"
)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CASES = []


def case(expected):
    def register(program):
        CASES.append(pytest.param(program, expected, id=program.__name__))
        return program

    return register


class Data:
    def __init__(self, root):
        self.root = root
        self.files = made.class_folders(root / "photos", 60)
        self.masks = made.class_folders(root / "masks", 60, made.mask, "pgm")
        self._readers = {}

    def reader(self, kind, name, count):
        if (key := f"{kind}-{name}-{count}") not in self._readers:
            self._readers[key] = made.reader(kind, self.root / key, count)
        return self._readers[key]

    def loader(self, split, change=lambda x: x, kind="tfrecord", count=30, policy="FILL", **how):
        read = self.reader(kind, split, count)
        how = {"random_shuffle": split == "train", "pad_last_batch": True, **how}
        seed = how.pop("pipeline_seed", None)

        def graph():
            images, labels = read(name="r", **how)
            return change(images), labels

        return iterator(pipeline(graph, seed=seed), policy)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return Data(tmp_path_factory.mktemp("data"))


def from_source(source, batch=5, **how):
    def graph():
        return fn.external_source(source, num_outputs=2, batch=False, **how)

    return iterator(pipeline(graph, batch), reader_name=None)


def order(*seed, count=60):
    return np.random.default_rng(seed).permutation(count)


def sample(number, label=None):
    return made.pixels(number), np.int32([number % 3 if label is None else label])


def source_of(choose, count=60):
    def source(at):
        if at.idx_in_epoch >= count:
            raise StopIteration
        return choose(at)

    return source


@case("warning epoch")
def drift_without_padding(data, bad):
    draw(data.loader("train", kind="mxnet", count=33, pad_last_batch=not bad))


@case("fault epoch")
def drift_across_reshuffled_epochs(data, bad):
    how = {"random_shuffle": False, "shuffle_after_epoch": True, "pad_last_batch": not bad}
    draw(
        data.loader("train", kind="numpy", count=51, policy="DROP" if bad else "FILL", **how),
        epochs=7,
    )


@case("fault epoch")
def the_same_tail_is_always_dropped(data, bad):
    draw(
        data.loader(
            "train", count=54, policy="DROP" if bad else "FILL", initial_fill=1, kind="numpy"
        )
    )


@case("fault epoch")
def a_generator_is_used_up(data, bad):
    def batches():
        for start in range(0, 20, 5):
            yield [made.pixels(number) for number in range(start, start + 5)]

    pipe = pipeline(lambda: fn.external_source(batches, cycle="no" if bad else "raise"))
    draw(iterator(pipe, outputs=1, reader_name=None))


@case("fault epoch")
def a_source_draws_with_replacement(data, bad):
    def choose(at):
        return sample(order(at.epoch_idx, at.idx_in_epoch * bad)[at.idx_in_epoch])

    draw(from_source(source_of(choose)))


@case("fault epoch")
def a_source_with_a_size_draws_with_replacement(data, bad):
    def choose(at):
        return sample(order(at.epoch_idx, at.idx_in_epoch * bad)[at.idx_in_epoch])

    def graph():
        return fn.external_source(source_of(choose), num_outputs=2, batch=False)

    draw(iterator(pipeline(graph), reader_name=None, size=60))


@case("fault padding")
def evaluation_drifts(data, bad):
    draw(data.loader("train"), data.loader("val", count=31 - (not bad), pad_last_batch=False))


@case("warning padding")
def evaluation_is_padded(data, bad):
    draw(data.loader("train"), data.loader("val", kind="webdataset", count=30 + bad))


@case("fault padding")
def a_bare_loop_rounds_its_steps_down(data, bad):
    train = pipeline(lambda: data.reader("coco", "train", 30)(random_shuffle=True))
    val = pipeline(data.reader("coco", "val", 23))
    for _ in range(2):
        for pipe, steps in ((train, 6), (val, 23 // 5 + (not bad))):
            for _step in range(steps):
                pipe.run()


@case("fault padding")
def a_source_stops_within_a_batch(data, bad):
    draw(
        data.loader("train"),
        from_source(source_of(lambda at: sample(at.idx_in_epoch), 20 + 3 * bad)),
    )


@case("fault padding")
def each_shard_is_told_the_whole_size(data, bad):
    read = data.reader("file", "val", 30)
    pipe = pipeline(lambda: read(shard_id=0, num_shards=2, stick_to_shard=True))
    draw(data.loader("train"), iterator(pipe, reader_name=None, size=30 if bad else 15))


@case("fault shards")
def two_pipelines_of_an_iterator_take_one_shard(data, bad):
    def shard(number):
        how = {"shard_id": number * (not bad), "num_shards": 2, "random_shuffle": True}
        return pipeline(lambda: data.reader("caffe2", "train", 30)(name="r", **how), 5, number)

    draw(iterator([shard(0), shard(1)]), epochs=1)


def listed(files, **how):
    return iterator(pipeline(lambda: fn.readers.file(files=files, name="r", **how)))


@case("fault overlap")
def the_validation_list_is_cut_wrongly(data, bad):
    draw(listed(data.files[:40], random_shuffle=True), listed(data.files[40 - 5 * bad :]))


@case("fault overlap")
def one_part_of_the_training_data_leaks(data, bad):
    parts = [listed(data.files[start : start + 20], random_shuffle=True) for start in (0, 20)]
    draw(*parts, listed(data.files[40 - 5 * bad :]), epochs=1)


@case("fault overlap")
def each_fold_is_also_trained_on(data, bad):
    for fold in range(3):
        held = data.files[fold::3]
        rest = [file for file in data.files if file not in held[bad * 5 :]]
        draw(listed(rest, random_shuffle=True), listed(held), epochs=1)


@case("warning overlap")
def training_data_is_scored_beside_validation(data, bad):
    also = [data.loader("train", random_shuffle=False)] * bad
    draw(data.loader("train"), data.loader("val"), *also)


@case("fault overlap")
def two_sources_share_samples(data, bad):
    train = from_source(source_of(lambda at: sample(order(at.epoch_idx)[at.idx_in_epoch])))
    draw(train, from_source(source_of(lambda at: sample(at.idx_in_epoch + 60 - 10 * bad), 20)))


def pairs(data, masks, **how):
    def graph():
        images = fn.readers.file(files=data.files, name="r", random_shuffle=True, seed=3)[0]
        return images, fn.readers.file(files=masks, **{"random_shuffle": True, "seed": 3, **how})[0]

    pipeline(graph).build()


@case("fault pairs")
def only_the_images_are_shuffled(data, bad):
    pairs(data, data.masks, random_shuffle=not bad)


@case("fault pairs")
def the_masks_are_listed_in_another_order(data, bad):
    pairs(data, data.masks[:: -1 if bad else 1])


@case("fault pairs")
def a_mask_is_missing(data, bad):
    pairs(data, data.masks[bad:])


@case("fault pairs")
def two_stores_share_no_seed(data, bad):
    def graph():
        reads = [data.reader("tfrecord", name, 30) for name in ("train", "val")]
        return [read(random_shuffle=True, seed=1 + n * bad)[0] for n, read in enumerate(reads)]

    pipeline(graph).build()


@case("fault labels")
def a_source_shuffles_its_images_and_not_its_labels(data, bad):
    def choose(at):
        number = order(at.epoch_idx)[at.idx_in_epoch]
        return sample(number, at.idx_in_epoch % 3 if bad else None)

    draw(from_source(source_of(choose)))


@case("fault labels")
def validation_lacks_a_class_folder(data, bad):
    root = data.root / f"lacking-{bad}"
    for name in made.CLASSES[bad:]:
        (root / name).mkdir(parents=True)
        (root / name / "a.ppm").write_bytes(made.encoded(made.pixels(0)))
    pipeline(data.reader("file_list", "train", 30)).build()
    pipeline(
        lambda: (fn.decoders.image((read := fn.readers.file(file_root=root))[0]), read[1])
    ).build()


@case("warning shuffle")
def sorted_records_meet_a_small_buffer(data, bad):
    draw(data.loader("train", kind="mxnet", count=120, initial_fill=2 if bad else 1024), epochs=1)


@case("fault same-draws")
def each_epoch_builds_the_pipeline_with_one_seed(data, bad):
    for epoch in range(2):
        draw(data.loader("train", pipeline_seed=1 if bad else epoch), epochs=1)


@case("warning same-draws")
def all_shards_have_one_seed(data, bad):
    def graph(shard):
        how = {"shard_id": shard, "num_shards": 2, "random_shuffle": True}
        images, labels = data.reader("tfrecord", "train", 30)(name="r", **how)
        return fn.flip(images, horizontal=fn.random.coin_flip()), labels

    pipes = [pipeline(lambda n=n: graph(n), 5, n, seed=1 + n * (not bad)) for n in range(2)]
    draw(iterator(pipes))


@case("fault scale")
def arithmetic_with_a_unit_mean(data, bad):
    data.loader("train", lambda x: ((x if bad else x / 255) - MEAN) / STD)


@case("fault scale")
def pixels_are_divided_and_then_given_a_mean_for_255(data, bad):
    def normalised(images):
        images = images * (1 / 255) if bad else images
        return fn.crop_mirror_normalize(images, mean=list(MEAN * 255), std=list(STD * 255))

    data.loader("train", normalised)


@case("fault scale")
def arrays_of_bytes_are_given_a_unit_mean(data, bad):
    scale = 1 if bad else 255
    draw(
        data.loader(
            "train", lambda x: fn.normalize(x, mean=0.5 * scale, stddev=0.2 * scale), "numpy"
        )
    )


@case("fault scale")
def arrays_from_0_to_1_are_given_a_mean_for_255(data, bad):
    def graph():
        images = fn.external_source(lambda: [made.pixels(9) / np.float32(255)] * 5, layout="HWC")
        scale = 255 if bad else 1
        return fn.crop_mirror_normalize(images, mean=list(MEAN * scale), std=list(STD * scale))

    pipe = pipeline(graph)
    pipe.run(), pipe.run()


def normalised(images, **how):
    return fn.crop_mirror_normalize(images, **{"mean": [120, 110, 100], "std": [60], **how})


@case("fault preprocessing")
def validation_is_not_centred(data, bad):
    mean = np.float32([120, 110, 100]) * (not bad)
    val = data.loader("val", lambda x: fn.transpose((x - mean) / 60, perm=[2, 0, 1]))
    draw(data.loader("train", normalised), val)


@case("fault preprocessing")
def validation_has_its_channels_last(data, bad):
    val = data.loader("val", lambda x: normalised(x, output_layout="HWC" if bad else "CHW"))
    draw(data.loader("train", normalised), val)


@case("fault preprocessing")
def only_training_is_converted_to_bgr(data, bad):
    def converted(images):
        return ops.ColorSpaceConversion(device="gpu", image_type=types.RGB, output_type=types.BGR)(
            images
        )

    draw(data.loader("train", converted), data.loader("val", fn.copy if bad else converted))


@case("warning preprocessing")
def validation_is_resized_without_antialiasing(data, bad):
    train = data.loader("train", lambda x: fn.random_resized_crop(x, size=6))
    draw(train, data.loader("val", lambda x: fn.resize(x, size=[6, 6], antialias=not bad)))


@case("fault random-test")
def validation_is_mirrored(data, bad):
    def mirrored(probability):
        return lambda x: normalised(x, mirror=fn.random.coin_flip(probability=probability))

    draw(data.loader("train", mirrored(0.5)), data.loader("val", mirrored(0.5 * bad)), epochs=1)


@case("fault random-test")
def a_branch_of_validation_is_random(data, bad):
    @pipeline_def(batch_size=5, num_threads=1, device_id=0, enable_conditionals=True)
    def validation(read):
        images, labels = read(name="r")
        if fn.random.coin_flip(probability=float(bad), dtype=types.BOOL):
            images = fn.noise.gaussian(images, stddev=9)
        return images, labels

    draw(data.loader("train"), iterator(validation(data.reader("tfrecord", "val", 30))))


@case("warning mask-blended")
def masks_are_rotated_with_interpolation(data, bad):
    def graph():
        masks = fn.decoders.image(fn.readers.file(files=data.masks)[0], output_type=types.GRAY)
        return fn.rotate(
            masks, angle=20, interp_type=types.INTERP_LINEAR if bad else types.INTERP_NN
        )

    pipeline(graph).run()


@case("warning mask-blended")
def masks_of_a_source_are_resized_with_interpolation(data, bad):
    def graph():
        masks = fn.external_source(
            lambda: [made.mask(n)[..., None] for n in range(5)], layout="HWC"
        )
        return fn.resize(masks, size=[21, 21], **({} if bad else {"interp_type": types.INTERP_NN}))

    pipeline(graph).run()


@pytest.mark.parametrize("program, expected", CASES)
def test_a_faulty_program_gets_its_kind_and_its_twin_nothing(data, program, expected):
    report = audit(lambda: program(data, True))
    assert found(report) == [expected]
    assert all(
        f.file.endswith(("test_kinds.py", "made.py", "auditing.py")) for f in report.findings
    )
    assert audit(lambda: program(data, False)).findings == []


def test_the_cases_cover_every_kind_but_that_of_the_stand_in():
    assert {each.values[1].split()[1] for each in CASES} == daliaudit.KINDS.keys() - {"device"}


def mixup_reads_one_list_twice(data):
    pairs(data, data.files, seed=4)


def a_labelled_and_an_unlabelled_reader(data):
    def graph():
        labelled = data.reader("tfrecord", "train", 30)(random_shuffle=True, name="r")[0]
        return data.reader("mxnet", "train", 33)(random_shuffle=True)[0], labelled

    draw(iterator(pipeline(graph)))


def a_source_augments_in_python(data):
    def choose(at):
        image, label = sample(order(at.epoch_idx)[at.idx_in_epoch])
        return image[
            :: np.random.default_rng([at.epoch_idx, at.idx_in_epoch]).choice([1, -1])
        ].copy(), label

    draw(from_source(source_of(choose)))


def a_source_makes_up_new_samples(data):
    draw(from_source(source_of(lambda at: sample(60 * at.epoch_idx + at.idx_in_epoch))))


def a_source_holds_copies(data):
    draw(from_source(source_of(lambda at: sample(order(at.epoch_idx)[at.idx_in_epoch] % 20))))


def two_sources_give_indices(data):
    train = from_source(source_of(lambda at: (order(at.epoch_idx)[at.idx_in_epoch], np.int32(0))))
    draw(train, from_source(source_of(lambda at: (np.int64(at.idx_in_epoch), np.int32(0)), 20)))


def dot(number):
    volume = np.zeros((64, 64), np.int32)
    volume.flat[number * 7] = 1
    return volume


def train_and_evaluate_on(choose):
    train = from_source(source_of(lambda at: choose(order(at.epoch_idx)[at.idx_in_epoch])))
    draw(train, from_source(source_of(lambda at: choose(60 + at.idx_in_epoch), 20)))


def a_source_has_masks_that_are_large_and_mostly_alike(data):
    train_and_evaluate_on(lambda number: (made.pixels(number), dot(number % 4)))


def a_source_has_samples_that_are_nearly_empty(data):
    train_and_evaluate_on(lambda number: (dot(number), np.int32([number % 3])))


def two_runs_are_compared_on_purpose(data):
    draw(data.loader("train", pipeline_seed=1), epochs=1)
    draw(data.loader("train", pipeline_seed=1), epochs=1)


def training_data_is_looked_at_in_order(data):
    next(data.loader("train", random_shuffle=False))
    draw(data.loader("train", normalised))


def evaluation_has_noise_for_a_generator(data):
    val = pipeline(
        lambda: (data.reader("file", "val", 30)(name="r")[0], fn.random.normal(shape=[4]))
    )
    draw(data.loader("train"), iterator(val), epochs=1)


def a_prefetcher_asks_once_past_the_end(data):
    pipe = pipeline(lambda: data.reader("file", "train", 30)(name="r", random_shuffle=True))
    batches = iterator(pipe, auto_reset=False)
    for _ in range(2):
        draw(batches, epochs=1)
        assert next(batches, None) is None


def constants_have_a_type(data):
    draw(data.loader("train", lambda x: (x - types.Constant(128).int16()) / types.Constant(64.0)))


def a_binary_mask_is_centred(data):
    files = made.class_folders(data.root / "binary", 9, lambda n: made.mask(n) // 200, "pgm")
    pipeline(lambda: (fn.decoders.image(fn.readers.file(files=files)[0]) - 0.5) * 2).run()


def grey_images_with_a_plain_background_are_resized(data):
    def image(number):
        return np.pad(made.pixels(number)[..., 1], 8)

    files = made.class_folders(data.root / "grey", 9, image, "pgm")
    pipeline(
        lambda: fn.resize(fn.decoders.image(fn.readers.file(files=files)[0]), size=[40, 40])
    ).run()


SOUND = [
    mixup_reads_one_list_twice,
    a_labelled_and_an_unlabelled_reader,
    a_source_augments_in_python,
    a_source_makes_up_new_samples,
    a_source_holds_copies,
    two_sources_give_indices,
    a_source_has_masks_that_are_large_and_mostly_alike,
    a_source_has_samples_that_are_nearly_empty,
    two_runs_are_compared_on_purpose,
    training_data_is_looked_at_in_order,
    evaluation_has_noise_for_a_generator,
    a_prefetcher_asks_once_past_the_end,
    constants_have_a_type,
    a_binary_mask_is_centred,
    grey_images_with_a_plain_background_are_resized,
]


@pytest.mark.parametrize("program", SOUND)
def test_a_sound_program_that_looks_like_a_faulty_one_gets_nothing(data, program):
    report = audit(lambda: program(data))
    assert report.pipelines and report.findings == []


def test_where_nothing_tells_training_from_evaluation_no_fault_is_guessed(data):
    report = audit(lambda: draw(data.loader("val", count=31, policy="DROP")))
    assert not report.faults and "training or for evaluation" in report.unchecked[0].message
