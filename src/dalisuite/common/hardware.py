"""The processor and NVIDIA's driver, and what a GPU needs, on the host and in an image."""

import re
from pathlib import Path


def processor() -> dict[str, str]:
    """A virtual machine may give unlike processors one name. Their family and model differ."""
    return {"processor": _cpu("model name"), "cpuid": f"{_cpu('cpu family')}/{_cpu('model')}"}


def _cpu(field: str) -> str:
    found = re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1].strip() if found else "unknown"


def driver() -> str:
    file = Path("/proc/driver/nvidia/version")
    found = file.exists() and re.search(r"\d+\.\d+(\.\d+)?", file.read_text())
    return found[0] if found else "none"


def gpu_variables(xla_flags: str) -> dict[str, str]:
    """What every process needs that has both JAX and DALI on a GPU."""
    # DALI's threads synchronise the GPU, which ends a process that is capturing a CUDA graph.
    no_graphs = "--xla_gpu_enable_command_buffer="
    return {
        "XLA_FLAGS": f"{xla_flags.removesuffix(no_graphs).strip()} {no_graphs}".strip(),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # leave memory for DALI
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Paxml imports TensorFlow
    }
