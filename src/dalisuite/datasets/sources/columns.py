"""Pick the image and label columns of a table, by the data set's keys or else by their names."""

from collections.abc import Callable

from dalisuite.common.text import some, suggestion
from dalisuite.datasets.names import column_key, names_images, names_labels
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import Ambiguous
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError


class Columns:
    def __init__(self, file: Place, names: list[str], spec: DatasetSpec) -> None:
        self.file, self.names, self.spec = file, names, spec

    def find(self, key: str) -> str:
        """The column that the user named."""
        exact = [name for name in self.names if name == key]
        found = exact or [name for name in self.names if column_key(name) == column_key(key)]
        if not found:
            raise InputError(f"{self.file} has no column {key!r}; {suggestion(key, self.names)}")
        if len(found) > 1:
            raise InputError(
                f"{self.file} has {len(found)} columns named {key!r}; rename all but one"
            )
        return found[0]

    def image(self, among: list[str]) -> str:
        key = self.spec.image_key
        return self.find(key) if key else self._choose("image", names_images, among)

    def label(self, among: list[str]) -> str:
        if self.spec.label_key:
            return self.find(self.spec.label_key)
        group = self.spec.group_column and self.find(self.spec.group_column)
        return self._choose("label", names_labels, [name for name in among if name != group])

    def _choose(self, role: str, fits: Callable[[str], bool], among: list[str]) -> str:
        exact = [name for name in among if column_key(name) == role]
        best = exact or list(filter(fits, among)) or among
        if len(best) == 1:
            return best[0]
        if not best:
            raise InputError(
                f"{self.file} has no {role}s among its columns {some(self.names, 20)}; add a "
                f"column, or name it with `{role}_key` (--{role}-key)"
            )
        raise Ambiguous(
            f"{self.file} is ambiguous: the {role}s could be in column {some(best, 20)}; name one "
            f"with `{role}_key` (--{role}-key)"
        )
