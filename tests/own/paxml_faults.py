"""With this file's layer, Paxml does what it does by default: it scores one batch."""

from dalisuite.in_image.training.paxml.models import CNN  # noqa: F401
from dalisuite.in_image.training.paxml.train import Experiment

datasets = Experiment.datasets


def with_one_batch(experiment):
    inputs = datasets(experiment)
    for each in inputs:
        each.eval_loop_num_batches = 1
    return inputs


Experiment.datasets = with_one_batch
