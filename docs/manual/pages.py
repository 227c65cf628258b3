"""Gather the site's sources. They keep the checkout's layout, so the same links work in both."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from manual.downloads import Downloads
from manual.notebooks import fenced, is_notebook, notebook_page

_FENCE_OR_LINK = re.compile(r"^(`{3,}).*?^\1|\]\((?!\w+:)([^)#\s]+)", re.DOTALL | re.MULTILINE)
_LANGUAGES = {".py": "python", ".yaml": "yaml", ".yml": "yaml"}
_API = "api/dalisuite/loading/index"


def gather(project: Path, lessons: Mapping[Path, Path], data: Path, sources: Path) -> None:
    """Make a page of each file that the README or `docs/` leads to. `lessons` gives their runs."""
    readme, downloads = Path("README.md"), Downloads(project, data, sources)
    files = [readme, *(page.relative_to(project) for page in sorted(project.glob("docs/*.md")))]
    examples = [file.relative_to(project) for file in sorted(project.glob("examples/*_mnist.py"))]

    def page_of(file: Path) -> Path:
        if file == readme or (project / file).is_dir():
            return sources / ("" if file == readme else file) / "index.md"
        return sources / (file if file.suffix == ".png" else file.with_suffix(".md"))

    for file in files:  # it grows as links are found
        page = page_of(file)
        page.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".png":
            shutil.copy(project / file, page)
            continue

        def relinked(match: re.Match[str], file: Path = file) -> str:
            folder = file if (project / file).is_dir() else file.parent
            target = Path(os.path.normpath(folder / (match[2] or "")))
            if not match[2] or not (project / target).exists():
                return match[0]  # Sphinx reports a broken link
            files.extend({target}.difference(files))
            return f"]({os.path.relpath(page_of(target), sources / folder)}"

        if is_notebook(project / file):
            text = notebook_page(project / file, lessons.get(file), page, downloads)
        else:
            text = _text(project, file)
        text = _FENCE_OR_LINK.sub(relinked, text)
        if file == readme:
            text += _navigation(text, files, [*sorted(lessons), *examples])
        # A source file is reached by its links, and has no place in the navigation.
        page.write_text(f"---\norphan: true\n---\n{text}", encoding="utf-8")


def _text(project: Path, file: Path) -> str:
    if (project / file).is_dir():
        names = sorted(path.name for path in (project / file).glob("[!._]*"))
        return f"# `{file}/`\n\n" + "".join(f"- [`{name}`]({name})\n" for name in names)
    text = (project / file).read_text(encoding="utf-8")
    if file.suffix == ".md":
        return text
    return f"# `{file}`\n\n{fenced(text, _LANGUAGES.get(file.suffix, 'text'))}\n"


def _navigation(readme: str, files: list[Path], notebooks: list[Path]) -> str:
    """The pages come in the order of the README's last links to them, which are in its table."""
    pages = [str(file) for file in files[1:] if file.suffix == ".md"]
    pages.sort(key=lambda page: readme.rfind(f"]({page})") % len(readme))
    first = ["docs/tutorial.md", "docs/lessons.md"]
    groups = {
        "Learn": [*first, *(str(notebook.with_suffix(".md")) for notebook in notebooks)],
        "Manual": [*(page for page in pages if page not in first), f"API <{_API}>"],
    }
    return "".join(
        "\n".join(["", "```{toctree}", f":caption: {caption}", ":hidden:", *entries, "```", ""])
        for caption, entries in groups.items()
    )
