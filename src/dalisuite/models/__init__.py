"""Use a finished model: `predict`, `evaluate` and `export`."""
