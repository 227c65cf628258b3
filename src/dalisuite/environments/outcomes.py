"""What can come of a stack. docs/upgrading.md explains each."""

from enum import StrEnum

from dalisuite.errors import InputError

StackOutcome = StrEnum(
    "StackOutcome", "IDENTICAL EQUIVALENT REGRESSED FAILED UNIMPORTABLE UNINSTALLABLE UNTESTED"
)


class BadStack(InputError):
    def __init__(self, outcome: StackOutcome, reason: str) -> None:
        super().__init__(f"{outcome}: {reason}")
        self.outcome, self.reason = outcome, reason
