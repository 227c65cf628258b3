"""Every package that a job can see."""

import importlib.metadata
import re
import sys
from pathlib import Path


def installed_packages() -> dict[str, str]:
    """Python's by their names on an index, and the image's others as `conda.NAME`."""
    found: dict[str, str] = {}
    for package in importlib.metadata.distributions():
        fields = package.metadata
        if fields["Name"]:  # of two with one name, the first on the path is the one imported
            found.setdefault(re.sub(r"[-_.]+", "-", fields["Name"]).lower(), fields["Version"])
    for record in Path(sys.base_prefix, "conda-meta").glob("*-*-*.json"):
        name, version, _ = record.stem.rsplit("-", 2)
        found[f"conda.{name}"] = version
    return dict(sorted(found.items()))
