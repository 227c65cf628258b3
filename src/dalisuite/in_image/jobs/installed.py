"""Every package that a job can see."""

import importlib.metadata
import json
import platform
import re
import sys
from pathlib import Path


def installed_packages() -> dict[str, str]:
    """Python's by their names on an index, and the image's others as `conda.NAME`."""
    found: dict[str, str] = {}
    for package in importlib.metadata.distributions():
        fields = package.metadata
        if fields["Name"]:  # of two with one name, the first on the path is the one imported
            name = re.sub(r"[-_.]+", "-", fields["Name"]).lower()
            found.setdefault(
                name, _version(fields["Version"], package.read_text("direct_url.json"))
            )
    for record in Path(sys.base_prefix, "conda-meta").glob("*-*-*.json"):
        name, version, _ = record.stem.rsplit("-", 2)
        found[f"conda.{name}"] = version
    if "conda.python" not in found:
        found["python"] = platform.python_version()
    return dict(sorted(found.items()))


def _version(number: str, direct_url: str | None) -> str:
    """A wheel or a commit may change and keep its number. A lock words it alike."""
    origin = json.loads(direct_url or "{}")
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        return f"commit {commit[:12]}"
    digest = origin.get("url", "").partition("#sha256=")[2]
    return f"{number} (sha256 {digest[:12]})" if digest else number
