"""Work out what a folder or an archive holds: splits, classes, a table or shards."""

import dataclasses
import itertools
import re
from contextlib import suppress

from dalisuite.common.text import some
from dalisuite.datasets.archives import as_folder, is_archive
from dalisuite.datasets.names import named_like_image
from dalisuite.datasets.places import Place, children, head, names_in
from dalisuite.datasets.samples import Source
from dalisuite.datasets.signatures import unread
from dalisuite.datasets.sources import arrays, folders, readers, splits
from dalisuite.datasets.sources.readers import FORMATS, shard_format
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.findings import fault, warning

_NAMED_LIKE_SHARD = re.compile(r"\.parquet$|\.tfrec|-\d+-of-\d+|ubyte", re.I)
_NAMED_LIKE_TABLE = re.compile(
    r"(?!.*submission)(.*\.(csv|tsv|jsonl|parquet)|.*(label|annot|list|train|val|test).*\.txt)",
    re.I,
)
_NO_CLASS = re.compile(r"images?|imgs?|data|all|unknown|none|no.?(class|label)", re.I)
_INDEX_SUFFIXES = (".idx", ".index", ".crc")


def open_place(place: Place, spec: DatasetSpec) -> list[Source]:
    """The parts of a file or a folder, each with the split that it is declared to be."""
    if not place.is_dir():
        if format := readers.format_of(place, spec):
            return readers.READERS[format](place, spec)
        if not (place := as_folder(place, spec.text_encoding)).is_dir():
            raise readers.refusal(place)
    if (database := place / "data.mdb").exists():
        return open_place(database, spec)
    return open_listing(folders.Listing(str(place), children(place)), spec)


def open_listing(listing: folders.Listing, spec: DatasetSpec) -> list[Source]:
    name, subfolders = listing.name, listing.subfolders
    classes, images = listing.classes, listing.images
    others = [file for file in listing.files if not named_like_image(file.name)]
    tables = [file for file in others if _NAMED_LIKE_TABLE.fullmatch(file.name)]
    if len(classes) == 1 and not images and not _NO_CLASS.fullmatch(classes[0].name):
        tables = [table for table in tables if table.suffix != ".txt"]  # more likely a note

    if spec.format == "folders":
        tables = []
        if len(classes) > 1 and not any(map(_wraps, classes)):  # whatever their names
            return listing.open_classes(spec)
    elif spec.format:
        if found := [file for file in tables if readers.text_format(file) == spec.format]:
            return _open_tables(name, found, spec)
        if found := [file for file in others if shard_format(file, spec) == spec.format]:
            return open_files(name, found, spec)
        if not listing.roles and (len(subfolders) > 1 or images):
            return _nothing(name, f"file of `format: {spec.format}`; name the file itself")

    if listing.roles:
        return _open_splits(listing, tables, spec)
    if len(classes) > 1:
        return _or_metadata(listing, tables, spec)
    if not classes and (shards := _shards(others, spec)):
        return open_files(name, shards, spec)
    if tables and (classes or images or len(subfolders) != 1):
        return _open_tables(name, tables, spec)
    if classes and not _wraps(classes[0]):
        if _names_no_class(classes[0]):
            return [folders.loose(name, list(folders.images_below(classes[0])), spec)]
        return listing.open_classes(spec)
    if classes or (len(subfolders) == 1 and not images):
        parts = open_place((classes or subfolders)[0], spec)
        return splits.noted(parts, *listing.beside_classes())
    if images:
        return [folders.loose(name, images, spec)]
    if archives := [file for file in others if is_archive(head(file))]:
        return open_files(name, archives, spec)
    for file in others:
        if kind := unread(head(file)):
            raise InputError(f"{name} holds no images, and {file.name} {kind}")
    names = [place.name for place in subfolders + listing.files]
    advice = f"; name one of {some(names)}" if names else ""
    return _nothing(name, f"images. A source is {FORMATS}{advice}")


def _nothing(name: str, lacking: str) -> list[Source]:
    """It is an error only where labels are needed, and so not in an unused split."""
    why = InputError(f"{name} holds no {lacking}")
    return [dataclasses.replace(folders.open_images(name, []), unlabelled=why)]


def _names_no_class(folder: Place) -> bool:
    """Unlabelled test images often lie in `test/images`, so that class readers accept them."""
    repeats_split = splits.role_of(folder.name) and splits.role_of(folder.parent.name)
    return bool(
        repeats_split or splits.is_plain_split(folder.name) or _NO_CLASS.fullmatch(folder.name)
    )


def _wraps(folder: Place) -> bool:
    """Whether the only folder of images is a wrapping, and not a class."""
    names = names_in(folder)
    others = [folder / name for name in names if not named_like_image(name)]
    classes = (place for place in others if place.is_dir() and folders.holds_images(place))
    files = [place for place in others if not place.is_dir()]
    return (
        len(list(itertools.islice(classes, 2))) == 2
        or any(_NAMED_LIKE_TABLE.fullmatch(file.name) and file.suffix != ".txt" for file in files)
        or (len(others) == len(names) and not any(map(folders.is_image, files)))
    )


