"""What a reader needs to run a lesson or an example without dalisuite."""

import os
import re
import sys
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import jupytext
import nbformat

_IMPORT = re.compile(r"^\s*(?:from|import) ([\w.]+)", re.MULTILINE)
_PIN = re.compile(r"^([\w-]+)==\S+", re.MULTILINE)
_DISTRIBUTIONS = {"nvidia": "nvidia-dali-cuda120", "orbax": "orbax-checkpoint", "PIL": "pillow"}
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_CREDIT = "A part of MNIST, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges.\n"
_OWN_DATA = "The folder `results/data/` from a clone, after the `./suite run` named above"
_INSTRUCTIONS = """\
## Run it yourself

You need Linux and Python {python}, and no GPU. Put these files into one folder.
The downloads are on this program's page in dalisuite's manual.

{files}

Then run this there:

```sh
python{python} -m venv venv && . venv/bin/activate
{commands}
```

For the notebook, also install `jupyterlab`, and start it with `daliaudit run jupyter lab`.
Without a GPU, `daliaudit run` moves DALI's GPU operators to the CPU. It also audits the program, so
it reports any trap that a lesson shows on purpose."""


def standalone(code: str) -> str:
    """Outside a checkout, the lessons' data lies beside them."""
    return code.replace("../../results/data/", "")


@dataclass(frozen=True)
class Downloads:
    project: Path
    data: Path
    """The lessons' packed data set."""
    folder: Path
    """Where the files go that several pages offer."""

    def offer(self, file: Path, folder: Path) -> tuple[str, str]:
        """Write `file` to `folder` in both forms. Returns a line of links, and how to run it."""
        code = standalone(file.read_text(encoding="utf-8"))
        script, notebook = folder / file.name, folder / f"{file.stem}.ipynb"
        needs, commands = [script, self._audit], []
        if self.data.name in code:
            needs.append(self._digits)
            commands.append(f"python -m zipfile --extract {self._digits.name} .")
        if is_paxml := "paxml" in _packages(code):  # pip finds no versions that fit by itself
            needs.append(lock := self.folder / "paxml-cpu.lock")
            lock.write_bytes((self.project / "envs" / lock.name).read_bytes())
            commands.append(f"pip install --no-deps -r {lock.name}")
        else:
            commands.append(f"pip install {' '.join(self._pins(code))}")
        python = "python" if "daliaudit.check(" in code else "daliaudit run python"
        commands += [f"pip install ./{self._audit.name}", f"{python} {script.name}"]
        own_data = [_OWN_DATA] if "results/data/" in code else []

        def link(text: str, target: Path) -> str:
            return f"[{text}](path:{os.path.relpath(target, folder)})"

        def instructions(files: list[str]) -> str:
            return _INSTRUCTIONS.format(
                python="3.10" if is_paxml else "3.12",
                files="\n".join(f"- {file}" for file in [*files, *own_data]),
                commands="\n".join(commands),
            )

        _write(code, instructions([f"`{need.name}`" for need in needs]), script, notebook)
        links = [link("Download the notebook", notebook), link("Download the script", script)]
        return (
            " · ".join([*links, "[How to run it](#run-it-yourself)"]),
            instructions([link(need.name, need) for need in needs]),
        )

    def _pins(self, code: str) -> list[str]:
        """The versions with which the lessons ran."""
        lock = (self.project / "envs/flax-cpu.lock").read_text()
        pins = {match[1]: match[0] for match in _PIN.finditer(lock)}
        return [pins[name] for name in sorted(_packages(code))]

    @cached_property
    def _audit(self) -> Path:
        source = self.project / "audit"
        files = [source / "pyproject.toml", source / "README.md"]
        files += [file for file in source.glob("src/**/*") if "__pycache__" not in file.parts]
        with self._archive("daliaudit") as archive:
            archive.write(self.project / "LICENSE", "daliaudit/LICENSE")
            for file in sorted(files):
                archive.write(file, "daliaudit" / file.relative_to(source))
        return self.folder / "daliaudit.zip"

    @cached_property
    def _digits(self) -> Path:
        with self._archive(self.data.name) as archive:
            archive.writestr(f"{self.data.name}/CREDIT.txt", _CREDIT)
            for file in sorted(self.data.glob("*/data.mdb")):
                archive.write(file, file.relative_to(self.data.parent))
        return self.folder / f"{self.data.name}.zip"

    def _archive(self, name: str) -> zipfile.ZipFile:
        file = self.folder / f"{name}.zip"
        return zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False)


def _packages(code: str) -> set[str]:
    """What to install for the imports in `code`. DALI's plugin needs JAX, and `clu` to peek."""
    modules = [module.split(".") for module in _IMPORT.findall(code)]
    roots = {parts[0] for parts in modules} - sys.stdlib_module_names - {"daliaudit"}
    roots |= {"jax", "clu"}.intersection(part for parts in modules for part in parts)
    return {_DISTRIBUTIONS.get(root, root) for root in roots}


def _write(code: str, instructions: str, script: Path, notebook: Path) -> None:
    cells = jupytext.reads(code, "py:percent").cells
    cells.insert(1, nbformat.v4.new_markdown_cell(instructions))
    for cell in cells:
        cell.metadata = {}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": _KERNEL}), notebook
    )
    bare = {"jupytext": {"notebook_metadata_filter": "-all"}}
    jupytext.write(nbformat.v4.new_notebook(cells=cells, metadata=bare), script, fmt="py:percent")
