"""The files that make a repository run `nightly` on GitHub."""

import json
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from dalisuite.errors import InputError
from dalisuite.paths import PROJECT

WORKFLOW = Path(".github/workflows/nightly.yml")
IGNORED = ("/.snakemake/", "/.venv/", "/logs/", "/resources/", "/results/", "__pycache__/")


def installed_from() -> str | None:
    """The commit that pip installed, if it came from a server. An address loses its password."""
    try:
        origin = json.loads(metadata.distribution("dalisuite").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    address = urlsplit(origin.get("url", ""))
    if address.scheme != "https" or origin.get("vcs_info", {}).get("vcs") != "git":
        return None
    host = address.netloc.rpartition("@")[2]
    return f"git+https://{host}{address.path}@{origin['vcs_info']['commit_id']}"


def workflow(config: Path, source: str | None) -> str:
    """`config` counts from the repository's root. With no source, a variable there names it."""
    if "${{" in str(config):
        raise InputError(f"GitHub would read {config} as an expression; give it another name")
    values = {"@CONFIG@": str(config), "@SOURCE@": source or "${{ vars.DALISUITE_SOURCE }}"}
    text = (PROJECT / "workflow" / "report" / "nightly.yml").read_text(encoding="utf-8")
    for mark, value in reversed(values.items()):
        text = text.replace(f'"{mark}"', json.dumps(value, ensure_ascii=False))
    return text