def _shards(files: list[Place], spec: DatasetSpec) -> list[Place]:
    """WebDataset shards count only if there are no others, and NumPy's arrays after those."""
    shards, labelled, unlabelled, npy = [], [], [], []
    for file in files:
        format = shard_format(file, spec)
        if format == "webdataset":
            labelled.append(file)
        elif format == "numpy":
            npy.append(file)
        elif format or (_NAMED_LIKE_SHARD.search(file.name) and not is_archive(head(file))):
            shards.append(file)
        elif file.name.endswith(".tar"):  # a test split of a WebDataset, or else a fault to report
            unlabelled.append(file)
    return shards or (labelled + unlabelled if labelled else npy)


def _open_splits(listing: folders.Listing, tables: list[Place], spec: DatasetSpec) -> list[Source]:
    name, roles = listing.name, listing.roles
    others = [folder for folder in listing.classes if folder.name not in roles]
    spellings = {re.sub(r"\d", "", one) for one, role in roles.items() if role == "train"}
    if len(others) > len(roles) or len(spellings) > 1:
        raise InputError(
            f"{name} holds the splits {some(list(roles))} among other folders; name each split as "
            "a source of its own, or rename these if they are classes"
        )
    parts = []
    for folder in listing.subfolders:
        if not (role := roles.get(folder.name)):
            continue
        found = open_place(folder, spec)
        if all(part.unlabelled for part in found):
            if own := [table for table in tables if splits.role_of(table.name) == role]:
                found = _open_tables(name, own, spec)
            elif tables and role == "train":
                return _open_tables(name, tables, spec)
        parts += splits.tagged(found, role)
    return splits.noted(parts, *listing.left_out("folder", others))


def _open_tables(name: str, tables: list[Place], spec: DatasetSpec) -> list[Source]:
    chosen = [table for table in tables if splits.role_of(table.name)]
    chosen = chosen if any(splits.role_of(table.name) == "train" for table in chosen) else tables
    roles = [splits.role_of(table.name) for table in chosen]
    if len(set(roles)) < len(roles):
        chosen = [table for table in tables if table.name.lower().startswith("metadata.")]
    if not chosen:
        raise InputError(f"{name} has no class folders; name its table, such as {tables[0]}")
    return open_files(name, chosen, spec)


def _or_metadata(listing: folders.Listing, tables: list[Place], spec: DatasetSpec) -> list[Source]:
    """Several folders are classes, unless a table of metadata beside them says otherwise."""
    by_folder = listing.open_classes(spec)
    for table in tables:
        if not ("metadata" in table.name.lower() or spec.label_key):
            continue
        with suppress(InputError):  # a table of something else
            parts = open_place(table, spec)
            whole = splits.joined(str(table), parts)
            if whole.is_ambiguous:
                # Folders such as `part_1` and `part_2` may only divide a download.
                stems = {folder.name.rstrip("0123456789") for folder in listing.classes}
                found = fault if len(stems) == 1 and all(stems) else warning
                return splits.noted(
                    by_folder, found("label-column", "folders", cause=str(whole.unlabelled))
                )
            if whole.unlabelled or any(one.kind == "label-column" for one in whole.findings):
                continue
            pairs = {
                (sample.label, str(sample.image).removeprefix(f"{table.parent}/").split("/")[0])
                for sample in whole.samples()
                if isinstance(sample.label, str) and isinstance(sample.image, Place)
            }
            one_to_one = len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))
            if len(parts) > 1 or spec.where or not one_to_one:
                return parts
    return by_folder


def open_files(name: str, files: list[Place], spec: DatasetSpec) -> list[Source]:
    """Shards, tables or archives, each of the split that its name says."""
    paths, kept = set(map(str, files)), []
    for file in files:
        # A download is often kept beside its unpacked copy.
        if str(file).endswith(".gz") and str(file)[:-3] in paths:
            continue
        is_index = file.name.endswith(_INDEX_SUFFIXES) and not shard_format(file, spec)
        if not (is_index or arrays.is_other_array(file, spec)):
            kept.append(file)
    if not kept:
        raise InputError(
            f"{name} holds no images, or only flat rows, which need the shape (count, height, "
            f"width); a source is {FORMATS}"
        )
    if spec.labels and len(kept) > 1:
        raise InputError(f"{name} is {len(kept)} files, and one label file cannot serve them all")
    parts = []
    for file in kept:
        role = splits.role_of(file.parent.name if file.name == "data.mdb" else file.name)
        parts += splits.tagged(open_place(file, spec), role)
    labels = [one for part in parts if ".npy" in part.name for one in list(part.files())[1:]]
    if len(set(labels)) < len(labels):  # as with images and their masks
        raise InputError(
            f"{name} is ambiguous: the images could be {some([file.name for file in kept])}; name "
            "one with `image_key` (--image-key)"
        )
    return parts
