"""What daliaudit saw of a program, as `run.json` holds it under `watched`."""

from dataclasses import dataclass, field

from dalisuite.formats.findings import Finding


@dataclass(frozen=True)
class Pass:
    """Of all pipelines and processes that divide the data among themselves."""

    split: str
    """Or the place of data that is no split."""
    expected: int
    seen: int
    repeated: int
    is_whole: bool
    training: bool | None = None
    devices: int = 0


@dataclass(frozen=True)
class Watched:
    passes: list[Pass] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    reads_only_training: bool = False
    """Whether it read the training split, and nothing that could be the test split."""
