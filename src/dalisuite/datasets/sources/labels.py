"""From labels as sources spell them to class names."""

import functools
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from dalisuite.common.text import some
from dalisuite.datasets.samples import BadSample, NoLabel

# What spreadsheets, R and pandas write into a cell that has no value.
_NO_VALUE = re.compile(r"|na|n/a|nan|null|<na>|-|[+-]?inf(inity)?|#n/a|#[a-z/0]+[!?]", re.I)
_NUMBER = re.compile(r"[+-]?(\d{1,30}([.,]\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.I | re.A)
_PUNCTUATION = re.compile(r"""<[^<>]*>|&\w+;|[\s_.,:;!?*'"`()\[\]\u200b\ufeff]|-(?!$)""")
_MARKS = {"1": True, "true": True, "0": False, "false": False}


def class_name(label: object) -> str | BadSample:
    """`3`, `3.0` and `" 3 "` are all the class `3`."""
    if isinstance(label, BadSample):
        return label
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    if isinstance(label, bytes):
        try:
            label = label.decode()
        except UnicodeDecodeError:
            return BadSample("has a label that is not UTF-8 text")
    if isinstance(label, (list, dict)) and label:
        return BadSample("has {} labels; each image needs exactly one", len(label))
    return _parse("" if label in (None, [], {}) else str(label))


@functools.lru_cache(maxsize=2**15)
def _parse(label: str) -> str | BadSample:
    name = " ".join(unicodedata.normalize("NFC", label).split())
    plain = unicodedata.normalize("NFKC", name).replace("\N{MINUS SIGN}", "-")
    if _NO_VALUE.fullmatch(plain):
        return NoLabel("has an empty label{}", f" ({name!r})" if name else "")
    if not _NUMBER.fullmatch(plain):
        return name
    if plain.isdigit():
        return plain
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", plain):
        return BadSample("has the label {}, a fraction or thousands; write plain digits", name)
    number = Decimal(plain.replace(",", "."))
    if number < 0:
        return NoLabel("has the negative label {}; labels are words or count from 0", name)
    if number != int(number):
        return BadSample(
            "has the fractional label {}, like a quantity; a class is a word or a whole number",
            name,
        )
    return str(int(number))


def comparable(value: object) -> str:
    """A cell or a config value in a form where `1`, `1.0` and `"1"` are equal, as is `TRUE`."""
    name = class_name(value)
    if isinstance(name, BadSample):
        return "" if value is None else str(value).strip()
    return name.lower() if name.lower() in ("true", "false") else name


def chosen_names(values: Iterable[object], declared: list[str] | None) -> set[str]:
    """The values of `classes` or `where`, in which a number may stand for a declared name."""
    numbered = {str(number): comparable(name) for number, name in enumerate(declared or [])}
    known = set(numbered.values())
    return {name if name in known else numbered.get(name, name) for name in map(comparable, values)}


def declared_name(label: object, classes: list[str] | None) -> str | BadSample:
    """Like `class_name`, for a source whose numbers stand for the names that it declares."""
    name = class_name(label)
    if classes is None or isinstance(name, BadSample):
        return name
    if not name.isdecimal() or int(name) >= len(classes):
        return BadSample("has the label {}, but only {} classes are declared", name, len(classes))
    return classes[int(name)]


def marked(cells: Sequence[object], classes: Sequence[str]) -> str | BadSample:
    """The class of a one-hot row."""
    values = [mark(str(cell)) for cell in cells]
    if None in values:
        odd = str(cells[values.index(None)])[:80]
        return BadSample("has the mark {!r}; a one-hot row holds one 1, and 0 elsewhere", odd)
    names = list(itertools.compress(classes, values))
    if len(names) > 1:
        return BadSample("is marked as {}; each image needs exactly one class", some(names))
    return class_name(names[0]) if names else NoLabel("is marked as no class")


def mark(cell: str) -> bool | None:
    """Whether a cell of a one-hot row is set, or None if it is no such cell."""
    name = _parse(cell.lower() or "0")
    return _MARKS.get(name) if isinstance(name, str) else None


def lookalikes(classes: list[str]) -> list[list[str]]:
    """Groups of names that differ only in case, width, punctuation, markup or leading zeros.

    `a` and `A`, `C` and `C++`, and `1-10` and `11-0` do not.
    """
    groups = defaultdict(list)
    for name in classes:
        plain = unicodedata.normalize("NFKC", name.casefold() if name[1:] else name)
        numbered = re.sub(r"0*(\d+)", r"\1#", plain)
        groups[_PUNCTUATION.sub("", numbered) or name].append(name)
    return [group for group in groups.values() if len(group) > 1]


def distinct(classes: list[str]) -> list[str]:
    """Declared names, numbered where they repeat: ImageNet has two classes called `crane`."""
    counts = Counter(classes)
    return [name if counts[name] == 1 else f"{name} ({n})" for n, name in enumerate(classes)]
