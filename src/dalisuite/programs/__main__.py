"""The job of a program."""

from dalisuite.jobs import entry
from dalisuite.programs import script

entry.main(script.run)
