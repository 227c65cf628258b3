"""The settings of one data set: an entry under `datasets:`, or the flags of `dalisuite pack`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dalisuite.common.settings import Count, Listed, Number, Settings, Text, Whole, Word
from dalisuite.common.text import suggestion
from dalisuite.datasets.builtin import BUILTINS
from dalisuite.formats.kinds import acceptable
from dalisuite.formats.records import MAX_PIXELS

PATH_KEYS = ("train", "test", "root", "labels", "test_labels")
_RIVALS = (
    ("test", "test_share"),
    ("size", "shorter_side"),
    ("group_key", "group_pattern"),
    ("builtin", "where"),
)


def _with_group(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"this is no regular expression ({error})") from None
    if not groups:
        raise ValueError("put the part that you want in a group, as in 'name: ([0-9.]+)'")
    return pattern


Pattern = Annotated[Text, AfterValidator(_with_group)]
Format = Literal[
    "folders", "table", "jsonl", "numpy", "webdataset", "idx", "tfrecord", "parquet", "lmdb"
]


class DatasetSpec(Settings):
    builtin: Text | None = None
    folder: Text | None = None
    train: Word = ""
    test: Text | None = None
    format: Format | None = None
    test_share: Number | None = Field(None, gt=0, lt=1)
    size: list[Count] | None = Field(None, min_length=2, max_length=2)
    shorter_side: Count | None = None
    channels: Annotated[Literal[1, 3], BeforeValidator(lambda v: int(str(v)))] | None = None
    encoding: Literal["raw", "png", "jpeg"] | None = None
    skip_bad: bool = False
    seed: Whole = Field(0, ge=0, lt=2**32)
    classes: Listed[Word | Annotated[int, Field(strict=True)]] | None = Field(None, min_length=1)
    where: dict[str, Any] = {}
    skip_first: Whole = Field(0, ge=0)
    truncate_at: Count | None = None
    image_key: Text | None = None
    label_key: Text | None = None
    group_key: Text | None = None
    group_pattern: Pattern | None = None
    root: Text | None = None
    labels: Text | None = None
    test_labels: Text | None = None
    storage_options: dict[str, Any] = {}
    text_encoding: Text | None = None
    bit_depth: Whole | None = Field(None, ge=8, le=16)
    channel_order: Literal["rgb", "bgr"] | None = None
    accept: Annotated[Listed[Text], AfterValidator(acceptable)] = []

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if bool(self.builtin) == bool(self.train):
            raise ValueError("a data set needs one source, either `builtin` or `train`")
        if self.builtin and self.builtin not in BUILTINS:
            raise ValueError(
                f"{self.builtin!r} is not built in; {suggestion(self.builtin, BUILTINS)}"
            )
        if self.builtin and not self.wants_own_split:
            raise ValueError("a built-in data set has a test split; remove `test` and `test_share`")
        for one, other in _RIVALS:
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"give either `{one}` or `{other}`")
        if self.size and self.size[0] * self.size[1] > MAX_PIXELS:
            raise ValueError(f"the size must have at most {MAX_PIXELS:,} pixels")
        try:
            "".encode(self.text_encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(
                f"there is no text encoding {self.text_encoding!r}; name one such as cp1252"
            ) from None
        return self

    @property
    def wants_own_split(self) -> bool:
        """Whether a split that the source declares is used."""
        return self.test is None and self.test_share is None

    @property
    def group_column(self) -> str | None:
        """`group_key: false` names none, and keeps packing from looking for one."""
        return None if self.group_key == "false" else self.group_key

    def settings(self) -> dict[str, Any]:
        """What differs from the defaults, less the keys that change nothing in a pack."""
        return self.model_dump(
            exclude_defaults=True, exclude={"folder", "storage_options", "accept"}
        )
