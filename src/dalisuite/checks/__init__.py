"""From a run's evidence to its findings."""
