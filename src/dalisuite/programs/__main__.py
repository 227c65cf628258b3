"""The job of a program."""

from dalisuite.jobs import entry
from dalisuite.programs import running

entry.main(running.run)
