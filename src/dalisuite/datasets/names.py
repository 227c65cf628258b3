"""The order of names, and what a file's or a column's name suggests."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

from natsort import natsort_keygen, ns

IMAGE_SUFFIX = (
    r"\.(?:jpe?g|jpe|jfif|a?png|gif|bmp|tiff?|webp|avif|hei[cf]|jp2|j2k|jxl|p[bgpn]m|ico|psd|qoi"
    r"|pcx|tga|mpo|svg|dng|cr[23]|nef|arw|dcm)"
)
_has_suffix = re.compile(IMAGE_SUFFIX + "$", re.I).search
_natural = natsort_keygen(alg=ns.IGNORECASE)

_IMAGE_COLUMN = re.compile(
    r"(image|img|photo|picture|file)s?(file)?(path|name|raw|bytes|data|encoded)?|(rel\w*)?path"
)
_LABEL_COLUMN = re.compile(
    r"(image)?(class)?(labels?|class|category|target|species|breed|y)(id|idx|index|name)?"
)
# The wider groups come first: a patient may have several studies.
_GROUPS = (
    "patient subject participant person individual user writer author animal case study series "
    "scan slide lesion specimen video clip sequence scene session product item group"
).split()
_GROUP_SUFFIX = "(instance)?(u?u?id|name|number|num|no|key)?"
_ID_COLUMN = re.compile(r"(?i:^|[\W_])(?i:u?u?id|idx|index|row|number)$|[a-z]I[dD]$")
_QUANTITY_COLUMN = re.compile(
    r"(?<![a-z])(age|year|price|cost|count|score|weight|height|length|area|angle|amount|bmi|"
    r"temperature|distance|speed)s?(?![a-z])",
    re.I,
)


def natural_order(names: Iterable[str]) -> list[str]:
    """`2` before `10`, and `ant` before `Bee`, in every locale."""
    return sorted(names, key=lambda name: (_natural(name), name))


def as_text(file_name: str) -> str:
    """The same in an ASCII locale as in UTF-8, and with the accents that macOS stores apart."""
    text = file_name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)


def named_like_image(name: str) -> bool:
    return _has_suffix(name) is not None


def column_key(name: str) -> str:
    """`Image Path`, `image_path` and `image/path` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def names_images(column: str) -> bool:
    return _IMAGE_COLUMN.fullmatch(column_key(column)) is not None


def names_labels(column: str) -> bool:
    return _LABEL_COLUMN.fullmatch(column_key(column)) is not None


def names_ids(column: str) -> bool:
    return _ID_COLUMN.search(column) is not None


def names_quantity(column: str) -> bool:
    return _QUANTITY_COLUMN.search(column) is not None


def group_column(columns: list[str]) -> str:
    """The one whose name suggests the widest groups, if any does."""
    pairs = itertools.product(_GROUPS, columns)
    fits = (name for word, name in pairs if re.fullmatch(word + _GROUP_SUFFIX, column_key(name)))
    return next(fits, "")
