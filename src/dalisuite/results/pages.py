"""The templates of the HTML pages, set up so that users' text stays text."""

import jinja2

from dalisuite.common.text import printable
from dalisuite.paths import PROJECT


def templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(PROJECT / "workflow" / "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
