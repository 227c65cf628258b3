"""Say what a folder of published weights holds, or refuse it. See docs/pretrained.md."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from dalisuite.common.digests import remembered_sha256
from dalisuite.common.files import value_sha256
from dalisuite.common.text import printable, some
from dalisuite.errors import InputError
from dalisuite.formats import saved_model
from dalisuite.formats.backbones import BACKBONES, Architecture, Unfollowed, own_name

FORMAT_VERSION = 1
TENSORS, CARD = "model.safetensors", "README.md"
CONFIGS = ("config.json", "preprocessor_config.json")
_SUPPORTED = f"dalisuite takes {', '.join(BACKBONES)}"


def describe(folder: Path, name: str, revision: str | None) -> dict[str, Any]:
    """The content of `weights.json`."""
    if (folder / saved_model.DESCRIPTION).is_file():
        return _of_a_run(folder, name)
    found = architecture(folder, name)
    _require_tensors(folder / TENSORS, name, found)
    decisive = {
        "revision": revision,
        "sha256": remembered_sha256(folder / TENSORS),
        "backbone": found.backbone,
        "crop": found.crop,
        "resize": found.resize,
    }
    return _record(name, _licence(folder / CARD), decisive)


def _of_a_run(folder: Path, name: str) -> dict[str, Any]:
    model, tensors = saved_model.read_description(folder), folder / TENSORS
    if not model.backbone:
        raise InputError(f"{name} did not start from `pretrained` weights, so it has no backbone")
    if not tensors.is_file() or remembered_sha256(tensors) != model.weights_sha256:
        raise InputError(f"{name}: {TENSORS} is missing, cut off or changed; copy the model again")
    decisive = {"revision": None, "sha256": model.weights_sha256, "backbone": model.backbone}
    decisive |= {key: model.preprocessing[key] for key in ("crop", "resize")}
    return _record(
        name, model.origin["pretrained"]["licence"], decisive | {"classes": model.classes}
    )


def _record(name: str, licence: str, decisive: dict[str, Any]) -> dict[str, Any]:
    known = {"format_version": FORMAT_VERSION, "name": name, "licence": licence}
    return {**known, **decisive, "digest": value_sha256(decisive)}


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
    kind = config.get("architecture") or config.get("architectures") or config.get("model_type")
    kind = printable(str(kind[0] if isinstance(kind, list) else kind or "unnamed"))[:100]
    changed = f" with {changes[0]}" if changes else ""
    raise InputError(f"{name} has the architecture {kind}{changed}; {_SUPPORTED}")


def lacks_tensors(name: str) -> InputError:
    return InputError(
        f"{name} has no {TENSORS}. Pickled weights (.bin, .pth) can run code, so dalisuite never "
        "opens them; choose weights that are published as safetensors"
    )


def _read_json(path: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise InputError(f"{name} has no {path.name}, which says what the weights are") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: {path.name} is damaged ({error}); download it again") from None


def _require_tensors(path: Path, name: str, architecture: Architecture) -> None:
    from safetensors import SafetensorError, safe_open

    from dalisuite.datasets.kinds import impostor

    if not path.is_file():
        raise lacks_tensors(name)
    try:
        with safe_open(path, "numpy") as tensors:
            found = {own_name(architecture.backbone["kind"], key) for key in tensors.keys()}
    except SafetensorError as error:
        with open(path, "rb") as file:
            cause = impostor(file.read(512)) or f"is damaged or cut off ({error}); fetch it again"
        raise InputError(f"{name}: {TENSORS} {cause}") from None
    wanted = architecture.tensors
    extra = sorted(filter(None, found - set(wanted)))
    for verb, names in (("lacks", [key for key in wanted if key not in found]), ("adds", extra)):
        if names:
            raise InputError(
                f"{name}: {TENSORS} is not what its config says, as it {verb} {some(names, 3)}; "
                f"{_SUPPORTED}"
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
