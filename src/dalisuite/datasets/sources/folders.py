"""A folder per class, with the images at any depth below it."""

import dataclasses
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from dalisuite.common.text import some
from dalisuite.datasets.archives import guessed_names, real_path
from dalisuite.datasets.limits import MAX_DEPTH
from dalisuite.datasets.names import as_text, named_like_image, natural_order
from dalisuite.datasets.origins import ORIGINS
from dalisuite.datasets.places import Place, children, names_in, read
from dalisuite.datasets.samples import Sample, Samples, Source, image_files
from dalisuite.datasets.signatures import impostor, starts_like_image
from dalisuite.datasets.sources import splits, webdataset
from dalisuite.datasets.sources.locating import too_deep
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, fault, warning

Order = Callable[[list[str]], list[str]]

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


def _walk(folder: Place, above: list[str], order: Order) -> Iterator[Place]:
    if len(above) > MAX_DEPTH:
        raise too_deep(folder.parents[MAX_DEPTH - 1])
    names = names_in(folder)
    # A link back up, or a pack, which may hold a contact sheet.
    if (real := real_path(folder)) in above or ORIGINS in names:
        return
    for name in order(names):
        if (child := folder / name).is_dir():
            yield from _walk(child, [*above, real], order)
        elif named_like_image(name) or is_image(child):
            yield child


def images_below(folder: Place, order: Order = natural_order) -> Iterator[Place]:
    return _walk(folder, [real_path(folder.parent) if folder.name else ""], order)


def holds_images(folder: Place) -> bool:
    return any(images_below(folder, order=sorted))


def _of_files(name: str, samples: Callable[[], Samples]) -> Source:
    def count() -> int:
        return sum(1 for _ in samples())

    return Source(name, samples, lambda: image_files(samples()), count, is_folders=True)


def open_folders(name: str, folders: list[Place], are_splits: bool = False) -> Source:
    """Each folder is a class. One that is a split, as `cat/train` is, lies in its class."""

    def samples() -> Samples:
        for folder in folders:
            own = folder.parent if are_splits else folder
            label, start, above = as_text(own.name), own.name, str(own)
            for file in images_below(folder):
                yield Sample(start + str(file).removeprefix(above), label, file)

    return _of_files(name, samples)


def open_images(name: str, files: list[Place]) -> Source:
    """Images that a glob matched. The class of each is the folder that it lies in."""

    def samples() -> Samples:
        for file in files:
            folder = file.parent.name or "."
            yield Sample(f"{folder}/{file.name}", as_text(folder), file)

    return _of_files(name, samples)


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
        below = images_below(folder, order=sorted)
        if (first := next(below, None)) is None or webdataset.label_beside(first, spec) is None:
            return None
        images = [first, *below]
        sampled = [*images[:: math.ceil(len(images) / _LABELS_SAMPLED)], *images[-2:]]
        label, *more = {webdataset.label_beside(image, spec) for image in sampled} - {None}
        if more or labels.setdefault(str(label), folder) != folder:
            return _no_webdataset(name, first)
    return None


class Listing:
    """What a folder holds, or what a glob matches."""

    def __init__(self, name: str, places: list[Place]) -> None:
        self.name = name
        self.subfolders = [place for place in places if place.is_dir()]
        self.files = [place for place in places if not place.is_dir()]
        self.classes = list(filter(holds_images, self.subfolders))
        self.images = list(filter(is_image, self.files))
        self.roles = splits.declared(folder.name for folder in self.subfolders)

    def left_out(self, case: str, places: list[Place]) -> list[Finding]:
        names = [place.name for place in places]
        found = fault if case == "link" else warning  # it may have been a class
        finding = found("left-out", case, source=self.name, names=some(names), count=len(names))
        return [finding] if names else []

    def beside_classes(self) -> list[Finding]:
        loose = self.left_out("loose", [file for file in self.images if file.exists()])
        return loose + self.left_out("link", [file for file in self.images if not file.exists()])

    def open_classes(self, spec: DatasetSpec) -> list[Source]:
        name, classes = self.name, self.classes
        findings = self.beside_classes() + guessed_names(classes)
        findings += self.left_out("empty", sorted(set(self.subfolders).difference(classes)))
        parts = _split_within(name, classes) or [open_folders(name, classes)]
        why = None if spec.format else _other_labels(name, classes, spec)
        return splits.noted(
            [dataclasses.replace(part, unlabelled=why) for part in parts], *findings
        )


def _split_within(name: str, classes: list[Place]) -> list[Source]:
    """A part for each split, if every class holds nothing but splits, as in `cat/train`."""
    by_role = defaultdict(list)
    for folder in classes:
        if not (roles := splits.declared(filter(_hints_split, names_in(folder)))):
            return []
        for child in children(folder):
            if child.is_dir() and child.name in roles:
                by_role[roles[child.name]].append(child)
            elif child.is_dir() or is_image(child):
                return []
    return [
        dataclasses.replace(
            open_folders(f"{name}/*/{found[0].name}", found, are_splits=True), split=role
        )
        for role, found in by_role.items()
    ]
