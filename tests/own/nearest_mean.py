"""A training script that needs no framework, so that it starts in a moment."""

import argparse
from pathlib import Path

import numpy as np
from tensorboard.summary import Writer

from dalisuite.formats.records import decode_record, open_records

parser = argparse.ArgumentParser()
for flag in ("--train", "--test", "--logdir"):
    parser.add_argument(flag, type=Path)
parser.add_argument("--seed", type=int)
parser.add_argument("--noise", type=float, default=0, help="added to the class means")
parser.add_argument("--tag", default="test/accuracy")
parser.add_argument("--scale", type=float, default=1)
parser.add_argument("--skip", type=int, default=0, help="test samples to leave out")
options = parser.parse_args()


def read(folder):
    with open_records(folder) as records:
        images, labels = zip(*(decode_record(value) for _, value in records.cursor()), strict=True)
    return np.reshape(images, (len(images), -1)).astype(float), np.array(labels)


images, labels = read(options.train)
means = np.array([images[labels == label].mean(0) for label in range(labels.max() + 1)])
means += np.random.default_rng(options.seed).normal(0, options.noise, means.shape)
images, labels = (array[options.skip :] for array in read(options.test))
guesses = np.linalg.norm(images[:, None] - means, axis=-1).argmin(-1)
logs = Writer(str(options.logdir))
logs.add_scalar(options.tag, options.scale * (guesses == labels).mean(), 1)
logs.add_scalar("test/samples", len(labels), 1)
logs.close()
