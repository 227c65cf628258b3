"""List bad samples. A cause that repeats is said once, with a count and a few examples."""

from collections import Counter
from collections.abc import Iterable

from dalisuite.common.text import printable, some
from dalisuite.datasets.samples import BadSample

_EXAMPLES = 3


class BadSamples:
    """It stays small however many samples are bad."""

    def __init__(self, bad: Iterable[tuple[str, BadSample]] = ()) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[tuple[str, BadSample]]] = {}
        for origin, problem in bad:
            self.add(origin, problem)

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, origin: str, problem: BadSample) -> None:
        self._counts[problem.kind] += 1
        if self._counts[problem.kind] <= _EXAMPLES:
            self._examples.setdefault(problem.kind, []).append((origin, problem))

    def lines(self) -> list[str]:
        lines = []
        for kind, examples in self._examples.items():
            said = [printable(f"{origin} {one} {one.hint}".strip()) for origin, one in examples]
            if self._counts[kind] > _EXAMPLES:
                others = some([origin for origin, _ in examples[1:]])
                said[1:] = [f"  and {self._counts[kind] - 1:,} more like it, such as {others}"]
            lines += said
        return lines
