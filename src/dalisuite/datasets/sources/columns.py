"""Pick the image, label and split columns of a table, a Parquet file or a run of records."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence

from dalisuite.common.text import some, suggestion
from dalisuite.datasets.names import column_key, names_groups, names_images, names_labels
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import Ambiguous, Group, Source
from dalisuite.datasets.sources.selection import comparable
from dalisuite.datasets.sources.splits import remarked, role_of
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

Conditions = dict[int, set[str]]
"""For some columns, the values that keep a row."""

_SURELY_SPLIT = re.compile(r"(data|dataset|image)?(split|partition|subset)s?(name|type)?")
_MAYBE_SPLIT = re.compile(r"(data|image)?set(name|type)?|usage|phase|mode|stage|fold|traintest\w*")
_FLAG = re.compile(r"is(train|val|test)(?:ing|id|idation)?(?:image|set)?")
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}


def find(name: str, columns: Sequence[str], file: Place) -> int:
    """The position of the column that the user named."""
    found = [index for index, column in enumerate(columns) if column == name] or [
        index for index, column in enumerate(columns) if column_key(column) == column_key(name)
    ]
    if not found:
        raise InputError(f"{file} has no column {name!r}; {suggestion(name, columns)}")
    if len(found) > 1:
        raise InputError(f"{file} has {len(found)} columns named {name!r}; rename all but one")
    return found[0]


def image_column(columns: Sequence[str], among: list[int], spec: DatasetSpec, file: Place) -> int:
    if spec.image_key:
        return find(spec.image_key, columns, file)
    return _choose("image", names_images, columns, among, file)


def label_column(
    columns: Sequence[str], among: list[int], spec: DatasetSpec, file: Place
) -> tuple[int | None, InputError | None]:
    """The column, or else why there is none: a test split may come without labels."""
    try:
        if spec.label_key:
            return find(spec.label_key, columns, file), None
        grouped = column_key(spec.group_key or "")
        among = [index for index in among if not grouped or column_key(columns[index]) != grouped]
        return _choose("label", names_labels, columns, among, file), None
    except InputError as error:
        return None, error


def group_column(columns: Sequence[str], spec: DatasetSpec, file: Place) -> int | None:
    """The one that the user named, or else the first whose name suggests groups."""
    if spec.group_key:
        return find(spec.group_key, columns, file)
    return next((index for index, name in enumerate(columns) if names_groups(name)), None)


def group_in(column: str, value: object, spec: DatasetSpec) -> Group:
    return Group(value, "" if spec.group_key else column)


def _choose(
    role: str, fits: Callable[[str], bool], columns: Sequence[str], among: list[int], file: Place
) -> int:
    exact = [index for index in among if column_key(columns[index]) == role]
    best = exact or [index for index in among if fits(columns[index])] or among
    if len(best) == 1:
        return best[0]
    if not best:
        raise InputError(
            f"{file} has no {role}s among its columns {some(columns, 20)}; add a column, or name "
            f"it with `{role}_key` (--{role}-key)"
        )
    raise Ambiguous(
        f"{file} is ambiguous: the {role}s could be in column "
        f"{some([columns[index] for index in best], 20)}; name one with `{role}_key` (--{role}-key)"
    )


def conditions(columns: Sequence[str], spec: DatasetSpec, file: Place) -> Conditions:
    return {
        find(str(name), columns, file): set(
            map(comparable, values if isinstance(values, list) else [values])
        )
        for name, values in spec.where.items()
    }


def names_splits(column: str) -> bool:
    return any(name.fullmatch(column_key(column)) for name in (_SURELY_SPLIT, _MAYBE_SPLIT, _FLAG))


def _role(column: str, value: str) -> str | None:
    flag = _FLAG.fullmatch(column_key(column))
    if not flag or value.lower() not in _YES | _NO:
        return role_of(value)
    if value.lower() in _YES:
        return role_of(flag[1])
    return "test" if flag[1] == "train" else "train"


def divided(
    source_where: Callable[[Conditions], Source],
    candidates: dict[int, str],
    values_of: Callable[[int], Iterable[object]],
    spec: DatasetSpec,
) -> list[Source]:
    """A source for each split that the first fit among the `candidates` columns declares."""
    whole = source_where({})
    chosen = {column_key(str(name)) for name in (spec.label_key, *spec.where)}
    for index, column in candidates.items():
        if column_key(column) in chosen:
            break
        groups: dict[str | None, set[str]] = {}
        values = sorted(set(map(comparable, values_of(index))))
        for value in values:
            groups.setdefault(_role(column, value), set()).add(value)
        declares = len(groups.keys() - {None}) > 1
        if declares and spec.wants_own_split:
            return [
                dataclasses.replace(
                    source_where({index: kept}),
                    name=f"{whole.name} ({column}: {some(sorted(kept))})",
                    split=role,
                )
                for role, kept in groups.items()
            ]
        named = groups.keys() - {None} or _SURELY_SPLIT.fullmatch(column_key(column))
        if named and len(values) > 1:
            return remarked(
                [whole],
                f"{whole.name}: the splits {some(values)} of its column {column!r} are merged; "
                "choose among them with `where`",
            )
        if named:
            return [dataclasses.replace(whole, split=next(iter(groups), None))]
    return [whole]
