"""The job of a program."""

from dalisuite.in_image.jobs import entry
from dalisuite.in_image.programs import running

entry.main(running.run)
