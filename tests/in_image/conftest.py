"""These tests run inside the images; tests/test_in_images.py starts them."""

import os

from hypothesis import settings

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

settings.register_profile("in-image", derandomize=True, deadline=None, database=None)
settings.load_profile("in-image")
