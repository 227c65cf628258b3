"""`predict` gives a model the pixels that evaluation gave it, whatever made its training data."""

import json
import random
import runpy

import numpy as np
from unit.datasets.making import FORMATS, encoded, pack, put, write_lmdb
from working import run_tests

from dalisuite.datasets.bad_samples import BadSamples
from dalisuite.datasets.streaming import unlabelled_images
from dalisuite.formats import saved_model
from dalisuite.models import predicting
from dalisuite.paths import PACKAGE

# The package around it needs DALI, which only the images have.
Preprocess = runpy.run_path(str(PACKAGE / "loading" / "preprocess.py"))["Preprocess"]
CASES, IMAGES = 48, 4
OF_ONE_SIZE = ["idx", "npz", "npy"]
OF_ANY_SIZE = ["folders", "csv", "parquet", "tfrecord", "webdataset", "raw lmdb", "zip"]


def source_of(folder, draw):
    """A source, and the keys that it needs."""
    kind = draw.choice([*OF_ONE_SIZE, *OF_ANY_SIZE, *["deep", "jpeg"] * 3])
    noise, channels = np.random.default_rng(draw.getrandbits(32)), draw.choice([1, 3])
    sizes = [(draw.randint(6, 60), draw.randint(6, 60)) for _ in range(IMAGES - 1)] + [(5, 90)]
    sizes = [draw.choice(sizes)] * IMAGES if kind in OF_ONE_SIZE or draw.random() < 0.3 else sizes
    samples = [
        (noise.integers(0, 256, (*size, channels), np.uint8), n % 2) for n, size in enumerate(sizes)
    ]
    if kind == "raw lmdb":
        return write_lmdb(folder, samples, np.asarray), {"channel_order": "bgr"}
    if kind in FORMATS:
        return FORMATS[kind](folder, samples), {"channel_order": draw.choice([None, "bgr"])}
    for n, (pixels, label) in enumerate(samples):
        is_deep = kind == "deep"
        data = (
            encoded(pixels[..., 0].astype(np.uint16) * 16) if is_deep else encoded(pixels, "JPEG")
        )
        put(folder / str(label) / f"{n}.{'png' if is_deep else 'jpg'}", data)
    return folder, {"bit_depth": draw.choice([None, 12, 12]), "accept": ["bit-depth"]}


def write_case(folder, draw):
    source, keys = source_of(folder / "source", draw)
    packs = [source]
    for depth in range(draw.randint(1, 3)):
        keys |= {
            "size": draw.choice([None, [draw.randint(6, 24), draw.randint(6, 24)]]),
            "channels": draw.choice([None, None, 1, 3]),
            "encoding": draw.choice([None, "raw", "png", "jpeg"]),
        }
        keys["shorter_side"] = None if keys["size"] else draw.choice([None, draw.randint(6, 24)])
        manifest, keys = pack(packs[-1], folder / str(depth), **keys), {}
        packs.append(folder / str(depth))
    crop = draw.choice([8, 12, *([None] if manifest.shape[0] else [])])
    how = {"crop": crop, "resize": crop and draw.choice([None, crop, 20])}
    how |= {"preset": draw.choice(["unit", "mnist"]), "dtype": draw.choice(["uint8", "float32"])}
    how |= {"layout": draw.choice(["NHWC", "NCHW"]), "pad_channels": draw.random() < 0.3}
    steps = saved_model.preprocessing(
        manifest, Preprocess(**how), draw.choice(["caffe2", "indexed"])
    )
    steps = json.loads(json.dumps(steps))
    description = saved_model.Description("flax", "mlp", {}, ["a"], [], steps, "", {})
    for name, given in {"of source": source, "of pack": draw.choice(packs[1:])}.items():
        faults = BadSamples()
        images = predicting.readable([str(given)], unlabelled_images, description, {}, faults)
        [written] = predicting._packs(((image, 0) for image in images), description, folder)
        written.folder.rename(folder / name)
        assert not faults
    case = {"packed": str(packs[-1]), "preprocess": how, "preprocessing": steps}
    put(folder / "case.json", json.dumps(case))


def test_over_sources_packing_keys_and_preprocessing(tmp_path):
    for seed in range(CASES):
        write_case(tmp_path / "cases" / str(seed), random.Random(seed))
    cases = {"APPTAINERENV_CASES": str(tmp_path / "cases")}
    run_tests("flax", "test_both_paths.py", tmp_path / "scratch", **cases)
