"""A row of the table of kinds."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    name: str
    cause: str
    """When it is found, for the manual and the report. It may hold Markdown's code marks."""
    remedy: str
    sentences: Mapping[str, str]
    """By case, a template for `str.format` of a finding's facts. Stored findings name a case,
    so keep its name and its facts."""
    can_accept: bool = False
    """Whether `accept` can make its faults warnings. Damage cannot be accepted."""
