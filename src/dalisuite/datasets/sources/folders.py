"""A folder per class, with the images at any depth below it."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Iterator

from dalisuite.common.text import some
from dalisuite.datasets.archives import guessed_names, real_path
from dalisuite.datasets.kinds import impostor, starts_like_image
from dalisuite.datasets.limits import MAX_DEPTH
from dalisuite.datasets.names import as_text, named_like_image, natural_order
from dalisuite.datasets.origins import ORIGINS
from dalisuite.datasets.places import Place, children, names_in, read
from dalisuite.datasets.samples import Sample, Samples, Source
from dalisuite.datasets.sources import splits, webdataset
from dalisuite.datasets.sources.locating import too_deep
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_hints_split = re.compile("train|test|val", re.I).search
_LABELS_SAMPLED = 64


def is_image(file: Place) -> bool:
    """Whether a file is meant as an image. If it then cannot be decoded, it is a bad sample."""
    if named_like_image(file.name):
        return True
    try:
        start = read(file, 512)
    except OSError:
        return True
    return starts_like_image(start) or bool("." not in file.name and start and impostor(start))


def _walk(
    folder: Place, prefix: str, above: list[str], order: Callable[[list[str]], list[str]]
) -> Iterator[tuple[str, Place]]:
    if len(above) > MAX_DEPTH:
        raise too_deep(folder.parents[MAX_DEPTH - 1])
    names = names_in(folder)
    # A link back up, or a pack, which may hold a contact sheet.
    if (real := real_path(folder)) in above or ORIGINS in names:
        return
    for name in order(names):
        if (child := folder / name).is_dir():
            yield from _walk(child, f"{prefix}/{name}", [*above, real], order)
        elif named_like_image(name) or is_image(child):
            yield f"{prefix}/{name}", child


def images_below(
    folder: Place, prefix: str = "", order: Callable[[list[str]], list[str]] = natural_order
) -> Iterator[tuple[str, Place]]:
    """Each image, after its path from `prefix` on."""
    above = real_path(folder.parent) if folder.name else ""
    return _walk(folder, prefix or folder.name, [above], order)


def holds_images(folder: Place) -> bool:
    return any(images_below(folder, order=sorted))


def _count(folder: Place) -> int:
    """By names alone where they tell, which is far quicker than a second walk."""
    names = names_in(folder)
    others = [folder / name for name in names if not named_like_image(name)]
    below = (sum(1 for _ in images_below(one)) if one.is_dir() else is_image(one) for one in others)
    return len(names) - len(others) + sum(below)


def open_folders(name: str, classes: Iterable[tuple[str, Place]]) -> Source:
    """Each folder comes after its path, whose first name is the class."""
    folders = list(classes)

    def samples() -> Samples:
        for path, folder in folders:
            label = as_text(path.partition("/")[0])
            for origin, file in images_below(folder, path):
                yield Sample(origin, label, file)

    def files() -> Iterator[Place]:
        return (file for _, folder in folders for _, file in images_below(folder))

    return Source(name, samples, files, lambda: sum(_count(folder) for _, folder in folders))


def open_images(name: str, files: list[Place]) -> Source:
    """Images that a glob matched. The class of each is the folder that it lies in."""

    def samples() -> Samples:
        for file in files:
            folder = file.parent.name or "."
            yield Sample(f"{folder}/{file.name}", as_text(folder), file)

    return Source(name, samples, lambda: files, lambda: len(files))


def loose(name: str, images: list[Place], spec: DatasetSpec) -> Source:
    why = InputError(
        f"{name} holds images but no class folders; sort them into a folder per class, or name a "
        "list of their paths and labels"
    )
    if images and webdataset.label_beside(images[0], spec) is not None:
        why = _no_webdataset(name, images[0])
    return dataclasses.replace(open_images(name, images), unlabelled=why)


def _no_webdataset(name: str, image: Place) -> InputError:
    return InputError(
        f"{name} has labels in files beside images such as {image.name}, but is no sound "
        f"WebDataset: {webdataset.LAYOUT}. Write it that way, or name a list of paths and labels"
    )


def _other_labels(name: str, classes: list[Place], spec: DatasetSpec) -> InputError | None:
    """Why these folders are no classes, if labels beside their images say otherwise."""
    labels: dict[str, Place] = {}
    for folder in classes:
        below = (file for _, file in images_below(folder, order=sorted))
        if (first := next(below, None)) is None or webdataset.label_beside(first, spec) is None:
            return None
        images = [first, *below]
        sampled = [*images[:: math.ceil(len(images) / _LABELS_SAMPLED)], *images[-2:]]
        label, *more = {webdataset.label_beside(image, spec) for image in sampled} - {None}
        if more or labels.setdefault(str(label), folder) != folder:
            return _no_webdataset(name, first)
    return None


def left_out(name: str, images: list[Place]) -> list[str]:
    causes = {
        "which no class folder holds": [file.name for file in images if file.exists()],
        "a link to nothing (for a tar, use `tar --dereference`)": [
            file.name for file in images if not file.exists()
        ],
    }
    return [f"{name}: leaving out {some(names)}, {why}" for why, names in causes.items() if names]


def open_classes(
    name: str, classes: list[Place], subfolders: list[Place], images: list[Place], spec: DatasetSpec
) -> list[Source]:
    """`classes` are those `subfolders` that hold images, and `images` lie beside them."""
    spec.refuse_where(name)
    remarks = left_out(name, images) + guessed_names(classes)
    if empty := natural_order(folder.name for folder in set(subfolders) - set(classes)):
        remarks.append(f"{name}: leaving out the folder {some(empty)}, which holds no image")
    parts = _split_within(name, classes) if spec.wants_own_split else []
    parts = parts or [open_folders(name, [(folder.name, folder) for folder in classes])]
    why = _other_labels(name, classes, spec)
    return splits.remarked([dataclasses.replace(part, unlabelled=why) for part in parts], *remarks)


def _split_within(name: str, classes: list[Place]) -> list[Source]:
    """A part for each split, if every class holds nothing but splits, as in `cat/train`."""
    paths: dict[str, list[tuple[str, Place]]] = {}
    for folder in classes:
        if not (roles := splits.declared(filter(_hints_split, names_in(folder)))):
            return []
        for child in children(folder):
            if child.is_dir() and child.name in roles:
                paths.setdefault(roles[child.name], []).append(
                    (f"{folder.name}/{child.name}", child)
                )
            elif child.is_dir() or is_image(child):
                return []
    return [
        dataclasses.replace(open_folders(f"{name}/*/{found[0][1].name}", found), split=role)
        for role, found in paths.items()
    ]
