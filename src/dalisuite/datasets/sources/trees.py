"""Work out what a folder or an archive holds: splits, classes, a table or shards."""

import dataclasses
import itertools
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from dalisuite.common.text import some
from dalisuite.datasets import kinds
from dalisuite.datasets.archives import as_folder, is_archive
from dalisuite.datasets.limits import MAX_DEPTH
from dalisuite.datasets.names import named_like_image
from dalisuite.datasets.places import Place, children, head, names_in
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources import folders, splits
from dalisuite.datasets.sources.locating import too_deep
from dalisuite.datasets.sources.readers import FORMATS, reader_of, refusal
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_NAMED_LIKE_SHARD = re.compile(r"\.parquet$|\.tfrec|-\d+-of-\d+|ubyte", re.I)
_NAMED_LIKE_TABLE = re.compile(
    r"(?!.*submission)(.*\.(csv|tsv|jsonl|parquet)|.*(label|annot|list|train|val|test).*\.txt)",
    re.I,
)
_NO_CLASS = re.compile(r"images?|imgs?|data|all|unknown|none|no.?(class|label)", re.I)
_INDEX_SUFFIXES = (".idx", ".index", ".crc")


@dataclass(frozen=True)
class Request:
    spec: DatasetSpec
    labels: Place | None = None
    """The label file that the user named."""
    split: str | None = None
    """The declared split that the place lies in."""
    depth: int = 0


def open_place(place: Place, request: Request) -> list[Source]:
    """The parts of a file or a folder, each with the split that it is declared to be."""
    if place.is_dir():
        return _open_folder(place, request)
    if reader := reader_of(place, request.spec):
        if not reader.has_columns:
            request.spec.refuse_where(place)
        if not reader.holds_images(place, request.spec):
            raise InputError(
                f"{place} holds labels or flat rows; name the images, in the shape (count, height, "
                "width) or (count, height, width, channels)"
            )
        return reader.open(place, request.labels, request.spec)
    if (inside := as_folder(place, request.spec.text_encoding)) is place:
        raise refusal(place)
    return _open_folder(inside, request)


def _rearranged(parts: list[Source]) -> list[Source]:
    return [dataclasses.replace(part, rearranged=True) for part in parts]


def _open_folder(folder: Place, request: Request) -> list[Source]:
    if (database := folder / "data.mdb").exists():
        return open_place(database, request)
    if request.depth > MAX_DEPTH:
        raise too_deep(str(folder).rsplit("/", MAX_DEPTH)[0])
    deeper = dataclasses.replace(request, depth=request.depth + 1)
    return open_contents(str(folder), children(folder), deeper)


def open_contents(name: str, places: list[Place], request: Request) -> list[Source]:
    subfolders = [place for place in places if place.is_dir()]
    files = [place for place in places if not place.is_dir()]
    classes = [folder for folder in subfolders if folders.holds_images(folder)]
    images = [file for file in files if folders.is_image(file)]
    others = [file for file in files if not named_like_image(file.name)]
    tables = [file for file in others if _NAMED_LIKE_TABLE.fullmatch(file.name)]
    if len(classes) == 1 and not images and not _NO_CLASS.fullmatch(classes[0].name):
        tables = [table for table in tables if table.suffix != ".txt"]  # more likely a note

    if roles := splits.declared(folder.name for folder in subfolders):
        return _rearranged(_open_splits(name, subfolders, classes, roles, tables, request))
    if len(classes) > 1:
        return _or_metadata(
            lambda: folders.open_classes(name, classes, subfolders, images, request.spec),
            tables,
            request,
        )
    if not classes and (shards := _shards(others, request.spec)):
        return open_files(name, shards, request)
    if tables and (classes or images or len(subfolders) != 1):
        return _open_tables(name, tables, request)
    if classes and not _wraps(classes[0]):
        if _names_no_class(classes[0].name, request):
            below = [file for _, file in folders.images_below(classes[0])]
            return [folders.loose(name, below, request.spec)]
        return folders.open_classes(name, classes, subfolders, images, request.spec)
    if classes or (len(subfolders) == 1 and not images):
        parts = _open_folder((classes or subfolders)[0], request)
        return _rearranged(splits.remarked(parts, *folders.left_out(name, images)))
    if images:
        return [folders.loose(name, images, request.spec)]
    if archives := [file for file in others if is_archive(head(file))]:
        return open_files(name, archives, request)
    for file in others:
        if kind := kinds.unread(head(file)):
            raise InputError(f"{name} holds no images, and {file.name} {kind}")
    found = f"; name one of {some([place.name for place in places])}" if places else ""
    why = InputError(f"{name} holds no images. A source is {FORMATS}{found}")
    return [dataclasses.replace(folders.loose(name, [], request.spec), unlabelled=why)]


