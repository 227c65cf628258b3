"""The user's own files that an experiment names, and the local modules that those import."""

import ast
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256, value_sha256
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT


@dataclass(frozen=True)
class OwnCode:
    named: dict[str, str]
    """The file behind each of `model`, `augment` and `script`."""
    files: dict[str, str]
    """The SHA-256 of each of those, and of what they import."""

    @property
    def digest(self) -> str:
        """It holds no folder's name, so that a working folder can move."""
        return value_sha256(sorted((Path(file).name, sha) for file, sha in self.files.items()))


def file_in(key: str, value: str) -> str | None:
    """The `FILE.py` of a setting, or None for the name of something built in."""
    return value if key == "script" else value.rpartition(":")[0] or None


def named_files(experiment: Mapping[str, Any]) -> dict[str, Path]:
    keys = [key for key in ("model", "augment", "script") if key in experiment]
    return {key: _locate(file) for key in keys if (file := file_in(key, experiment[key]))}


def own_code(name: str, experiment: Mapping[str, Any]) -> OwnCode:
    named, found = named_files(experiment), set()
    for key, file in named.items():
        if not file.is_file():
            raise InputError(
                f"config.experiments.{name}.{key}: {file_in(key, experiment[key])} does not exist "
                "(paths count from the working folder)"
            )
        roots = [file.parent] if key == "script" else [file.parent, Path.cwd()]
        waiting = [file]
        while waiting:
            if (module := waiting.pop()) not in found:
                found.add(module)
                waiting += _imported(module, roots)
    return OwnCode(
        named={key: _shown(file) for key, file in named.items()},
        files={_shown(file): file_sha256(file) for file in sorted(found)},
    )


def _locate(file: str) -> Path:
    """The shipped examples serve in any working folder that has none of the name."""
    path = Path(file).expanduser()
    is_shipped = path.parts[:1] == ("examples",) and not path.exists() and (PROJECT / path).exists()
    return (PROJECT / path if is_shipped else path).resolve()


def _shown(file: Path) -> str:
    return os.path.relpath(file) if file.is_relative_to(Path.cwd()) else str(file)


def _imported(file: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except SyntaxError as error:
        raise InputError(f"{_shown(file)} line {error.lineno or 1}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            starts, modules = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            starts = list(file.parents[node.level - 1 : node.level]) if node.level else roots
            modules = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for folder, module in ((start, module) for start in starts for module in modules):
            for part in filter(None, module.split(".")):
                candidates = [folder / f"{part}.py", folder / part / "__init__.py"]
                yield from filter(Path.is_file, candidates)
                folder /= part
