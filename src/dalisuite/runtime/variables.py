"""The user's variables that reach a job. They are part of a run's name, unless they are secrets."""

import os
import re

_REACHING = re.compile(r"(?:APPTAINER|SINGULARITY)ENV_(\w+)|(NCCL_\w+|DALISUITE_STAND_IN)")
# These are dalisuite's own, or say only where a job runs or keeps what it has compiled.
_NO_SETTING = re.compile(
    r"DALISUITE_(?!STAND_IN)\w+|CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|SLURM_JOB_ID|TMPDIR"
    r"|JAX_COMPILATION_CACHE_\w+|JAX_PERSISTENT_CACHE_\w+|PYTHONPATH|PYTHONNOUSERSITE|KERAS_HOME|PS1"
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


def reaching_a_job() -> dict[str, str]:
    matches = filter(None, map(_REACHING.fullmatch, sorted(os.environ)))
    found = {match[1] or match[2]: os.environ[match[0]] for match in matches}
    return {n: v for n, v in found.items() if not (_NO_SETTING.fullmatch(n) or is_secret(n, v))}
