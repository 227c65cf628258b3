"""Bring weights from Hugging Face into the cache, and from there or a folder to the jobs."""

import shutil
from pathlib import Path

from dalisuite.common.digests import remembered_sha256
from dalisuite.common.files import replacing
from dalisuite.environments import cache
from dalisuite.environments.weights import description
from dalisuite.environments.weights.description import CARD, CONFIGS, TENSORS, read_weights
from dalisuite.environments.weights.sources import Source
from dalisuite.errors import InputError


def provide(source: Source) -> None:
    """Jobs get a copy, so that a working folder keeps its weights whatever the cache does."""
    folder = Path(source.folder)
    origin = Path(source.name).expanduser() if source.local else ensure_cached(source)
    record = source.local or read_weights(origin)
    assert record
    with replacing(folder / TENSORS) as scratch:
        shutil.copyfile(origin / TENSORS, scratch)
    record.write(folder)


def is_whole(folder: Path) -> bool:
    record, tensors = read_weights(folder), folder / TENSORS
    return bool(record and tensors.is_file() and remembered_sha256(tensors) == record.sha256)


def ensure_cached(source: Source) -> Path:
    return cache.ensure(source.cached, lambda scratch: _download(source.name, scratch), is_whole)


def _download(name: str, folder: Path) -> None:
    from huggingface_hub import errors, hf_hub_download, model_info

    repository, _, asked = name.partition("@")
    try:
        info = model_info(repository, revision=asked or None, timeout=60)
        files = {file.rfilename for file in info.siblings or ()}
        for file in files & {*CONFIGS, CARD}:
            hf_hub_download(repository, file, revision=info.sha, local_dir=folder)
        description.architecture(folder, name)  # refuse before the large file comes
        if TENSORS in files:
            hf_hub_download(repository, TENSORS, revision=info.sha, local_dir=folder)
    except InputError:
        raise
    except Exception as error:  # the hub's client raises those of its HTTP library too
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        step = "check the network, or name a folder that holds the model's files"
        if isinstance(error, errors.HfHubHTTPError):
            step = "check the name, and set HF_TOKEN if the model is private or gated"
        raise InputError(
            f"{name} is no folder here, and Hugging Face does not deliver it ({cause}); {step}"
        ) from None
    description.describe(folder, name, info.sha).write(folder)
