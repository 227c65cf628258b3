"""Bring weights from Hugging Face into the cache, and from there or a folder to the jobs."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from dalisuite.common.digests import remembered_sha256
from dalisuite.common.files import replacing, write_json
from dalisuite.errors import InputError
from dalisuite.weights import description
from dalisuite.weights.description import CARD, CONFIGS, TENSORS
from dalisuite.weights.sources import RECORD, Source, read_record


def provide(source: Source) -> None:
    """Jobs get a copy, so that a working folder keeps its weights whatever the cache does."""
    folder = Path(source.folder)
    origin = Path(source.name).expanduser() if source.local else ensure_cached(source)
    record = source.local or read_record(origin)
    with replacing(folder / TENSORS) as scratch:
        shutil.copyfile(origin / TENSORS, scratch)
    write_json(folder / RECORD, record)


def is_whole(folder: Path) -> bool:
    record, tensors = read_record(folder), folder / TENSORS
    return bool(record and tensors.is_file() and remembered_sha256(tensors) == record["sha256"])


def ensure_cached(source: Source) -> Path:
    from filelock import FileLock

    target = source.cached
    if is_whole(target):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if not is_whole(target):
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fetching-") as scratch:
                record = _download(source.name, Path(scratch))
                target.mkdir(exist_ok=True)
                Path(scratch, TENSORS).replace(target / TENSORS)
            write_json(target / RECORD, record)
    return target


def _download(name: str, folder: Path) -> dict[str, Any]:
    from huggingface_hub import errors, hf_hub_download, model_info

    repository, _, asked = name.partition("@")
    try:
        info = model_info(repository, revision=asked or None, timeout=60)
        files = {file.rfilename for file in info.siblings or ()}
        for file in files & {*CONFIGS, CARD}:
            hf_hub_download(repository, file, revision=info.sha, local_dir=folder)
        description.architecture(folder, name)  # refuse before the large file comes
        if TENSORS not in files:
            raise description.lacks_tensors(name)
        hf_hub_download(repository, TENSORS, revision=info.sha, local_dir=folder)
    except InputError:
        raise
    except Exception as error:  # the hub's client raises those of its HTTP library too
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        step = "check the network, or name a folder that holds the model's files"
        if isinstance(error, errors.HfHubHTTPError):
            step = "check the name, and set HF_TOKEN if the model is private or gated"
        raise InputError(
            f"{name} is no folder here, and Hugging Face does not deliver it ({cause}); {step}"
        ) from None
    return description.describe(folder, name, info.sha)
