"""Find the images that a table names, on whichever system the table was written."""

import os
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from dalisuite.common.text import some
from dalisuite.datasets.archives import archives_around, as_folder
from dalisuite.datasets.names import as_text, named_like_image, names_labels
from dalisuite.datasets.places import Place, names_in
from dalisuite.datasets.samples import BadSample
from dalisuite.datasets.sources.locating import locate
from dalisuite.datasets.sources.splits import role_of
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")
_LONGEST_PATH = 4096
_MOST_FOLDERS = 32


def _folded(name: str) -> str:
    """Windows ignores case, and macOS the way an accent is stored."""
    return unicodedata.normalize("NFKC", as_text(name)).casefold()


def _exists(place: Place) -> bool:
    """A cell may hold anything, and `Path.exists` fails on a name that is too long."""
    return os.path.exists(place) if isinstance(place, Path) else place.exists()


class Links:
    def __init__(self, table: Place, spec: DatasetSpec, encoding: str | None = None) -> None:
        self._spec, self._role = spec, role_of(table.name)
        self._root = (
            as_folder(locate(spec.root, spec), spec.text_encoding) if spec.root else table.parent
        )
        self._folders: list[Place] = []
        """Where the images are, if not at the root itself."""
        self._bare = False
        """Whether names lack their extension."""
        self._buckets: dict[str, Place] = {}
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._windows_root: str | None = None
        self._read_as = (
            f"; the table was read as {encoding}, which `text_encoding` changes" if encoding else ""
        )

    @property
    def hint(self) -> str:
        roots = some([f"{folder}/" for folder in self._folders or [self._root]])
        return f"(paths count from {roots}; `root` changes that{self._read_as})"

    def settle(self, cells: Collection[str]) -> None:
        """Unless one of these is a file's path, try the folders beside the table, and bare ids."""
        if self._names_any(cells):
            return
        beside = self._beside()
        for self._bare in (False, True):
            if self._bare and self._names_any(cells):
                return
            fits = []
            for name, folder in beside:
                self._folders = [folder]
                fits += [(role_of(name), folder)] if self._names_any(cells) else []
            # Ids often start anew in `test/`, beside `train/`.
            own = [folder for role, folder in fits if role and role == self._role]
            self._folders = own or [folder for _, folder in fits]
            if fits:
                return
        self._bare = False

    def _names_any(self, cells: Collection[str]) -> bool:
        return 2 in map(self.likeness, cells)

    def likeness(self, cell: str) -> int:
        """2 for a file that exists, 1 for a name like an image's, and otherwise 0."""
        exists = any(not file.is_dir() for file in self.find(cell))
        return 2 if exists else int(named_like_image(cell))

    def columns_of_paths(self, cells: dict[str, list[str]]) -> list[str]:
        """The columns whose first cells are most like paths of images."""
        values = {name: set(column) for name, column in cells.items()}
        rating = {name: max(map(self.likeness, values[name])) for name in cells}
        paths = [name for name in cells if rating[name] == max(rating.values())]
        if self._bare:  # the label 1 would fit `1.jpg` as well
            paths = [name for name in paths if not names_labels(name)] or paths
            most = max(len(values[name]) for name in paths)
            paths = [name for name in paths if len(values[name]) == most]
        return paths

    def _beside(self) -> list[tuple[str, Place]]:
        """The folders and archives in the root, and what alone is in each, as in `train/train`."""
        found: list[tuple[str, Place]] = []
        for name in sorted(name for names in self._listing(self._root).values() for name in names):
            if len(found) < _MOST_FOLDERS and not named_like_image(name):
                place = self._root / name
                if re.search(r"\.(zip|tar|tgz)(\.\w+)?$", name, re.I):
                    place = as_folder(place, self._spec.text_encoding)
                for _ in range(3):
                    if not place.is_dir():
                        break
                    found.append((name, place))
                    inside = [one for one, *_ in self._listing(place).values()]
                    if len(inside) != 1:
                        break
                    place = place / inside[0]
        return list({str(place): (name, place) for name, place in found}.values())

    def shown(self, path: str) -> str:
        """The path as the origins keep it: never absolute, and without a URL's query."""
        path = path.replace("\\", "/")
        if "://" in path:
            return path.partition("?")[0].rpartition("/")[2].rpartition("@")[2]
        if path.startswith(("/", "~")) or _WINDOWS_ROOT.match(path):
            root = os.path.abspath(str(self._root)) + "/"
            return path[len(root) :] if path.startswith(root) else "/".join(path.split("/")[-2:])
        return path[:_LONGEST_PATH]

    def folder_of(self, path: str) -> str:
        """The folder of the image that a cell names."""
        path = self.follow(path)[0] if self._folders else path.replace("\\", "/")
        return path.removeprefix("./").rpartition("/")[0]

    def follow(self, path: str) -> tuple[str, Place | BadSample]:
        """The path as the origins keep it, and its file."""
        shown = self.shown(path)
        if not path:
            return shown, BadSample("names no image")
        if "://" in path and not path.startswith("s3://"):
            return shown, BadSample("is a web address; download the images, and list their paths")
        found = self.find(path)
        if len(found) > 1:
            hint = f"({some([str(file) for file in found])}); remove one, or set `root`"
            return shown, BadSample("fits {} files", len(found), hint=hint)
        if not found:
            return shown, BadSample("does not exist", hint=self.hint)
        if self._folders or self._bare:
            shown = self.shown(str(found[0]).removeprefix(f"{self._root}/"))
        return shown, found[0]

    def find(self, path: str) -> list[Place]:
        if not path or len(path) > _LONGEST_PATH or "\0" in path:
            return []
        if "://" in path:
            return [] if archives_around(self._root) else self._on_s3(path)
        return [file for root in self._folders or [self._root] for file in self._from(root, path)]

    def _from(self, root: Place, path: str) -> list[Place]:
        file = root / (os.path.expanduser(path) if isinstance(root, Path) else path)
        if _exists(file) and not (self._bare and file.is_dir()):
            return [file]
        path = path.replace("\\", "/")
        if not _WINDOWS_ROOT.match(path):
            return self._below(root, path)
        # The first such path shows which Windows folder the root stands for. All others must
        # agree, or a missing image could be taken for its namesake in another folder.
        if self._windows_root is None:
            for slash in re.finditer("/", path):
                if (found := self._below(root, path[slash.end() :])) and not found[0].is_dir():
                    self._windows_root = path[: slash.end()].lower()
                    return found
        elif path.lower().startswith(self._windows_root):
            return self._below(root, path[len(self._windows_root) :])
        return []

    def _on_s3(self, url: str) -> list[Place]:
        match = re.fullmatch(r"(s3://[\w.-]+)/(.+)", url)
        if not match:
            return []
        if match[1] not in self._buckets:
            self._buckets[match[1]] = locate(match[1], self._spec)
        file = self._buckets[match[1]] / match[2]
        return [file] if file.exists() else []

    def _below(self, place: Place, path: str) -> list[Place]:
        names = [name for name in path.split("/") if name]
        for left, name in enumerate(names, 1 - len(names)):
            if self._bare and not left:
                alike = self._listing(place).get(_folded(name) + "/", [])
                if alike:
                    return [place / one for one in sorted(alike)]
            if not _exists(place / name):
                alike = self._listing(place).get(_folded(name), [])
                if len(alike) != 1:
                    return []
                name = alike[0]
            place = place / name
        return [place]

    def _listing(self, folder: Place) -> dict[str, list[str]]:
        """Names by their folded form. An image is also under its stem, followed by `/`."""
        if str(folder) not in self._listings:
            listing = self._listings.setdefault(str(folder), {})
            with suppress(OSError, InputError):  # a file, or a folder that may not be listed
                for name in names_in(folder):
                    listing.setdefault(folded := _folded(name), []).append(name)
                    if named_like_image(name):
                        listing.setdefault(folded.rpartition(".")[0] + "/", []).append(name)
        return self._listings[str(folder)]
