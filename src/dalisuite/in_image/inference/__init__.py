"""The steps of `predict` and `export` that run in an image. No job's code includes them."""
