"""Read DALI's graph: what an operator is, what it was given, and which line made it."""

import functools
import os
import traceback
from collections.abc import Iterable
from typing import Any

from daliaudit.findings import Site
from daliaudit.hooks import after_import, around

Operator = Any
"""DALI's `_OperatorInstance`: one call of an operator in a graph."""
Node = Any
"""DALI's `DataNode`: one output of such a call."""

_NOT_THE_USERS = (os.path.dirname(__file__) + "/", "/nvidia/dali/", "<frozen ")


@functools.cache
def install() -> None:
    after_import("nvidia.dali", _keep_arguments)


def _keep_arguments(dali: Any) -> None:
    @around(dali.ops._OperatorInstance, "__init__")
    def init(original: Any, operator: Operator, *given: Any, **named: Any) -> None:
        original(operator, *given, **named)
        # Named inputs, arguments of the call, and those of the constructor, in any order
        parts = [part for part in (*given, *named.values()) if isinstance(part, dict)]
        operator._daliaudit_arguments = {k: v for part in parts for k, v in part.items()}


def arguments(operator: Operator) -> dict[str, Any]:
    """By name. A named input is a node, or the array that it was given as."""
    return getattr(operator, "_daliaudit_arguments", {})


def schema_name(operator: Operator) -> str:
    """Such as `CropMirrorNormalize` or `readers__File`."""
    return getattr(operator._op, "schema_name", "ExternalSource").removeprefix("experimental__")


def shown_name(operator: Operator) -> str:
    """As the program wrote it, such as `fn.readers.file`."""
    return operator._op._operator_name().removeprefix("nvidia.dali.")


def is_reader(operator: Operator) -> bool:
    return "reader" in schema_name(operator).lower()


def is_source(operator: Operator) -> bool:
    return is_reader(operator) or schema_name(operator) == "ExternalSource"


def inputs(operator: Operator) -> list[Node]:
    """Without the named ones."""
    return operator.inputs[: operator.spec.NumRegularInput()]


def upstream(nodes: Iterable[Node]) -> list[Operator]:
    """Every operator that these nodes depend on."""
    found: dict[Operator, None] = {}
    waiting = list(nodes)
    while waiting:
        operator = waiting.pop().source
        if operator not in found:
            found[operator] = None
            waiting += operator.inputs
    return list(found)


def site(operator: Operator) -> Site:
    """From DALI's own trace, which sees through the code that `enable_conditionals` writes."""
    given = arguments(operator)
    files, lines = given.get("_origin_stack_filename", ()), given.get("_origin_stack_lineno", ())
    return _innermost(list(map(Site, files, lines)))


def call_stack() -> list[Site]:
    """The outermost call first."""
    frames = traceback.walk_stack(None)
    return [Site(frame.f_code.co_filename, line) for frame, line in frames][::-1]


def calling_site() -> Site:
    return _innermost(call_stack())


def _innermost(stack: list[Site]) -> Site:
    theirs = [each for each in stack if not any(part in each.file for part in _NOT_THE_USERS)]
    return theirs[-1] if theirs else Site()
