"""A lesson or an example as a Markdown page, with its outputs and pictures if it has run."""

import base64
import re
from pathlib import Path

import jupytext
import nbformat

from dalisuite.formats import runs
from manual.downloads import Downloads, standalone

_OF_THIS_MACHINE = re.compile(r"/\S*/results/data/|/\S*/ipykernel_\d+/\d+\.py:\d+: ")
"""In an output, the data's folder and the file in which the kernel keeps a cell."""


def fenced(text: str, language: str) -> str:
    return f"`````{language}\n{text.rstrip()}\n`````"


def is_notebook(file: Path) -> bool:
    return file.suffix == ".py" and file.read_text(encoding="utf-8").startswith("# %%")


def notebook_page(file: Path, run: Path | None, page: Path, downloads: Downloads) -> str:
    """The text for `page`. Its pictures and downloads are written beside it."""
    notebook = nbformat.read(run / runs.NOTEBOOK, as_version=4) if run else jupytext.read(file)
    opening, *parts = (part for cell in notebook.cells for part in _parts(cell, page))
    title, introduction = opening.split("\n", 1)
    links, instructions = downloads.offer(file, page.parent)
    origin = [_origin(run)] if run else []
    return "\n\n".join([title, links, introduction, *parts, *origin, instructions]) + "\n"


def _parts(cell: nbformat.NotebookNode, page: Path) -> list[str]:
    if cell.cell_type == "markdown":
        return [cell.source]
    parts, printed = [fenced(standalone(cell.source), "python")], ""
    for number, output in enumerate(cell.get("outputs", ())):
        if output.get("name") == "stdout":
            printed += _OF_THIS_MACHINE.sub("", output.text)
        elif png := output.get("data", {}).get("image/png"):
            picture = page.with_name(f"{page.stem}-{cell.execution_count}-{number}.png")
            picture.write_bytes(base64.b64decode(png))
            parts.append(f"![What the code above draws]({picture.name})")
    return [*parts, fenced(printed, "text")] if printed else parts


def _origin(run: Path) -> str:
    record = runs.read_record(run / runs.RECORD)
    assert record, "the lesson has just passed"
    dali, jax = record.packages["nvidia-dali-cuda120"], record.packages["jax"]
    where = record.backend.upper() + (", through the stand-in" if record.stand_in else "")
    return f"*These outputs are from DALI {dali} and JAX {jax}, on the {where}.*"
