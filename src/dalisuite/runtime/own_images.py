"""Find out what a user's own image holds, so that a trial can lay packages over it."""

import contextlib
import json
import subprocess
import sys

from packaging.requirements import InvalidRequirement, Requirement

from dalisuite.common.files import write_text
from dalisuite.errors import InputError
from dalisuite.runtime import apptainer
from dalisuite.runtime.build import ensure_image
from dalisuite.runtime.images import Image

# Of two packages with one name, the first on the path is the one imported.
_LIST = """
import importlib.metadata, json, platform
packages = {p.metadata["Name"]: p.version for p in list(importlib.metadata.distributions())[::-1]}
print(json.dumps([platform.python_version(), [f"{n}=={v}" for n, v in packages.items() if n]]))
"""


def take_stock(image: Image) -> None:
    """Write the list that stands for its lock. It is named for the image's content."""
    if not image.source or image.base_lock.exists():
        return
    with contextlib.redirect_stdout(sys.stderr):
        start = apptainer.check_command(ensure_image(image))
    done = subprocess.run([*start, *image.python, "-c", _LIST], capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"{image.source} could not list its packages: {done.stderr[-600:]}")
    python, packages = json.loads(done.stdout.splitlines()[-1])
    lines = [f"# python={python}"]
    for package in sorted(packages):
        with contextlib.suppress(InvalidRequirement):  # a system's package may have any version
            lines.append(str(Requirement(package)))
    write_text(image.base_lock, "".join(f"{line}\n" for line in lines))
