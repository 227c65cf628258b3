"""The splits that a source declares by its names, and which of them serves as what."""

import dataclasses
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from dalisuite.common.text import some
from dalisuite.datasets.names import column_key
from dalisuite.datasets.samples import NoLabel, Samples, Source
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, each_once, warning

ROLES = {
    "train": "train|training",
    "validation": "val|valid|validation|validate|dev",
    "test": "test|testing|t10k|holdout",
    "eval": "eval|evaluation",
    "trainval": "trainval",
    "extra": "pred|prediction|predictions|inference|unlabell?ed|unsupervised|extra",
}
_FILLER = "sets?|data|dataset|images?|imgs?|split|files|labels?"
_ROLE = re.compile(
    "(?:" + "|".join(f"(?P<{role}>{words})" for role, words in ROLES.items()) + f")(?:{_FILLER})?"
)
_WORD = re.compile(r"[tT]10[kK]|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SURELY_SPLIT = re.compile(r"(data|dataset|image)?(split|partition|subset)s?(name|type)?")
_MAYBE_SPLIT = re.compile(r"(data|image)?set(name|type)?|usage|phase|mode|stage|fold|traintest\w*")
_FLAG = re.compile(r"is(train|val|test)(?:ing|id|idation)?(?:image|set)?")
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}
_LABELS_SAMPLED = 256


@functools.lru_cache(maxsize=4096)
def _parse(name: str) -> tuple[str | None, str]:
    """The role in a name, and its other words: `seg_train` and `seg_test` share `seg`."""
    role, rest = None, []
    for word in map(str.lower, _WORD.findall(name)):
        if match := _ROLE.fullmatch(word):
            role = match.lastgroup
        elif not re.fullmatch(_FILLER, word):
            rest.append(word)
    return role, " ".join(rest)


def role_of(name: str) -> str | None:
    return _parse(name)[0]


def names_splits(column: str) -> bool:
    return any(name.fullmatch(column_key(column)) for name in (_SURELY_SPLIT, _MAYBE_SPLIT, _FLAG))


def surely_names_splits(column: str) -> bool:
    return _SURELY_SPLIT.fullmatch(column_key(column)) is not None


def role_in(column: str, value: str) -> str | None:
    """Of a cell, which may be a flag under a heading such as `is_valid`."""
    flag = _FLAG.fullmatch(column_key(column))
    if not flag or value.lower() not in _YES | _NO:
        return role_of(value)
    if value.lower() in _YES:
        return role_of(flag[1])
    return "test" if flag[1] == "train" else "train"


def declared(names: Iterable[str]) -> dict[str, str]:
    """The role of each of these sibling folders that is a split.

    One name does not tell, since `train`, `bullet train` and `test tube` are classes too.
    """
    parsed = {name: _parse(name) for name in names}
    families: dict[str, set[str]] = defaultdict(set)
    for role, rest in parsed.values():
        if role:
            families[rest].add(role)
    paired = {rest for rest, roles in families.items() if len(roles - {"extra"}) > 1}
    roles = {name: role for name, (role, _) in parsed.items() if role}
    if not paired and len(roles) == len(parsed) and "train" in roles.values():
        return roles if len(set(roles.values())) > 1 else {}
    return {name: role for name, role in roles.items() if parsed[name][1] in paired}


def is_plain_split(name: str) -> bool:
    """Whether a name is that of a split and nothing else, as `test_images` is."""
    role, rest = _parse(name)
    return bool(role and not rest)


def by_folder(folders: Iterable[str]) -> dict[str, str]:
    """The role of each of these paths, from the first level at which splits stand side by side."""
    parts = {folder: folder.split("/") for folder in folders}
    for level in itertools.zip_longest(*parts.values(), fillvalue=""):
        if roles := declared(set(level) - {""}):
            named = zip(parts, level, strict=True)
            return {folder: roles[name] for folder, name in named if name in roles}
    return {}


def tagged(parts: list[Source], role: str | None) -> list[Source]:
    """A training split may declare further ones within it."""
    if role is None:
        return parts
    inner = role in ("train", "trainval") and len({part.split for part in parts}) > 1
    return [dataclasses.replace(part, split=inner and part.split or role) for part in parts]


def noted(parts: list[Source], *findings: Finding) -> list[Source]:
    """Each part gets them, since any may be left out later."""
    return [dataclasses.replace(part, findings=part.findings + findings) for part in parts]


def findings_of(parts: Iterable[Source]) -> tuple[Finding, ...]:
    """Each once, though several parts may have it."""
    return tuple(each_once(finding for part in parts for finding in part.findings))


def joined(name: str, parts: Sequence[Source]) -> Source:
    for part in parts:
        if part.classes != parts[0].classes and not (part.unlabelled or parts[0].unlabelled):
            raise InputError(
                f"{parts[0].name} and {part.name} declare different classes; pack them apart"
            )

    def samples() -> Samples:
        for part in parts:
            yield from part.samples()

    return Source(
        name,
        samples,
        lambda: (file for part in parts for file in part.files()),
        lambda: sum(part.count() for part in parts),
        parts[0].classes,
        findings_of(parts),
        unlabelled=next((part.unlabelled for part in parts if part.unlabelled), None),
        is_folders=all(part.is_folders for part in parts),
    )


def merged(name: str, parts: list[Source], why: str) -> Source:
    """All parts as one source, with a warning if they were declared apart."""
    roles = {part.split for part in parts}
    if len(roles) > 1:
        listed = some(sorted(role or "others" for role in roles))
        parts = noted(parts, warning("merged-splits", "parts", source=name, splits=listed, why=why))
    return joined(name, parts)


def assigned(name: str, parts: list[Source]) -> dict[str, Source]:
    """`train`, and `test` and `validation` where the source declares them with labels."""
    groups: dict[str | None, list[Source]] = defaultdict(list)
    for part in parts:
        groups[part.split].append(part)
    if "train" not in groups and "trainval" in groups:
        groups["train"] = groups.pop("trainval")
    if "train" not in groups or groups.keys() <= {"train", None}:
        return {"train": merged(name, parts, "since they are no pair of training and test data")}

    wholes = {
        role: joined(some([part.name for part in group], 2), group)
        for role, group in groups.items()
    }
    held = [role for role in ("test", "eval", "validation") if role in wholes]
    labelled = [role for role in held if _has_labels(wholes[role])]
    chosen = zip(("train", "test", "validation"), ["train", *labelled], strict=False)
    sources = {split: wholes.pop(role) for split, role in chosen}
    findings = [
        warning("left-out", "unclear", cause=str(source.unlabelled))
        if source.is_ambiguous
        else warning("left-out", "split", source=name, part=source.name)
        for source in wholes.values()
        if source.is_ambiguous or _has_labels(source)
    ]
    return sources | {"train": noted([sources["train"]], *findings)[0]}


def _has_labels(source: Source) -> bool:
    if source.unlabelled:
        return False
    first = itertools.islice(source.samples(), _LABELS_SAMPLED)
    return not all(isinstance(sample.label, NoLabel) for sample in first)
