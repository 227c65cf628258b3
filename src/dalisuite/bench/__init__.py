"""The host side of `dalisuite bench`. The loaders themselves are in `benchmarks/loaders`."""
