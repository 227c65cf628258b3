"""The commands, and what they print. Each imports what it needs when it runs."""

from dalisuite.cli.commands import app, main

__all__ = ["app", "main"]
