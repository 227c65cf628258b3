"""Train Flax and Paxml models from DALI iterators, and say whether they learned."""

__version__ = "0.4.0"
