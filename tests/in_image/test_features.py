"""A frozen backbone runs once for each image, unless its pixels change."""

import json

import jax
import numpy as np
import packed
import pytest
from safetensors.numpy import save_file

from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness import checksums
from dalisuite.in_image.training.harness.job_iterators import _of_images, arrays_of, open_split
from dalisuite.in_image.training.pretrained import frozen
from dalisuite.in_image.training.pretrained.finetuning import Finetuning
from dalisuite.loading import Preprocess

SAMPLES = 11


def job_of(folder, augment=None, random_crop=False):
    """Its backbone is a ResNet's stem alone."""
    random, backbone = np.random.default_rng(0), {"mean": [0.4] * 3, "std": [0.2] * 3}
    norm = {f"bn1.{part}": np.ones(5) for part in ("weight", "bias", "running_mean", "running_var")}
    save_file(
        {"conv1.weight": random.normal(size=(5, 3, 3, 3)), **norm}, folder / "model.safetensors"
    )
    record = {"backbone": {"kind": "resnet18", "features": 5, **backbone}, "crop": 16, "resize": 20}
    (folder / "weights.json").write_text(json.dumps(record))
    given = {"batch_size": 4, "reader": "indexed"}
    given |= {"finetune": "head", "augment": augment, "preprocess": {"random_crop": random_crop}}
    splits = dict.fromkeys(["train", "test"], packed.photos(folder / "data", SAMPLES))
    return Job(folder.name, 0, given, "cpu", folder / "run", splits, {}, {}, {}, 1, 1, str(folder))


def layouts():
    devices = jax.devices()[:2]
    mesh = jax.sharding.Mesh(np.array(devices), "data")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
    return {"one": {}, "pmap": {"devices": devices}, "jit": {"sharding": sharding}}


@pytest.mark.parametrize(
    "split, layout, settings, passes",
    [
        ("train", "one", {}, 1),
        ("train", "pmap", {}, 1),
        ("test", "jit", {"augment": "shift", "random_crop": True}, 1),
        ("train", "one", {"augment": "shift"}, 3),
        ("train", "jit", {"random_crop": True}, 3),
    ],
)
def test_features_are_those_of_the_delivered_pixels(tmp_path, split, layout, settings, passes):
    job, computed = job_of(tmp_path, **settings), []
    extract, tuning = frozen.extractor(job, None), Finetuning(job)

    def counted(images, wanted):
        computed.extend(np.flatnonzero(wanted))
        return extract(images, wanted)

    iterator = open_split(job, split, **layouts()[layout])
    iterator.extract = counted
    direct = jax.jit(lambda x: tuning.backbone(tuning.published, x.reshape(4, 16, 16, 3)))
    # A second iterator goes on reading pixels, where the first may stop.
    plain = _of_images(job, split, **layouts()[layout])
    for epoch in range(3):
        for batch, read in zip(iterator.epoch(), plain.epoch(), strict=True):
            mask, given = np.ravel(batch.mask), np.asarray(arrays_of(batch)["images"])
            assert given.shape == (*batch.mask.shape, 5)
            wanted = direct(Preprocess(**job.preprocess).model_input(np.asarray(read.images), 3))
            np.testing.assert_allclose(given.reshape(4, 5)[mask], wanted[mask], atol=1e-4)
            sums = (checksums.sample_checksums(b.ids, b.images, b.labels) for b in (batch, read))
            np.testing.assert_array_equal(*sums)
            assert (batch.images.shape == read.images.shape) == (epoch < passes)
    assert len(computed) == passes * SAMPLES
