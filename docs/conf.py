"""Sphinx's settings for `./suite docs`."""

from pathlib import Path
from typing import Any

project = html_title = "dalisuite"
extensions = ["myst_parser", "autoapi.extension", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_heading_anchors = 4
highlight_language = "text"
copybutton_selector = "div:not(.highlight-text) > .highlight > pre"  # code, and not its output

html_theme = "furo"  # it loads no font or script from the network
html_static_path = ["site"]
html_css_files = ["outputs.css"]
html_copy_source = html_show_copyright = html_use_index = html_domain_indices = False

# AutoAPI reads the source, so the host needs neither JAX nor DALI.
autoapi_dirs = [str(Path(__file__).parent.parent / "src/dalisuite/loading")]
autoapi_root = "api"
autoapi_add_toctree_entry = False
autoapi_options = ["members", "undoc-members", "imported-members"]
suppress_warnings = ["autoapi.python_import_resolution"]  # of the packages that it is not given
default_role = "literal"  # docstrings put code in single backticks
maximum_signature_line_length = 80
add_module_names = False
toc_object_entries_show_parents = "hide"


def setup(app: Any) -> None:
    """Only what the package itself exports is public."""
    app.connect("autoapi-skip-member", lambda _, kind, *rest: kind == "module" or None)
