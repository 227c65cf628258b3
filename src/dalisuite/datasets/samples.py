"""What every reader hands to packing."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dalisuite.datasets.places import Place
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding
from dalisuite.formats.records import Form


class BadSample(Exception):
    """One sample cannot be used. Any `values` fill the braces in `kind`.

    `hint` may name local paths, so it stays out of manifests.
    """

    def __init__(self, kind: str, *values: object, hint: str = "") -> None:
        super().__init__(kind.format(*values) if values else kind)
        self.kind, self.hint = kind, hint


class NoLabel(BadSample):
    """An empty or negative label, which is how data sets withhold those of a test split."""


class Ambiguous(InputError):
    """Several columns could be the one that is wanted."""


class Unsized(bytes):
    """Bytes of a record that do not start like an image file, and have no size beside them."""


ImageData = bytes | np.ndarray
"""An image file's bytes, or uint8 or uint16 pixels of shape (height, width, channels)."""
ImageField = Place | ImageData | BadSample
"""An image as a reader hands it over. A file is not yet read."""


class Group(NamedTuple):
    """What an image shares with those that are like it, such as a patient."""

    name: str
    column: str = ""
    """Set where only this column's name suggests that it holds groups."""


class Sample(NamedTuple):
    origin: str
    """The way back: a relative path, or a file and a row."""
    label: str | BadSample
    """The name of the class."""
    image: ImageField
    written: str = ""
    """The image's path as the user wrote it."""
    forms: tuple[Form, ...] = ()
    """What it has been through, if it comes from an earlier pack."""
    group: Group | None = None

    @property
    def path(self) -> str:
        """The origin, less any table and row."""
        return self.origin.rpartition(": ")[2]


Samples = Generator[Sample, None, None]


@dataclass(frozen=True)
class Source:
    name: str
    samples: Callable[[], Samples]
    files: Callable[[], Iterable[Place]]
    """Every file whose content decides the samples."""
    count: Callable[[], int]
    """Of the samples, for a progress bar. An estimate will do."""
    classes: list[str] | None = None
    """Names in label order, where the source declares them."""
    findings: tuple[Finding, ...] = ()
    """What the reader had to assume or pass over."""
    split: str | None = None
    """The split that the source declares these samples to be: one of `splits.ROLES`."""
    unlabelled: InputError | None = None
    """Why there are no labels. It is raised only where labels are needed."""
    has_columns: bool = False
    is_folders: bool = False
    """Whether folders name the classes, so that the samples come class by class."""

    @property
    def is_ambiguous(self) -> bool:
        """Whether there are labels after all, in one of several columns."""
        return isinstance(self.unlabelled, Ambiguous)


def image_files(samples: Iterable[Sample]) -> Iterator[Place]:
    return (sample.image for sample in samples if isinstance(sample.image, Place))
