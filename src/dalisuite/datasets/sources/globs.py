"""Work out what the matches of a glob are: splits, class folders, images or shards."""

import itertools
import os

from dalisuite.datasets.archives import guessed_names
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources import folders, splits
from dalisuite.datasets.sources.trees import open_files, open_listing
from dalisuite.datasets.spec import DatasetSpec


def open_matches(name: str, places: list[Place], spec: DatasetSpec) -> list[Source]:
    def parent(place: Place) -> str:
        return str(place).rpartition("/")[0]

    roles = splits.by_folder(map(parent, places))
    if not roles:
        return _open_alike(folders.Listing(name, places), spec)
    parts = []
    for role, group in itertools.groupby(places, lambda place: roles.get(parent(place))):
        found = list(group)
        shared = os.path.commonprefix([f"{parent(place)}/" for place in found]).rpartition("/")[0]
        listing = folders.Listing(shared, found)
        is_split = splits.role_of(found[0].parent.name) == role and parent(found[0]) == shared
        if is_split and listing.images:
            parts += splits.tagged([folders.loose(shared, listing.images, spec)], role)
        else:
            parts += splits.tagged(_open_alike(listing, spec), role)
    return parts


def _open_alike(listing: folders.Listing, spec: DatasetSpec) -> list[Source]:
    databases = [file for folder in listing.subfolders if (file := folder / "data.mdb").exists()]
    depths = {len(place.parts) for place in listing.subfolders + listing.files}
    if not databases and len(depths) == 1:
        if listing.roles:
            return open_listing(listing, spec)
        if listing.classes:
            return listing.open_classes(spec)
    if listing.images:
        guessed = guessed_names({image.parent for image in listing.images})
        return splits.noted([folders.open_images(listing.name, listing.images)], *guessed)
    return open_files(listing.name, listing.files + databases, spec)
