from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from unit.datasets.making import encoded, pack, put

from dalisuite.datasets.origins import read_origins
from dalisuite.datasets.twins import find_twins


def shoot(subjects, shots, common=0.0):
    """Each subject at several exposures. `common` is how much of a pattern all of them share."""
    random = np.random.default_rng(0)
    shared = random.random((12, 12))
    for subject in range(subjects):
        pattern = common * shared + (1 - common) * random.random((12, 12))
        pattern = np.asarray(Image.fromarray(pattern).resize((64, 48), Image.Resampling.BILINEAR))
        for shot in range(shots):
            pixels = pattern * random.uniform(90, 240) + random.normal(6, 2, pattern.shape)
            file = f"data/{subject % 2}/s{subject}_{shot}.jpg"
            put(file, encoded(pixels.clip(0, 255).astype(np.uint8), "JPEG"))


def twins(**settings):
    pack("data", split=True, **settings)
    return find_twins(Path("out/train"), [Path("out/test")])[0]


@pytest.mark.parametrize("shots, share", [(5, 0.9), (30, 0.5)])
def test_other_shots_of_a_subject_are_twins_until_they_are_grouped(shots, share):
    shoot(300 // shots, shots)
    found = twins()
    assert found["looked_at"] == 60 and found["found"] > 60 * share and found["pairs"]
    test, train = (read_origins(Path("out", split)) for split in ("test", "train"))
    assert all(test[a].split("_")[0] == train[b].split("_")[0] for a, b in found["pairs"])
    assert twins(group_pattern=r"s(\d+)_")["found"] == 0


def test_images_that_all_look_alike_are_no_twins():
    shoot(300, 1, common=0.85)
    assert twins()["found"] == 0


def test_blank_images_and_a_tiny_training_split_raise_no_alarm():
    for index in range(10):
        put(f"data/{index % 2}/{index}.png", encoded(np.full((8, 8), 20 * index, np.uint8)))
    assert twins() == {"looked_at": 2, "found": 0, "pairs": []}
