"""Run a user's program as it is, and watch it. See docs/programs.md."""
