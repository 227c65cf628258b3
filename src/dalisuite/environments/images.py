"""Name an image for what goes into it."""

from __future__ import annotations

import dataclasses
import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.digests import remembered_sha256
from dalisuite.common.files import file_sha256, value_sha256
from dalisuite.environments.package_lists import PackageList, normal, read_package_list
from dalisuite.environments.requirements import PLATFORM, lock_entries, locked_versions, naming
from dalisuite.environments.uv_settings import project_options
from dalisuite.errors import InputError
from dalisuite.paths import PACKAGE, PROJECT

LINKER = PACKAGE / "environments/link_packages.py"
# The major compute capabilities that each `cuda` image has code for, by containers/check_cuda.py.
COMPUTE_CAPABILITIES = {"flax": (7, 8, 9, 10, 12), "paxml": (7, 8, 9)}


@dataclass(frozen=True)
class Image:
    name: str
    flavour: str
    """`cpu`, `cuda`, or `own` for an image of the user's."""
    digest: str
    source: str = ""
    """The path or address of the user's image."""
    packages: Sequence[str] = ()
    """The requirements, wheels and files that make it another stack than the locked one."""
    lock: str = ""
    """Where their lock is, from the working folder."""
    base_digest: str = ""
    """Of the locked image, if the stack differs from that and so needs a layer over it."""
    is_trial: bool = False

    @property
    def has_layer(self) -> bool:
        return bool(self.base_digest)

    @property
    def base(self) -> Image:
        return Image(self.name, self.flavour, self.base_digest or self.digest, self.source)

    @property
    def label(self) -> str:
        return f"{self.name}-{self.flavour}-{self.digest[:12]}"

    @property
    def link(self) -> str:
        """What Apptainer runs."""
        return f"resources/images/{self.base.label}"

    @property
    def layer_link(self) -> str:
        return f"resources/images/{self.label}.layer"

    @property
    def receipt(self) -> str:
        return f"resources/images/{self.label}.json"

    @property
    def fault(self) -> str:
        """Says why the layer could not be built."""
        return f"resources/images/{self.label}.fault"

    @property
    def python(self) -> list[str]:
        enter = ["/bin/sh", f"{self.layer_link}/enter"] if self.has_layer else []
        # -I ignores PYTHONPATH, on which an image of the user's own may rely.
        return [*enter, "python3", "-s" if self.source else "-I"]

    @property
    def python_version(self) -> str:
        listing = self.base_lock if self.source else self.ingredients["conda"]
        return re.findall(r"^(?:# )?python=([\d.]+)", listing.read_text(), re.M)[0]

    @property
    def base_lock(self) -> Path:
        """Of the image below any layer. For a user's image, only a trial writes one."""
        return Path(f"{self.link}.packages") if self.source else self.ingredients["wheels"]

    @property
    def lock_in_use(self) -> Path:
        return Path(self.lock or self.base_lock)

    @property
    def uv_target(self) -> list[str]:
        """Makes uv, on the host, choose wheels for the image."""
        python = [f"--python={sys.executable}", f"--python-version={self.python_version}"]
        return [*python, PLATFORM, *project_options()]

    @property
    def requested(self) -> PackageList:
        return read_package_list(self.packages, self.python_version)

    @property
    def entries(self) -> dict[str, str]:
        """Each package's line in its lock."""
        return lock_entries(self.lock_in_use)

    @property
    def versions(self) -> dict[str, str]:
        """Of its Python packages. Unknown for a user's image, and for a stack not yet locked."""
        return {} if self.source else locked_versions(self.lock_in_use)

    @property
    def ingredients(self) -> dict[str, Path]:
        files = {
            "definition": PROJECT / f"containers/{self.name}.def",
            "conda": PROJECT / f"envs/{self.name}.conda.lock",
            "wheels": PROJECT / f"envs/{self.name}-{self.flavour}.lock",
            "builder": PACKAGE / "environments/rootfs.py",
        }
        if self.flavour == "cuda":
            files["conda"] = PROJECT / f"envs/{self.name}-cuda.conda.lock"
            files["check"] = PROJECT / "containers/check_cuda.py"
        return files

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def choose_image(name: str, flavour: str, own: str | None, packages: Sequence[str] = ()) -> Image:
    if packages and own:
        raise InputError(
            f"config.images.{name} is an image of your own, which has no lock to change packages "
            "in; install them in that image, or remove the key"
        )
    if packages:
        with naming(f"config.images.packages.{name}"):
            return with_packages(choose_image(name, flavour, None), packages)
    if own is None:
        ingredients = Image(name, flavour, "").ingredients
        return Image(name, flavour, value_sha256([file_sha256(f) for f in ingredients.values()]))
    if "://" in own:
        return Image(name, "own", value_sha256(own), own)
    path = Path(own).expanduser().resolve()
    if not path.exists():
        raise InputError(
            f"config.images.{name}: {own} does not exist; give a SIF, a sandbox folder or a "
            "docker:// address (paths count from the working folder)"
        )
    return Image(name, "own", _content_digest(path), str(path))


def with_packages(base: Image, packages: Sequence[str], lock: Path | None = None) -> Image:
    """The request names the lock, and what the lock holds names the image."""
    asked = sorted(set(map(normal, packages)))
    request = value_sha256([base.digest, read_package_list(asked, base.python_version).content])
    lock = lock or Path(f"resources/locks/{base.name}-{base.flavour}-{request[:12]}.lock")
    stack = dataclasses.replace(base, packages=asked, lock=str(lock))
    entries = lock_entries(lock) if lock.exists() else None
    if entries == base.entries:
        return stack
    digest = value_sha256([base.digest, entries or request, file_sha256(LINKER)])
    return dataclasses.replace(stack, digest=digest, base_digest=base.digest)


def misfit(image: Image, capabilities: Iterable[str]) -> str | None:
    """Why `image` cannot use these GPUs. Of a user's own image nothing is known."""
    if image.flavour != "cuda":
        return None
    supported = COMPUTE_CAPABILITIES[image.name]
    for capability in capabilities:
        if int(float(capability)) not in supported:
            return (
                f"the {image.name} image has no code for a GPU of compute capability {capability}, "
                f"only for {', '.join(f'{major}.x' for major in supported)}; use other GPUs, or "
                f"an image of your own in `images.{image.name}`"
            )
    return None


def _content_digest(path: Path) -> str:
    if path.is_dir():  # what is installed in a sandbox shows in its packages' records
        records = "lib/python*/*-packages/*.dist-info"
        found = sorted(map(str, [*path.glob(f"*/{records}"), *path.glob(f"*/*/{records}")]))
        return value_sha256([str(path), found])
    return remembered_sha256(path)
