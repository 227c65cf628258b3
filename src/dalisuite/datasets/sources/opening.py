"""Open the sources of a data set, one for each split that is known before packing."""

from pathlib import Path

from dalisuite.datasets.builtin import BUILTINS, FILES
from dalisuite.datasets.console import plain_errors
from dalisuite.datasets.places import children
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources import arrays, folders, splits
from dalisuite.datasets.sources.globs import open_matches
from dalisuite.datasets.sources.locating import locate, matches
from dalisuite.datasets.sources.trees import open_place
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.findings import warning


def open_parts(spec: DatasetSpec) -> list[Source]:
    """Those of `train`, each with the split that it is declared to be."""
    place = locate(spec.train, spec)
    if place.exists():
        parts = open_place(place, spec)
    else:
        parts = open_matches(str(place), matches(place), spec)
    if spec.where and not all(part.has_columns or part.unlabelled for part in parts):
        raise InputError(f"{place} has no columns for `where`; choose by class with `classes`")
    return parts


@plain_errors()
def open_sources(spec: DatasetSpec) -> dict[str, Source]:
    """`train`, then `test` and `validation` where the settings or the source give them."""
    if spec.builtin:
        classes = list(BUILTINS[spec.builtin].classes)
        return {
            split: arrays.open_array(Path(spec.folder or "", name), spec, classes)[0]
            for split, name in (("train", FILES[0]), ("test", FILES[2]))
        }
    for key in ("root", "labels", "test_labels"):
        if (text := getattr(spec, key)) and not (place := locate(text, spec)).exists():
            raise InputError(f"{place} does not exist; check `{key}`")
    train, parts = spec.train, open_parts(spec)
    if spec.wants_own_split:
        sources = splits.assigned(train, parts)
    else:
        why = f"since `{'test' if spec.test else 'test_share'}` is set"
        kept = [part for part in parts if part.split in (None, "train") or not part.unlabelled]
        if spec.test:
            kept = _without(kept, ("test", "eval"), train)
        sources = {"train": splits.merged(train, kept or parts, why)}
    if spec.test:
        test = spec.model_copy(update={"train": spec.test, "labels": spec.test_labels})
        parts = _one_class(train, spec.test) or open_parts(test)
        parts = _without(parts, ("train", "trainval"), spec.test)
        sources["test"] = splits.merged(spec.test, parts, "into the test split")
    for source in sources.values():
        if source.unlabelled:
            raise source.unlabelled
    return sources


def _without(parts: list[Source], roles: tuple[str, ...], name: str) -> list[Source]:
    """Where a source with splits is named for one side, those of the other side stay out."""
    other = [part for part in parts if part.split in roles]
    kept = [part for part in parts if part.split not in roles]
    if not (other and kept):
        return parts
    return splits.noted(kept, warning("left-out", "side", source=name, part=other[0].name))


def _one_class(train: str, test: str) -> list[Source] | None:
    """A test folder whose only folder is one of the training classes, and so is no wrapping."""
    training, testing = Path(train).expanduser(), Path(test).expanduser()
    if not (training.is_dir() and testing.is_dir()):
        return None
    names, inside = [one.name for one in children(training) if one.is_dir()], children(testing)
    if len(names) > 1 and len(inside) == 1 and inside[0].name in names:
        return [folders.open_folders(test, inside)]
    return None
