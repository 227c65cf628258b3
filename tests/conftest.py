import os
import tempfile
import zlib
from pathlib import Path

from hypothesis import settings
from working import succeed

UNIT = Path(__file__).parent / "unit"
TIERS = {
    "quick": "only the tests that need no image",
    "full": "also a real test of every promise, as in CI",
    "slow": "everything, which needs root and about 60 GB of disk",
}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    for tier, meaning in TIERS.items():
        parser.addoption(f"--{tier}", action="store_true", help=meaning)
    parser.addoption("--shard", default="1/1", metavar="K/N", help="one of N parts of the files")


def pytest_sessionstart(session):
    """Tests start hundreds of jobs. These compile less, and start sooner from a sandbox."""
    config = session.config
    if hasattr(config, "workerinput"):
        return
    compiled = tempfile.TemporaryDirectory()
    config.add_cleanup(compiled.cleanup)
    os.environ["APPTAINERENV_JAX_COMPILATION_CACHE_DIR"] = compiled.name
    os.environ["APPTAINERENV_JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    for image in ("flax", "paxml") if config.option.full or config.option.slow else ():
        succeed("python", image, "-c", "", DALISUITE_SANDBOX="1")


def pytest_collection_modifyitems(config, items):
    named = {Path(word.split("::")[0]).absolute() for word in config.args}
    shard, shards = map(int, config.option.shard.split("/"))

    def is_wanted(item):
        if zlib.crc32(item.path.name.encode()) % shards != shard - 1:
            return False
        if item.get_closest_marker("slow"):
            return config.option.slow
        if item.path.is_relative_to(UNIT) or config.option.quick:
            return item.path.is_relative_to(UNIT)
        is_asked_for = config.option.full or config.option.slow or item.path in named
        return is_asked_for or item.get_closest_marker("main")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
