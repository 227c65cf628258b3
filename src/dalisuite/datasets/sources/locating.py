"""From the path, glob or URL that a user typed to the places that it names."""

import glob
import os
import re
from pathlib import Path

from dalisuite.datasets.archives import as_folder
from dalisuite.datasets.limits import MAX_DEPTH
from dalisuite.datasets.names import natural_order
from dalisuite.datasets.places import Place, is_litter
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError


def locate(text: str, spec: DatasetSpec) -> Place:
    """A path may go on inside an archive, as in `data.zip/train.csv`."""
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+]+)://", text)
    place: Place
    if not scheme:
        place = Path(os.path.expanduser(text))
    elif scheme[1].lower() == "s3":
        from dalisuite.datasets.s3 import connect  # s3fs is slow to import

        place = connect(text[scheme.end() :], spec.storage_options)
    else:
        # The rest of the URL may hold a token, so the message leaves it out.
        raise InputError(f"{scheme[0]} addresses cannot be read; download the data, or use s3://")
    return _through_archives(place, spec)


def named_places(spec: DatasetSpec) -> list[Place]:
    """What `train` and `test` name."""
    named = [locate(text, spec) for text in (spec.train, spec.test) if text]
    return [match for place in named for match in ([place] if place.exists() else matches(place))]


def _through_archives(place: Place, spec: DatasetSpec) -> Place:
    if not place.exists():
        for parent in place.parents:
            if parent.name and parent.is_file():
                if (inside := as_folder(parent, spec.text_encoding)) is not parent:
                    return _through_archives(inside / str(place)[len(str(parent)) + 1 :], spec)
    return place


def matches(pattern: Place) -> list[Place]:
    """What a path that does not exist matches as a glob."""
    if not (wildcard := re.search(r"[*?[]", str(pattern))):
        raise InputError(f"{pattern} does not exist; relative paths count from {Path.cwd()}")
    found: list[Place]
    try:
        if isinstance(pattern, Path):  # `Path.glob` would not follow links
            found = [Path(path) for path in glob.glob(str(pattern), recursive=True)]
        else:
            found = [pattern.with_segments(path) for path in pattern.fs.glob(pattern.path)]
    except RecursionError:
        raise too_deep(pattern) from None
    fixed = str(pattern).count("/", 0, wildcard.start())
    kept = {str(one): one for one in found if not any(map(is_litter, str(one).split("/")[fixed:]))}
    if not kept:
        raise InputError(f"{pattern} matches nothing; relative paths count from {Path.cwd()}")
    if max(path.count("/") for path in kept) > fixed + MAX_DEPTH:
        raise too_deep(pattern)
    return [kept[path] for path in natural_order(kept)]


def too_deep(top: object) -> InputError:
    return InputError(
        f"{top} has folders past the limit of {MAX_DEPTH} deep; move its images further up"
    )
