"""Train a Praxis model from DALI iterators, with Paxml's own trainer."""

from __future__ import annotations

import importlib.metadata
import warnings
from typing import Any

from absl import flags
from paxml import base_experiment, tasks_lib
from paxml.train import train_and_evaluate
from praxis import pax_fiddle

from dalisuite.loading import Preprocess
from dalisuite.training.evidence import Evidence
from dalisuite.training.job import Job
from dalisuite.training.meter import Meter
from dalisuite.training.paxml import hooks
from dalisuite.training.paxml.inputs import DaliInput, DaliInputSpecs
from dalisuite.training.paxml.models import MODELS
from dalisuite.training.paxml.optimizers import optimizer_for


class Experiment(base_experiment.BaseExperiment):
    def __init__(self, job: Job, observers: hooks.Observers) -> None:
        self.job, self.observers = job, observers
        self.preprocess = Preprocess(**job.preprocess)

    def input_for(self, split: str, kind: type, **more: Any) -> pax_fiddle.Config:
        return pax_fiddle.Config(
            kind,
            name=split,
            folder=str(self.job.splits[split]),
            batch_size=self.job.settings.batch_size,
            preprocess=self.preprocess,
            threads=self.job.threads,
            is_training=split == "train",
            input_random_seed=self.job.seed,
            **more,
        )

    def datasets(self) -> list[pax_fiddle.Config]:
        return [
            self.input_for(split, hooks.ObservedInput, observers=lambda: self.observers)
            for split in self.job.splits
        ]

    def get_input_specs_provider_params(self) -> pax_fiddle.Config:
        # Paxml draws a batch from a second input to learn the shapes. No model consumes it.
        return pax_fiddle.Config(DaliInputSpecs, input_p=self.input_for("train", DaliInput))

    def task(self) -> pax_fiddle.Config:
        job, task = self.job, pax_fiddle.Config(tasks_lib.SingleTask, name="classify")
        task.model = pax_fiddle.Config(
            MODELS[job.settings.model],
            name="model",
            image_shape=job.image_shape,
            num_classes=len(job.manifest.classes),
            preprocess=self.preprocess,
            label_smoothing=job.settings.label_smoothing,
        )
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

    def train_programs(self) -> list[hooks.ObservedTraining]:
        return [hooks.ObservedTraining(self.observers)]

    def eval_programs(self) -> list[hooks.ObservedEvaluation]:
        return [hooks.ObservedEvaluation(split, self.observers) for split in self.eval_datasets()]


def train(job: Job) -> dict[str, Any]:
    # Otherwise Paxml stores each evaluation's outputs, and after a restart skips those.
    flags.FLAGS(["paxml", "--pax_only_aggregate_summaries"])
    warnings.filterwarnings("ignore", "Explicitly requested dtype float64")  # at each summary
    observers = hooks.Observers(job, Meter(job), Evidence(job))
    train_and_evaluate(
        Experiment(job, observers),
        job.folder,
        maybe_use_persistence_checkpointing=False,
        eval_on_test=True,
    )
    versions = {name: importlib.metadata.version(name) for name in ("paxml", "praxis")}
    outcome = observers.evidence.finish(observers.weights)
    return {**outcome, **observers.meter.summary(), "versions": versions}
