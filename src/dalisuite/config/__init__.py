"""From a config to the runs that it expects."""
