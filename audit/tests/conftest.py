import os

import pytest

os.environ["DALIAUDIT_STAND_IN"] = "1"  # so that a machine with a GPU tests the same
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(scope="session", autouse=True)
def _installed():
    from daliaudit import collecting, stand_in

    stand_in.install()
    collecting.install()
