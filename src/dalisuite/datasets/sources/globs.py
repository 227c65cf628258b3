"""Work out what the matches of a glob are: splits, class folders, images or shards."""

import dataclasses
import itertools
import os

from dalisuite.datasets.archives import archive_of, guessed_names
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources import folders, splits
from dalisuite.datasets.sources.trees import Request, open_contents, open_files


def open_matches(name: str, places: list[Place], request: Request) -> list[Source]:
    def parent(place: Place) -> str:
        return str(place).rpartition("/")[0]

    roles = splits.by_folder(map(parent, places))
    if not roles:
        return _open_alike(name, places, request)
    parts = []
    for role, group in itertools.groupby(places, lambda place: roles.get(parent(place))):
        found = list(group)
        shared = os.path.commonprefix([f"{parent(place)}/" for place in found]).rpartition("/")[0]
        top = found[0].parent.name
        if splits.role_of(top) == role and parent(found[0]) == shared and _is_image(found[0]):
            parts += splits.tagged([folders.loose(shared, found, request.spec)], role)
        else:
            opened = _open_alike(shared, found, dataclasses.replace(request, split=role))
            parts += splits.tagged(opened, role)
    return parts


def _is_image(place: Place) -> bool:
    return not place.is_dir() and folders.is_image(place)


def _open_alike(name: str, places: list[Place], request: Request) -> list[Source]:
    subfolders = [place for place in places if place.is_dir()]
    files = [place for place in places if not place.is_dir()]
    databases = [database for folder in subfolders if (database := folder / "data.mdb").exists()]
    images = [file for file in files if folders.is_image(file)]
    if subfolders and not databases and len({len(place.parts) for place in places}) == 1:
        if splits.declared(folder.name for folder in subfolders):
            return open_contents(name, places, request)
        if classes := [folder for folder in subfolders if folders.holds_images(folder)]:
            return folders.open_classes(name, classes, subfolders, images, request.spec)
    if images:
        request.spec.refuse_where(name)
        guessed = guessed_names(image.parent for image in images if archive_of(image))
        return splits.remarked([folders.open_images(name, images)], *guessed)
    return open_files(name, files + databases, request)
