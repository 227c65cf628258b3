"""The docstrings of `dalisuite.loading` are its manual. The host reads them from the source."""

import ast
import itertools
import re

import pytest

from dalisuite.paths import PACKAGE

SOURCES = {file.stem: ast.parse(file.read_text()) for file in PACKAGE.glob("loading/*.py")}
NAMES = ast.literal_eval(SOURCES["__init__"].body[-1].value)
PUBLIC = {
    node.name: node
    for source in SOURCES.values()
    for node in source.body
    if getattr(node, "name", None) in NAMES
}


def arguments_of(function, docstring):
    """Each argument's name, its description, and whether it has a default."""
    section = re.search(r"^Args:\n((?: .*\n?)*)", docstring or "", re.MULTILINE)
    entries = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", section[1] if section else "", re.M)
    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    for argument, default in zip(given.args + given.kwonlyargs, defaults, strict=True):
        if argument.arg != "self":
            yield argument.arg, dict(entries).get(argument.arg, ""), default is not None


def fields_of(body):
    for statement, following in itertools.pairwise([*body, None]):
        text = str(following.value.value) if is_text(following) else ""
        match statement:
            case ast.AnnAssign(ast.Name(name), _, default):
                yield name, text, default is not None
            case ast.Assign([ast.Attribute(_, name)]) if not name.startswith("_"):
                yield name, text, False


def is_text(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def parts_of(node):
    if isinstance(node, ast.FunctionDef):
        yield from arguments_of(node, ast.get_docstring(node))
        return
    yield from fields_of(node.body)
    for method in (each for each in node.body if isinstance(each, ast.FunctionDef)):
        if method.name == "__init__":
            yield from fields_of(method.body)
            if node.name != "BatchIterator":  # only the two functions make one
                yield from arguments_of(method, ast.get_docstring(node))
        elif not method.name.startswith("_"):
            yield method.name, ast.get_docstring(method) or "", False
            yield from parts_of(method)


@pytest.mark.parametrize("name", NAMES)
def test_each_public_name_has_an_example_and_each_of_its_parts_a_description(name):
    docstring, parts = ast.get_docstring(PUBLIC[name]), list(parts_of(PUBLIC[name]))
    assert "Example:\n    >>> " in docstring and "</docs/iterators>" in docstring and parts
    for part, text, has_default in parts:
        assert len(text.split()) >= 5, f"{name}: {part} has no description"
        assert "default" in text or not has_default, f"{name}: {part} does not give its default"