def _names_no_class(name: str, request: Request) -> bool:
    """Unlabelled test images often lie in `test/images`, so that class readers accept them."""
    is_generic = _NO_CLASS.fullmatch(name) or splits.role_of(name)
    return splits.is_plain_split(name) or bool(request.split and is_generic)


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
    ranks = {}
    for file in files:
        if reader := reader_of(file, spec, shards_only=True):
            ranks[file] = reader.rank or 0
        elif _NAMED_LIKE_SHARD.search(file.name) and not is_archive(head(file)):
            ranks[file] = 0
    lowest = min(ranks.values(), default=0)
    shards = [file for file, rank in ranks.items() if rank == lowest]
    # A tar without labels among WebDataset shards is a test split, or else a fault to report.
    more = [file for file in files if file not in ranks and file.name.endswith(".tar")]
    return shards + more if lowest == 1 else shards


def _open_splits(
    name: str,
    subfolders: list[Place],
    classes: list[Place],
    roles: dict[str, str],
    tables: list[Place],
    request: Request,
) -> list[Source]:
    others = [folder.name for folder in classes if folder.name not in roles]
    spellings = {re.sub(r"\d", "", one) for one, role in roles.items() if role == "train"}
    if len(others) > len(roles) or len(spellings) > 1:
        raise InputError(
            f"{name} holds the splits {some(list(roles))} among other folders; name each split as "
            "a source of its own, or rename these if they are classes"
        )
    parts = []
    for folder in (folder for folder in subfolders if folder.name in roles):
        role = roles[folder.name]
        within = dataclasses.replace(request, split=role)
        found = _open_folder(folder, within)
        if all(part.unlabelled for part in found):
            if own := [table for table in tables if splits.role_of(table.name) == role]:
                found = _open_tables(name, own, within)
            elif tables and role == "train":
                return _open_tables(name, tables, request)
        parts += splits.tagged(found, role)
    remark = f"{name}: leaving out the folder {some(others)}, which is no split"
    return splits.remarked(parts, remark) if others else parts


def _open_tables(name: str, tables: list[Place], request: Request) -> list[Source]:
    chosen = [table for table in tables if splits.role_of(table.name)]
    chosen = chosen if any(splits.role_of(table.name) == "train" for table in chosen) else tables
    roles = [splits.role_of(table.name) for table in chosen]
    if len(set(roles)) < len(roles):
        chosen = [table for table in tables if table.name.lower().startswith("metadata.")]
    if not chosen:
        raise InputError(f"{name} has no class folders; name its table, such as {tables[0]}")
    return open_files(name, chosen, request)


def _or_metadata(
    by_folder: Callable[[], list[Source]], tables: list[Place], request: Request
) -> list[Source]:
    """Several folders are classes, unless a table of metadata beside them says otherwise."""
    for table in tables:
        if not ("metadata" in table.name.lower() or request.spec.label_key):
            continue
        with suppress(InputError):  # a table of something else
            parts = open_place(table, request)
            whole = splits.joined(str(table), parts)
            if whole.is_ambiguous:
                return splits.remarked(
                    by_folder(), f"taking folders as classes, as {whole.unlabelled}"
                )
            if whole.unlabelled or any(part.guesses_labels for part in parts):
                continue
            with closing(whole.samples()) as samples:
                pairs = {
                    (sample.label, str(sample.image).removeprefix(f"{table.parent}/").split("/")[0])
                    for sample in samples
                    if isinstance(sample.label, str) and isinstance(sample.image, Place)
                }
            one_to_one = len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))
            if len(parts) > 1 or request.spec.where or not one_to_one:
                return _rearranged(parts)
    return by_folder()


def open_files(name: str, files: list[Place], request: Request) -> list[Source]:
    """Shards, tables or archives, each of the split that its name says."""
    paths, spec, kept = set(map(str, files)), request.spec, []
    for file in files:
        reader = reader_of(file, spec, shards_only=True)
        # A download is often kept beside its unpacked copy.
        if str(file).endswith(".gz") and str(file)[:-3] in paths:
            continue
        if reader.holds_images(file, spec) if reader else not file.name.endswith(_INDEX_SUFFIXES):
            kept.append(file)
    if not kept:
        raise InputError(
            f"{name} holds no images, or only flat rows, which need the shape (count, height, "
            f"width); a source is {FORMATS}"
        )
    if request.labels and len(kept) > 1:
        raise InputError(f"{name} is {len(kept)} files, and one label file cannot serve them all")
    parts = []
    for file in kept:
        role = splits.role_of(file.parent.name if file.name == "data.mdb" else file.name)
        within = dataclasses.replace(request, split=role or request.split)
        parts += splits.tagged(open_place(file, within), role)
    labels = [one for part in parts if ".npy" in part.name for one in list(part.files())[1:]]
    if len(set(labels)) < len(labels):  # as with images and their masks
        raise InputError(
            f"{name} is ambiguous: the images could be {some([file.name for file in kept])}; name "
            "one with `image_key` (--image-key)"
        )
    return parts
