"""What `pretrained:` names, and where its files are kept. Nothing here uses the network."""

import re
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.files import value_sha256
from dalisuite.environments.weights.description import Weights, describe, read_weights
from dalisuite.errors import InputError
from dalisuite.formats.runs import NOT_FETCHED
from dalisuite.paths import cache_dir

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.ASCII)


@dataclass(frozen=True)
class Source:
    name: str
    label: str
    """Names its folders. That of a local folder changes with the content."""
    local: Weights | None = None
    """The description of a local folder."""

    @property
    def folder(self) -> str:
        """Where jobs read it."""
        return f"resources/weights/{self.label}"

    @property
    def cached(self) -> Path:
        return cache_dir() / "weights" / self.label

    @property
    def digest(self) -> str:
        record = self.local or read_weights(Path(self.folder)) or read_weights(self.cached)
        return record.digest if record else NOT_FETCHED


def source_of(name: str) -> Source:
    """A folder that exists comes before a Hugging Face model of the same name."""
    folder = Path(name).expanduser()
    if (folder / "model/model.json").is_file() and not (folder / "config.json").exists():
        raise InputError(f"{name} is a run's folder; name its model, {folder / 'model'}")
    if folder.is_dir():
        record = describe(folder, name, None)
        return Source(name, f"local-{value_sha256(vars(record))[:12]}", record)
    if folder.exists():
        raise InputError(
            f"{name} is a file; name the folder with config.json and model.safetensors"
        )
    if not _HUB_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} is neither a folder (paths count from the working folder) nor a "
            "Hugging Face name such as timm/resnet18.a1_in1k"
        )
    return Source(name, f"{short_name(name)}-{value_sha256(name)[:12]}")


def short_name(name: str) -> str:
    last = Path(name.partition("@")[0]).name
    return re.sub(r"[^A-Za-z0-9_.-]", "_", last).lstrip(".-")[:60] or "pretrained"
