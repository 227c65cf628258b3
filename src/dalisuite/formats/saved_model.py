"""What a `model/` folder holds. Jobs write it, and `predict` and `export` read it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dalisuite.formats import versioned
from dalisuite.formats.records import Form, Manifest, as_form

FORMAT_VERSION = 1
FOLDER, DESCRIPTION, WEIGHTS = "model", "model.json", "model.safetensors"


@dataclass(frozen=True)
class Code:
    """Where the user's code lies, from the model's folder."""

    file: str
    imports_from: str
    """What stands for the working folder."""
    modules: dict[str, str] = field(default_factory=dict)
    """The folder of each top-level module that it imports."""


@dataclass(frozen=True)
class Recipe:
    """What a run trained, and on which images. A `Description` is made from it."""

    framework: str
    model: str
    manifest: Manifest
    preprocess: dict[str, Any]
    """The arguments of `loading.Preprocess`."""
    reader: str
    origin: dict[str, Any]
    model_args: dict[str, Any] = field(default_factory=dict)
    backbone: dict[str, Any] | None = None


@dataclass(frozen=True)
class Description:
    framework: str
    model: str
    """A built-in name, `FILE.py:Name`, or the name of pretrained weights."""
    model_args: dict[str, Any]
    classes: list[str]
    input_shape: list[int]
    preprocessing: dict[str, Any]
    weights_sha256: str
    origin: dict[str, Any]
    backbone: dict[str, Any] | None = None
    code: Code | None = None
    format_version: int = FORMAT_VERSION


def preprocessing(manifest: Manifest, preprocess: Any, reader: str) -> dict[str, Any]:
    """What packing, and then evaluation with this `loading.Preprocess`, did to an image."""
    mean, std = preprocess.statistics(manifest.channels)
    forms = manifest.forms
    earlier = forms if forms[-1].shorter_side else forms[:-1]
    last_size = next((f.size for f in reversed(forms) if f.size or f.shorter_side), None)
    size = (last_size and list(last_size)) if preprocess.crop else manifest.shape[:2]
    packing = {"size": size, "channels": manifest.channels, "encoding": manifest.encoding}
    if forms[0].bit_depth:
        packing["bit_depth"] = forms[0].bit_depth
    if any(form.channel_order == "bgr" for form in forms):
        packing["channel_order"] = "bgr"
    return {
        "packing": packing,
        **({"earlier": list(map(asdict, earlier))} if earlier else {}),
        "resize": preprocess.shorter_side if preprocess.crop else None,
        "crop": preprocess.crop,
        "mean": [round(value / 255, 7) for value in mean.tolist()],
        "std": [round(value / 255, 7) for value in std.tolist()],
        "dtype": preprocess.dtype,
        "reader": reader,
    }


def forms_in(preprocessing: dict[str, Any]) -> list[Form]:
    """Those that make of a source's image what the model was trained on, in order."""
    return [as_form(one) for one in (*preprocessing.get("earlier", []), preprocessing["packing"])]


def read_description(folder: Path) -> Description:
    build = versioned.fields_of(Description)
    return versioned.read(folder / DESCRIPTION, FORMAT_VERSION, build, "copy the model again")
