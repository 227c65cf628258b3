"""The Flax models and their training."""
