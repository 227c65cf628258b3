"""Records, runs and models as they lie on disk. See docs/formats.md."""
