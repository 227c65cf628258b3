"""Put a function around one of DALI's methods."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function gets the original first. It keeps the signature, which DALI reads."""
    original = getattr(owner, name)

    def replace(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapped(*arguments: Any, **named: Any) -> Any:
            return wrapper(original, *arguments, **named)

        wrapped.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
        setattr(owner, name, wrapped)

    return replace
