"""Settings as users write them: each value is read as its key means it, and a fault is named."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from dalisuite.common.text import suggestion
from dalisuite.errors import InputError


def _number(value: Any) -> Any:
    """pydantic would take `true` for 1, and refuse `1e3` and `0x10` as whole numbers."""
    if isinstance(value, str):
        with suppress(ValueError):
            return int(value, 0) if value.startswith("0x") else float(value)
    return str(value) if isinstance(value, bool) else value


T = TypeVar("T")
Whole = Annotated[int, BeforeValidator(_number)]
Number = Annotated[float, BeforeValidator(_number)]
Count = Annotated[Whole, Field(ge=1)]
Word = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]
Text = Annotated[Word, Field(min_length=1)]
Listed = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class Settings(BaseModel):
    """A key whose value is null has its default."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError(f"give keys and their values, not {given!r:.80}")
        for key in (key for key in given if key not in cls.model_fields):
            raise ValueError(f"unknown key {key!r}; {suggestion(str(key), cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}

    def given(self) -> dict[str, Any]:
        """The keys that the user wrote."""
        return self.model_dump(exclude_unset=True)

    @classmethod
    def parse(cls, given: Any, *where: str) -> Self:
        """`where` is the path of `given` within a config."""
        try:
            return cls.model_validate(given)
        except ValidationError as errors:
            error = errors.errors()[0]
        place = ".".join([*where, *(str(part) for part in error["loc"] if part != "[key]")])
        cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if error["type"] not in ("value_error", "missing"):
            cause = f"{cause[0].lower()}{cause[1:]}, and is {error['input']!r:.80}"
        raise InputError(f"{place}: {cause}" if place else cause)
