"""What every reader hands to packing."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from dalisuite.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from dalisuite.datasets.places import Place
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


class Group(NamedTuple):
    """What an image shares with those that are like it, such as a patient."""

    value: object
    column: str = ""
    """Set where only this column's name suggests that it holds groups."""


class Sample(NamedTuple):
    origin: str
    """The way back: a relative path, or a file and a row."""
    label: str | BadSample
    """The name of the class."""
    image: Place | bytes | np.ndarray | BadSample
    """An image file, its bytes, or uint8 or uint16 pixels of shape (height, width, channels)."""
    doubt: str | None = None
    """A warning for the whole pack, which only reading this sample could bring up."""
    written: str = ""
    """The image's path as the user wrote it."""
    forms: tuple[Form, ...] = ()
    """What it has been through, if it comes from an earlier pack."""
    group: Group | None = None


Samples = Generator[Sample, None, None]


@dataclass(frozen=True)
class Source:
    name: str
    samples: Callable[[], Samples]
    files: Callable[[], Iterable[Place | str]]
    """Every file whose content decides the samples. A string is a path as the user spelled it."""
    count: Callable[[], int]
    """Of the samples, for a progress bar. An estimate will do."""
    classes: list[str] | None = None
    """Names in label order, where the source declares them."""
    remarks: tuple[str, ...] = ()
    """What the reader had to assume or pass over."""
    split: str | None = None
    """The split that the source declares these samples to be: one of `splits.ROLES`."""
    unlabelled: InputError | None = None
    """Why there are no labels. It is raised only where labels are needed."""
    guesses_labels: bool = False
    """Whether its labels are from a column that nothing marks as such."""
    rearranged: bool = False
    """Whether version 0.1 made other splits or classes of the same files."""
    was_misread: Callable[[], bool] = lambda: False
    """Whether an earlier version's pack of it is wrong. Finding out may take a whole pass."""

    @property
    def is_ambiguous(self) -> bool:
        """Whether there are labels after all, in one of several columns."""
        return isinstance(self.unlabelled, Ambiguous)
