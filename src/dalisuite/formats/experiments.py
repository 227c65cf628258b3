"""Every key of an experiment, with its type, default and limits. config/README.md explains them.

The config, the plan and the job all use this one definition.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

PROGRAM_KEYS = ("script", "notebook", "command")


def key(default: Any = None, names_run: bool = True, **limits: float) -> Any:
    """`limits` are those of pydantic's `Field`.

    A key that only says which data a run takes, or how it is saved or judged, does not name the
    run, so changing it retrains nothing.
    """
    metadata = {"names_run": names_run, "limits": limits}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class SharedKeys:
    framework: Literal["flax", "paxml"] = key("flax")
    dataset: str = key("", names_run=False)
    devices: int = key(1, ge=1, le=1024)
    threads: int | None = key(names_run=False, ge=1, le=1024)
    seeds: list[int] = key([0], names_run=False)
    min_accuracy: float = key(0, names_run=False, ge=0, le=1)
    validation: float = key(0, names_run=False, ge=0, lt=1)
    accept: list[str] = key([], names_run=False)
    time_limit: float | None = key(names_run=False)
    """In seconds."""
    folds: int | None = key(names_run=False, ge=2, le=100)
    env: dict[str, str] | None = key()
    inputs: list[str] | None = key()


@dataclass(frozen=True)
class ProgramKeys(SharedKeys):
    script: str | None = key()
    notebook: str | None = key()
    command: list[str] | None = key(min_length=1)
    args: list[str] | None = key()
    accuracy_tag: str | None = key("test/accuracy", names_run=False)
    accuracy_pattern: str | None = key(names_run=False)
    tags: dict[str, str] = key({}, names_run=False)
    watch: bool | None = key()


@dataclass(frozen=True)
class TrainingKeys(SharedKeys):
    model: str = key("cnn")
    model_args: dict[str, Any] = key({})
    pretrained: str | None = key()
    finetune: Literal["head", "all"] | None = key()
    augment: str | None = key()
    reader: Literal["indexed", "caffe2"] = key("indexed")
    epochs: int | None = key(ge=1)
    steps: int | None = key(ge=1)
    batch_size: int = key(64, ge=1)
    processes: int = key(1, ge=1, le=1024)
    parallelism: Literal["jit", "pmap"] = key("jit")
    optimizer: str = key("adamw")
    learning_rate: float = key(0.002, gt=0)
    schedule: Literal["one-cycle", "constant"] = key("one-cycle")
    momentum: float = key(0.9, ge=0, lt=1)
    weight_decay: float = key(0, ge=0)
    label_smoothing: float = key(0, ge=0, lt=1)
    precision: Literal["float32", "bfloat16"] | None = key()
    class_weights: Literal["balanced"] | None = key()
    metric: Literal["accuracy", "balanced_accuracy"] | None = key()
    min_balanced_accuracy: float = key(0, names_run=False, ge=0, le=1)
    keep: Literal["last", "best"] | None = key()
    eval_every: int = key(1, ge=1)
    checkpoint_every: int = key(500, names_run=False, ge=1)
    preprocess: dict[str, Any] = key({})


@dataclass(frozen=True)
class Combination:
    of: str
    """The sweep."""
    values: dict[str, Any]


@dataclass(frozen=True)
class Fold:
    of: str
    """The experiment."""
    number: int


@dataclass(frozen=True)
class Experiment(ProgramKeys, TrainingKeys):
    """One experiment of a resolved config, in which sweeps and folds are unfolded."""

    sweep: Combination | None = None
    fold: Fold | None = None

    @property
    def is_program(self) -> bool:
        return any(getattr(self, name) for name in PROGRAM_KEYS)

    @property
    def has_accuracy(self) -> bool:
        return not self.is_program or bool(self.accuracy_tag or self.accuracy_pattern)

    @property
    def settings(self) -> dict[str, Any]:
        """The keys that name its runs. They are all that a job is told."""
        own = dataclasses.fields(ProgramKeys if self.is_program else TrainingKeys)
        names = {"processes", *(field.name for field in own if field.metadata["names_run"])}
        if not self.keep:  # then it only ranks
            names.discard("metric")
        values = {name: getattr(self, name) for name in sorted(names)}
        return {name: value for name, value in values.items() if value is not None}
