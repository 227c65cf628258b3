"""Train a Praxis model from DALI iterators, with Paxml's own trainer."""

import warnings
from typing import Any

from absl import flags
from paxml import base_experiment, tasks_lib
from paxml.train import train_and_evaluate
from praxis import pax_fiddle, py_utils

from dalisuite.in_image.jobs import stopping
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness.model_folder import save_model
from dalisuite.in_image.training.harness.observer import Observer
from dalisuite.in_image.training.paxml.classifier import classifier_for, network_variables
from dalisuite.in_image.training.paxml.inputs import DaliInput, InputSpecs
from dalisuite.in_image.training.paxml.observed import ObservedEvaluation, ObservedTraining
from dalisuite.in_image.training.paxml.optimizers import optimizer_for


class Experiment(base_experiment.BaseExperiment):
    def __init__(self, job: Job, observer: Observer) -> None:
        self.job, self.observer = job, observer
        self.model = classifier_for(job)
        self.training = ObservedTraining(observer)

    def datasets(self) -> list[pax_fiddle.Config]:
        return [
            pax_fiddle.Config(
                DaliInput,
                name=split,
                is_training=split == "train",
                batch_size=self.job.settings.batch_size // self.job.settings.processes,
                observer=lambda: self.observer,
            )
            for split in self.job.splits
        ]

    def get_input_specs_provider_params(self) -> pax_fiddle.Config:
        # By default Paxml builds the training input a second time, only to learn its shapes.
        return pax_fiddle.Config(InputSpecs, observer=lambda: self.observer)

    def task(self) -> pax_fiddle.Config:
        job = self.job
        task = pax_fiddle.Config(tasks_lib.SingleTask, name="classify", model=self.model.clone())
        task.summary_verbosity = 0
        train = task.train
        train.learner.loss_name = "loss"
        train.learner.optimizer = optimizer_for(job)
        train.learner.grad_norm_summary = train.learner.var_norm_summary = False
        train.learner.enable_skip_step_on_gradient_anomalies = False  # a divergence should show
        train.num_train_steps = job.steps
        train.random_seed = job.seed
        train.enforce_input_specs = False  # our batches come with a device axis

        train.summary_interval_steps = job.log_interval
        train.summary_accumulate_interval_steps = 1
        train.async_summary_writing = False  # a step's logs are on disk before its checkpoint
        train.variable_norm_summary = False
        train.eval_interval_steps = job.eval_interval
        train.eval_skip_train = True

        train.save_interval_steps = job.checkpoint_interval
        train.save_max_to_keep = 2
        train.enable_input_checkpointing = True
        return task

    def train_programs(self) -> list[ObservedTraining]:
        return [self.training]

    def eval_programs(self) -> list[ObservedEvaluation]:
        return [ObservedEvaluation(split, self.observer) for split in self.eval_datasets()]


def train(job: Job) -> dict[str, Any]:
    # Otherwise Paxml stores each evaluation's outputs, and after a restart skips those.
    flags.FLAGS(["paxml", "--pax_only_aggregate_summaries"])
    warnings.filterwarnings("ignore", "Explicitly requested dtype float64")  # at each summary
    observer = Observer(job)
    experiment = Experiment(job, observer)
    train_and_evaluate(
        experiment, job.folder, maybe_use_persistence_checkpointing=False, eval_on_test=True
    )
    stopping.require_finished(job, experiment.training.step)
    weights = py_utils.maybe_unreplicate_for_fully_replicated(experiment.training.weights)
    save_model(job, network_variables(observer.scores.kept(weights)), observer.trained_on())
    return observer.finish(weights)
