"""Take a quarter off the time of importing Paxml.

For each lambda that Praxis and Paxml give it, Fiddle parses the whole file with LibCST, only to
find that lambda's source. Python's own parser finds it far sooner.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
from typing import Any


def lambda_source(function: Any, otherwise: Any) -> str:
    code = function.__code__
    found = [node for node in _lambdas(code.co_filename) if node.lineno == code.co_firstlineno]
    return ast.unparse(found[0]) if len(found) == 1 else otherwise(function)


@functools.cache
def _lambdas(file: str) -> list[ast.Lambda]:
    tree = ast.parse("".join(linecache.getlines(file)))
    return [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]


def install() -> None:
    with contextlib.suppress(ImportError, AttributeError):  # another Fiddle just stays slow
        from fiddle._src.experimental import auto_config

        slow = auto_config._getsource_for_lambda
        auto_config._getsource_for_lambda = functools.partial(lambda_source, otherwise=slow)
