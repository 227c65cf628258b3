"""Pretrained weights on the host: where they come from, and what they are."""
