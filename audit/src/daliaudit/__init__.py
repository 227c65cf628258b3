"""Check what a program's DALI pipelines really deliver, with or without a GPU.

Every process of an audited program imports this package as it starts. So nothing here imports
NumPy or DALI, which the program may want to set up first.
"""

from daliaudit.checking import check
from daliaudit.findings import KINDS, Finding, Level

__all__ = ["KINDS", "Finding", "Level", "check"]
__version__ = "0.1.0"
