"""Open the sources of a data set, one for each split that is known before packing."""

from pathlib import Path

from dalisuite.datasets.builtin import BUILTINS, FILES, cache_folder
from dalisuite.datasets.console import plain_errors
from dalisuite.datasets.places import Place, children
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources import folders, idx, splits
from dalisuite.datasets.sources.globs import open_matches
from dalisuite.datasets.sources.locating import locate, matches
from dalisuite.datasets.sources.trees import Request, open_place
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError


def named_places(text: str, spec: DatasetSpec) -> list[Place]:
    place = locate(text, spec)
    return [place] if place.exists() else matches(place)


def open_parts(text: str, spec: DatasetSpec, labels: Place | None = None) -> list[Source]:
    place, request = locate(text, spec), Request(spec, labels)
    if place.exists():
        return open_place(place, request)
    return open_matches(str(place), matches(place), request)


@plain_errors()
def open_sources(spec: DatasetSpec, downloads: Path | None = None) -> dict[str, Source]:
    """`train`, then `test` and `validation` where the settings or the source give them."""
    if spec.builtin:
        spec.refuse_where(spec.builtin)
        classes = list(BUILTINS[spec.builtin].classes)
        files = [(downloads or cache_folder(spec.builtin)) / name for name in FILES]
        return {
            "train": idx.open_idx(files[0], files[1], classes),
            "test": idx.open_idx(files[2], files[3], classes),
        }
    given = {}
    for key in ("root", "labels", "test_labels"):
        if text := getattr(spec, key):
            given[key] = locate(text, spec)
            if not given[key].exists():
                raise InputError(f"{given[key]} does not exist; check `{key}`")
    train = spec.train or ""
    parts = open_parts(train, spec, given.get("labels"))
    if spec.wants_own_split:
        sources = splits.assigned(train, parts)
    else:
        why = f"since `{'test' if spec.test else 'test_share'}` is set"
        kept = [part for part in parts if part.split in (None, "train") or not part.unlabelled]
        if spec.test:
            kept = _without(kept, ("test", "eval"), train)
        sources = {"train": splits.merged(train, kept or parts, why)}
    if spec.test:
        parts = _one_class(spec) or open_parts(spec.test, spec, given.get("test_labels"))
        parts = _without(parts, ("train", "trainval"), spec.test)
        sources["test"] = splits.merged(spec.test, parts, "into the test split")
    for source in sources.values():
        if source.unlabelled:
            raise source.unlabelled
    return sources


def _without(parts: list[Source], roles: tuple[str, ...], name: str) -> list[Source]:
    """Where a whole tree is named for one side, its folders of the other side stay out."""
    other = [part for part in parts if part.rearranged and part.split in roles]
    kept = [part for part in parts if part not in other]
    if not (other and kept):
        return parts
    return splits.remarked(kept, f"{name}: leaving out {other[0].name}, since `test` is set")


def _one_class(spec: DatasetSpec) -> list[Source] | None:
    """A test folder whose only folder is one of the training classes, and so is no wrapping."""
    train, test = Path(spec.train or "").expanduser(), Path(spec.test or "").expanduser()
    inside = children(test) if test.is_dir() and train.is_dir() else []
    if len(inside) == 1 and inside[0].is_dir() and (train / inside[0].name).is_dir():
        if sum(child.is_dir() for child in children(train)) > 1:
            return [folders.open_folders(str(test), [(inside[0].name, inside[0])])]
    return None
