"""Every key of a config, with its type, its limits and its default. See config/README.md."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dalisuite.common.settings import Count, Listed, Number, Settings, Text, Whole, Word
from dalisuite.datasets.spec import DatasetSpec, Pattern
from dalisuite.runtime.variables import is_secret


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", text):
        raise ValueError(f"the name {text!r} may hold only letters, digits, '.', '_' and '-'")
    return text


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("a value stands twice")
    return values


def _argument(value: Any) -> Any:
    """YAML takes 1e-3 for text."""
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+", value)
    return float(value) if is_number else value


def _variables(given: dict[str, str]) -> dict[str, str]:
    for name, value in given.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in value:
            raise ValueError(f"{name!r} cannot be a variable with this value")
        if is_secret(name, value):
            raise ValueError(
                f"{name} looks like a secret, and a config is stored with its results; "
                f"export APPTAINERENV_{name} in its place"
            )
    return given


def _curve(name: str) -> str:
    if not re.fullmatch("(train|validation|test)/(accuracy|loss|samples)", name):
        raise ValueError("a curve is train, validation or test, then /accuracy, /loss or /samples")
    return name


Variables = Annotated[dict[str, Word], AfterValidator(_variables)]
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[Listed[Word], AfterValidator(_distinct)]
Seed = Annotated[Whole, Field(ge=0, lt=2**31)]
Seeds = Annotated[Listed[Seed], Field(min_length=1, max_length=1000), AfterValidator(_distinct)]
Share = Annotated[Number, Field(ge=0, le=1)]
UnderOne = Annotated[Number, Field(ge=0, lt=1)]
OverZero = Annotated[Number, Field(gt=0, le=1)]


class Preprocess(Settings):
    crop: Count | None = Field(None, le=4096)
    resize: Count | None = Field(None, le=8192)
    min_area: OverZero | None = None
    preset: Literal["unit", "symmetric", "mnist", "imagenet"] | None = None
    mean: Listed[Share] | None = Field(None, min_length=1, max_length=3)
    std: Listed[OverZero] | None = Field(None, min_length=1, max_length=3)
    layout: Literal["NHWC", "NCHW"] | None = None
    dtype: Literal["float32", "float16", "uint8"] | None = None
    flip: bool | None = None
    random_crop: bool | None = None
    pad_channels: bool | None = None


class Experiment(Settings):
    framework: Literal["flax", "paxml"] = "flax"
    dataset: Word
    devices: Count | None = Field(None, le=1024)
    threads: Count | None = Field(None, le=1024)
    seeds: Seeds = [0]
    min_accuracy: Share = 0
    validation: UnderOne = 0
    folds: Whole | None = Field(None, ge=2, le=100)
    env: Variables | None = None
    inputs: Listed[Text] | None = None


class Program(Experiment):
    script: Text | None = None
    notebook: Text | None = None
    command: Listed[Word] | None = Field(None, min_length=1)
    args: Listed[Word] | None = None
    accuracy_tag: Text = "test/accuracy"
    accuracy_pattern: Pattern | None = None
    tags: dict[Annotated[str, AfterValidator(_curve)], Text] | None = None
    watch: bool | None = None


class Training(Experiment):
    model: Word = "cnn"
    model_args: dict[str, Annotated[Any, BeforeValidator(_argument)]] = {}
    pretrained: Text | None = None
    finetune: Literal["head", "all"] | None = None
    augment: Word | None = None
    sweep: dict[str, Any] | None = None
    reader: Literal["indexed", "caffe2"] = "indexed"
    epochs: Count = 5
    steps: Count | None = None
    batch_size: Count = 64
    processes: Count = Field(1, le=1024)
    parallelism: Literal["jit", "pmap"] | None = None
    optimizer: Word = "adamw"
    learning_rate: Number = Field(0.002, gt=0)
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    momentum: UnderOne = 0.9
    weight_decay: Number = Field(0, ge=0)
    label_smoothing: UnderOne = 0
    precision: Literal["float32", "bfloat16"] | None = None
    class_weights: Literal["balanced"] | None = None
    metric: Literal["accuracy", "balanced_accuracy"] | None = None
    min_balanced_accuracy: Share | None = None
    keep: Literal["last", "best"] | None = None
    eval_every: Count = 1
    checkpoint_every: Count = 500
    preprocess: Preprocess = Field(default_factory=Preprocess)


class Storage(Settings):
    endpoint_url: Word | None = None
    anon: bool | None = None
    profile: Word | None = None
    requester_pays: bool | None = None


class Dataset(DatasetSpec):
    storage_options: Storage | None = None  # type: ignore[assignment]  # `pack` takes more


class Packages(Settings):
    flax: Listed[Text] | None = None
    paxml: Listed[Text] | None = None


class Images(Settings):
    flavour: Literal["auto", "cpu", "cuda"] = "auto"
    flax: Text | None = None
    paxml: Text | None = None
    packages: Packages | None = None


class Bench(Settings):
    datasets: Names = []
    repeats: Whole = Field(7, ge=5)
    seconds: Number = Field(2, gt=0)


class Root(Settings):
    select: Names = Field(min_length=1)
    seeds: Seeds | None = None
    device: Literal["auto", "cpu", "gpu"] = "auto"
    env: Variables | None = None
    images: Images = Field(default_factory=Images)
    datasets: dict[Name, Dataset]
    experiments: dict[Name, dict[str, Any]]
    """Each is checked as a `Program` or a `Training`, once its sweep is unfolded."""
    bench: Bench = Field(default_factory=Bench)
