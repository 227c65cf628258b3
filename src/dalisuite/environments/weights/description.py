"""Say what a folder of published weights holds, or refuse it. See docs/pretrained.md."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dalisuite.common.digests import remembered_sha256
from dalisuite.common.files import value_sha256, write_json
from dalisuite.common.text import printable, some
from dalisuite.errors import InputError
from dalisuite.formats import saved_model, versioned
from dalisuite.formats.backbones import BACKBONES, Architecture, Json, Unfollowed, own_name

FORMAT_VERSION = 1
RECORD, TENSORS, CARD = "weights.json", "model.safetensors", "README.md"
CONFIGS = ("config.json", "preprocessor_config.json")
_SUPPORTED = f"dalisuite takes {', '.join(BACKBONES)}"


@dataclass(frozen=True)
class Weights:
    """The content of `weights.json`."""

    name: str
    licence: str
    revision: str | None
    sha256: str
    backbone: Json
    crop: int
    resize: int
    classes: Sequence[str] = ()
    """Of a run's model, whose head can be used again."""

    @property
    def digest(self) -> str:
        """Of all that can change a result."""
        decisive = asdict(self)
        del decisive["name"], decisive["licence"]
        if not self.classes:
            del decisive["classes"]
        return value_sha256(decisive)

    def write(self, folder: Path) -> None:
        known = {"format_version": FORMAT_VERSION, "digest": self.digest}
        write_json(folder / RECORD, known | asdict(self))


def read_weights(folder: Path) -> Weights | None:
    """None if the record is absent or damaged."""
    return versioned.read_if_whole(folder / RECORD, FORMAT_VERSION, versioned.fields_of(Weights))


def describe(folder: Path, name: str, revision: str | None) -> Weights:
    if (folder / saved_model.DESCRIPTION).is_file():
        return _of_a_run(folder, name)
    found = architecture(folder, name)
    _require_tensors(folder / TENSORS, name, found)
    licence, sha256 = _licence(folder / CARD), remembered_sha256(folder / TENSORS)
    return Weights(name, licence, revision, sha256, found.backbone, found.crop, found.resize)


def _of_a_run(folder: Path, name: str) -> Weights:
    model, tensors = saved_model.read_description(folder), folder / TENSORS
    if not model.backbone:
        raise InputError(f"{name} did not start from `pretrained` weights, so it has no backbone")
    if not tensors.is_file() or remembered_sha256(tensors) != model.weights_sha256:
        raise InputError(f"{name}: {TENSORS} is missing, cut off or changed; copy the model again")
    licence = model.origin["pretrained"]["licence"]
    crop, resize = model.preprocessing["crop"], model.preprocessing["resize"]
    sha256 = model.weights_sha256
    return Weights(name, licence, None, sha256, model.backbone, crop, resize, model.classes)


def architecture(folder: Path, name: str) -> Architecture:
    config = _read_json(folder / CONFIGS[0], name)
    kind = config.get("architecture") or config.get("model_type")
    changes = [key for key in ("model_args", "use_swiglu_ffn") if config.get(key)]
    try:
        if kind in BACKBONES and not changes:
            found = BACKBONES[kind].describe(config, lambda file: _read_json(folder / file, name))
            return replace(found, backbone={"kind": kind, **found.backbone})
    except InputError:
        raise
    except Unfollowed as setting:
        raise InputError(
            f"{name}: its config sets {setting.key} to {json.dumps(setting.value)[:100]}, and "
            f"dalisuite follows only {' or '.join(map(json.dumps, setting.followed))}; choose "
            "other weights, or change that setting in a copy of their folder"
        ) from None
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise InputError(
            f"{name}: its config lacks or garbles a setting ({error}); use the publisher's files"
        ) from None
    named = printable(str(config.get("architectures") or kind or "unnamed")).strip("[']")[:100]
    changed = f" with {changes[0]}" if changes else ""
    raise InputError(f"{name} has the architecture {named}{changed}; {_SUPPORTED}")


def _read_json(path: Path, name: str) -> Json:
    try:
        settings = dict(json.loads(path.read_bytes()))
        # The fast processors of transformers save each setting that they do not have as null.
        return {key: value for key, value in settings.items() if value is not None}
    except FileNotFoundError:
        raise InputError(f"{name} has no {path.name}, which says what the weights are") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: {path.name} is damaged ({error}); download it again") from None


def _require_tensors(path: Path, name: str, architecture: Architecture) -> None:
    from safetensors import SafetensorError, safe_open

    from dalisuite.datasets.signatures import impostor

    if not path.is_file():
        raise InputError(
            f"{name} has no {TENSORS}. Pickled weights (.bin, .pth) can run code, so dalisuite "
            "never opens them; choose weights that are published as safetensors"
        )
    try:
        with safe_open(path, "numpy") as tensors:
            names = [own_name(architecture.backbone["kind"], key) for key in tensors.keys()]
    except SafetensorError as error:
        with open(path, "rb") as file:
            cause = impostor(file.read(512)) or f"is damaged or cut off ({error}); fetch it again"
        raise InputError(f"{name}: {TENSORS} {cause}") from None
    found, wanted = set(filter(None, names)), set(architecture.tensors)
    for verb, odd in (("lacks", wanted - found), ("adds", found - wanted)):
        if odd:
            raise InputError(
                f"{name}: {TENSORS} is not what its config says, as it {verb} "
                f"{some(sorted(odd), 3)}; {_SUPPORTED}"
            )


def _licence(card: Path) -> str:
    import yaml
    from huggingface_hub import metadata_load

    try:
        metadata = metadata_load(card) or {}
    except (OSError, ValueError, yaml.YAMLError):
        metadata = {}
    licence = metadata.get("license_name") or metadata.get("license") or "not stated"
    return ", ".join(map(str, licence)) if isinstance(licence, list) else str(licence)
