"""The shell's variables that reach a job, and what may be stored of each.

A known setting is stored as it is, and a known secret not at all. Any other may be a password, so
it is stored as a fingerprint, under a key that never lies with the results.
"""

import hmac
import os
import re
import secrets
from pathlib import Path

from dalisuite.environments import cache
from dalisuite.paths import cache_dir

_REACHING = re.compile(r"(?:APPTAINER|SINGULARITY)ENV_(\w+)|(NCCL_\w+|DALISUITE_STAND_IN)")
# These are dalisuite's own, or say only where a job runs or keeps what it has compiled.
_NO_SETTING = re.compile(
    r"DALISUITE_(?!STAND_IN)\w+|CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|SLURM_JOB_ID|TMPDIR"
    r"|JAX_COMPILATION_CACHE_\w+|JAX_PERSISTENT_CACHE_\w+|PYTHONPATH|PYTHONNOUSERSITE|KERAS_HOME|PS1"
)
_SETTING = re.compile(
    r"(XLA|JAX|DALI|NCCL|CUDA|CUDNN|CUBLAS|NVTE|GLOO|UCX|PYTORCH|OMP|GOMP|KMP|MKL|OPENBLAS|MALLOC)_\w+"
    r"|TF_(CPP|CUDNN|DETERMINISTIC|ENABLE|FORCE|GPU|NUM|XLA)_\w+|NVIDIA_TF32_OVERRIDE"
    r"|PYTHON(HASHSEED|OPTIMIZE|UNBUFFERED|WARNINGS)|((APPEND|PREPEND|LD_LIBRARY)_)?PATH|LD_PRELOAD"
    r"|LANG|LC_ALL|TZ|DALISUITE_STAND_IN"
)
_SECRET_NAME = re.compile(
    r"(^|_)((API|ACCESS|PRIVATE)?KEY|\w*TOKEN|\w*SECRETS?|\w*PASS(WORD|WD|PHRASE)|PASS|PAT|AUTH"
    r"|CREDENTIALS?|COOKIE|DSN)(_|$)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@|[?&][\w-]*(token|secret|password|key|sig)\w*=", re.IGNORECASE
)


def is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def _given() -> dict[str, str]:
    matches = filter(None, map(_REACHING.fullmatch, sorted(os.environ)))
    found = {match[1] or match[2]: os.environ[match[0]] for match in matches}
    return {name: value for name, value in found.items() if not _NO_SETTING.fullmatch(name)}


def private_values() -> dict[str, str]:
    """Those that nothing may store or show: secrets, and all that is no known setting."""
    return {n: v for n, v in _given().items() if is_secret(n, v) or not _SETTING.fullmatch(n)}


def reaching_a_job() -> dict[str, str]:
    """What is stored of them, and is part of a run's name."""
    return {
        name: value if _SETTING.fullmatch(name) else _fingerprint(f"{name}={value}")
        for name, value in _given().items()
        if not is_secret(name, value)
    }


def is_comparable(old: str, new: str) -> bool:
    """Of two stored values. Fingerprints under two keys differ, whatever they stand for."""
    keys = re.findall(r"^hidden (\w+):\w+$", f"{old}\n{new}", re.MULTILINE)
    return len(set(keys)) < 2


def _fingerprint(text: str) -> str:
    key = os.fsencode(os.getenv("DALISUITE_KEY") or _own_key())
    of_key, of_text = (hmac.digest(key, os.fsencode(each), "sha256").hex() for each in ("", text))
    return f"hidden {of_key[:6]}:{of_text[:12]}"


def _own_key() -> str:
    """A random one for each user, made on first use."""
    folder = cache_dir() / f"key-{os.getuid()}"

    def make(scratch: Path) -> None:
        scratch.chmod(0o700)
        (scratch / "key").write_text(secrets.token_hex())

    return (cache.ensure(folder, make) / "key").read_text()
