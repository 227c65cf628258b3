"""An executed lesson as a Markdown page, with its pictures."""

import base64
import json
from pathlib import Path

from dalisuite.formats import runs


def fenced(text: str, language: str) -> str:
    return f"`````{language}\n{text.rstrip()}\n`````"


def lesson_page(run: Path, page: Path) -> str:
    """The text for `page`, from a run's folder. The pictures are written beside `page`."""
    parts = []
    for cell in json.loads((run / runs.NOTEBOOK).read_bytes())["cells"]:
        source = "".join(cell["source"])
        parts.append(source if cell["cell_type"] == "markdown" else fenced(source, "python"))
        printed = ""
        for output in cell.get("outputs", ()):
            if output.get("name") == "stdout":
                printed += "".join(output["text"])
            elif png := output.get("data", {}).get("image/png"):
                picture = page.with_name(f"{page.stem}-{len(parts)}.png")
                picture.write_bytes(base64.b64decode(png))
                parts.append(f"![What the code above draws]({picture.name})")
        parts += [fenced(printed, "text")] if printed else []
    record = json.loads((run / runs.RECORD).read_bytes())
    dali, jax = record["versions"]["nvidia.dali"], record["versions"]["jax"]
    where = record["backend"].upper() + (", through the stand-in" if record["stand_in"] else "")
    parts.append(f"*These outputs are from DALI {dali} and JAX {jax}, on the {where}.*")
    return "\n\n".join(parts) + "\n"
