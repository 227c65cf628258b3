"""Pretrained backbones in plain JAX, which Flax and Paxml share."""
