"""What Linux says of the processor and of NVIDIA's driver, on the host and in an image."""

import re
from pathlib import Path


def processor() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1].strip() if found else "unknown"


def driver() -> str:
    file = Path("/proc/driver/nvidia/version")
    found = file.exists() and re.search(r"\d+\.\d+(\.\d+)?", file.read_text())
    return found[0] if found else "none"
