"""`python link_packages.py LAYER DROPPED...`, in an image: make LAYER a whole environment.

LAYER holds the packages that a stack changes. Links to the image's own stand for the rest, less
the files of those in DROPPED. Unlike a folder first on the path, this can also remove a package.
"""

import importlib.metadata
import sys
import sysconfig
from pathlib import Path

# The image's own links to CUDA's libraries would win over a stack's, but for LD_LIBRARY_PATH.
_ENTER = """layer=$(dirname "$(readlink -f "$0")")
for folder in "$layer"/lib/python3*/site-packages/nvidia/*/lib; do
    case $(readlink -f "$folder") in
        "$layer"/*) export LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" ;;
    esac
done
export PATH="$layer/bin:$PATH"
exec "$@"
"""


def link(source: Path, target: Path, dropped: set[Path], shared: set[Path]) -> None:
    for entry in source.iterdir():
        place = target / entry.name
        if entry in dropped or entry.name == "__pycache__":
            continue
        if entry in shared or (place.is_dir() and entry.is_dir()):  # such as nvidia/ and google/
            link(entry, place, dropped, shared)
        elif not place.exists():
            target.mkdir(parents=True, exist_ok=True)
            place.symlink_to(entry)


def main(layer: Path, names: list[str]) -> None:
    packages = Path(sysconfig.get_path("purelib"))
    dropped = {packages / file for name in names for file in importlib.metadata.files(name) or ()}
    shared = {folder for file in dropped for folder in file.parents}
    link(packages, layer / packages.relative_to(sys.prefix), dropped, shared)
    (layer / "bin").mkdir()
    for name in ("python", "python3"):
        (layer / "bin" / name).symlink_to(sys.executable)
    (layer / "pyvenv.cfg").write_text(f"home = {sys.prefix}/bin\n")
    (layer / "enter").write_text(_ENTER)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
