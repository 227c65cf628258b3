"""The splits that a source declares by its names, and which of them serves as what."""

import dataclasses
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing

from dalisuite.common.text import some
from dalisuite.datasets.samples import NoLabel, Samples, Source
from dalisuite.errors import InputError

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


def remarked(parts: list[Source], *remarks: str) -> list[Source]:
    return [dataclasses.replace(parts[0], remarks=(*parts[0].remarks, *remarks)), *parts[1:]]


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
        tuple(remark for part in parts for remark in part.remarks),
        unlabelled=next((part.unlabelled for part in parts if part.unlabelled), None),
        rearranged=any(part.rearranged for part in parts),
        was_misread=lambda: any(part.was_misread() for part in parts),
    )


def merged(name: str, parts: list[Source], why: str) -> Source:
    """All parts as one source, with a warning if they were declared apart."""
    roles = {part.split for part in parts}
    if len(roles) > 1:
        listed = some(sorted(role or "others" for role in roles))
        parts = remarked(parts, f"{name} holds the splits {listed}, which are merged {why}")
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

    def whole(role: str | None) -> Source:
        return joined(some([part.name for part in groups[role]], 2), groups[role])

    held = [role for role in ("test", "eval", "validation") if role in groups]
    labelled = [role for role in held if _has_labels(whole(role))]
    chosen = dict(zip(("train", "test", "validation"), ["train", *labelled], strict=False))
    sources = {split: whole(role) for split, role in chosen.items()}
    left = {role: whole(role) for role in groups if role not in chosen.values()}
    remarks = [
        f"{name}: leaving out {source.name}, which is no split of training, validation or test data"
        for role, source in left.items()
        if (role in labelled or role not in held) and _has_labels(source)
    ]
    remarks += [
        f"leaving out a split, as {one.unlabelled}" for one in left.values() if one.is_ambiguous
    ]
    [train] = remarked([sources["train"]], *remarks)
    return sources | {"train": dataclasses.replace(train, rearranged=True)}


def _has_labels(source: Source) -> bool:
    if source.unlabelled:
        return False
    with closing(source.samples()) as samples:
        first = itertools.islice(samples, _LABELS_SAMPLED)
        return not all(isinstance(sample.label, NoLabel) for sample in first)
