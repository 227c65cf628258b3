"""The Flax examples."""
