"""The templates of the HTML pages, set up so that users' text stays text."""

import base64
import re

import jinja2
from markupsafe import Markup, escape

from dalisuite.common.text import printable
from dalisuite.paths import PROJECT

TEMPLATES = PROJECT / "workflow" / "report"


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"png": _embedded, "figure": _figure, "code": _with_code}
    return environment.get_template(template).render(values)


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _with_code(text: str) -> Markup:
    """Markdown's code marks, as HTML."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


def _figure(value: float | None, spec: str) -> str:
    return "–" if value is None else format(value, spec)
