"""How a config's keys are read and checked. An experiment's are in `formats/experiments.py`."""

import dataclasses
import re
import typing
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from dalisuite.common.settings import Count, Listed, Number, Settings, Text, Whole, Word
from dalisuite.datasets.spec import DatasetSpec, Pattern
from dalisuite.environments.variables import is_secret
from dalisuite.formats.experiments import ProgramKeys, SharedKeys, TrainingKeys
from dalisuite.formats.kinds import acceptable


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


def _with_score(pattern: str) -> str:
    compiled = re.compile(pattern)
    if compiled.groups == 1 and "samples" in compiled.groupindex:
        raise ValueError("it needs a group for the score, beside the one named samples")
    return pattern


def _seconds(text: str) -> float:
    part = r"(\d+(?:\.\d+)?) *([smhd]) *"
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    if not (seconds := sum(float(number) * _UNITS[unit] for number, unit in parts)):
        raise ValueError(f"give a time over 0 with its unit, as in 90m or 1h30m, not {text!r}")
    return seconds


_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
Duration = Annotated[float, BeforeValidator(lambda value: _seconds(str(value)))]
Variables = Annotated[dict[str, Word], AfterValidator(_variables)]
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[Listed[Word], AfterValidator(_distinct)]
Seed = Annotated[Whole, Field(ge=0, lt=2**31)]
Seeds = Annotated[Listed[Seed], Field(min_length=1, max_length=1000), AfterValidator(_distinct)]
Share = Annotated[Number, Field(ge=0, le=1)]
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


_BY_TYPE: dict[Any, Any] = {int: Whole, float: Number, str: Text, list[str]: Listed[Word]}
_BY_KEY = {
    "seeds": Seeds,
    "env": Variables,
    "time_limit": Duration,
    "accept": Annotated[Listed[Word], AfterValidator(acceptable)],
    "inputs": Listed[Text],
    "accuracy_pattern": Annotated[Pattern, AfterValidator(_with_score)],
    "tags": dict[Annotated[str, AfterValidator(_curve)], Text],
    "model_args": dict[str, Annotated[Any, BeforeValidator(_argument)]],
    "preprocess": Preprocess,
}


def _checking(keys: type[SharedKeys]) -> type[Settings]:
    """A model that reads those keys as users write them. The defaults stay with `keys`."""
    fields: dict[str, Any] = {}
    for key in dataclasses.fields(keys):
        parts = typing.get_args(key.type)
        kind = parts[0] if type(None) in parts else key.type
        read_as = _BY_KEY.get(key.name) or _BY_TYPE.get(kind, kind)
        fields[key.name] = (read_as, Field(None, **key.metadata["limits"]))
    return create_model(keys.__name__, __base__=Settings, **fields)


Program, Training = _checking(ProgramKeys), _checking(TrainingKeys)


class Storage(Settings):
    endpoint_url: Word | None = None
    anon: bool | None = None
    profile: Word | None = None
    requester_pays: bool | None = None


class Dataset(DatasetSpec):
    storage_options: Storage | None = None  # type: ignore[assignment]  # `pack` takes more


class Packages(Settings):
    flax: Listed[Text] = []
    paxml: Listed[Text] = []


class Images(Settings):
    flavour: Literal["auto", "cpu", "cuda"] = "auto"
    flax: Text | None = None
    paxml: Text | None = None
    packages: Packages = Field(default_factory=Packages)


class Bench(Settings):
    datasets: Names = []
    repeats: Whole = Field(7, ge=5)
    seconds: Number = Field(2, gt=0)


class Root(Settings):
    select: Names = Field(min_length=1)
    seeds: Seeds | None = None
    device: Literal["auto", "cpu", "gpu"] = "auto"
    env: Variables | None = None
    time_limit: Duration | None = None
    images: Images = Field(default_factory=Images)
    datasets: dict[Name, Dataset]
    experiments: dict[Name, dict[str, Any]]
    """Each is checked as a `Program` or a `Training`, once its sweep is unfolded."""
    bench: Bench = Field(default_factory=Bench)
