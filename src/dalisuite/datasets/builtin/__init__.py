"""The built-in data sets: their files, sums, classes and mirrors."""

from dataclasses import dataclass
from pathlib import Path

from dalisuite.paths import cache_dir

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


@dataclass(frozen=True)
class Builtin:
    sums: tuple[str, ...]
    """SHA-256 of each of `FILES`, unpacked."""
    classes: tuple[str, ...]
    mirrors: tuple[str, ...]


BUILTINS = {
    # By Yann LeCun, Corinna Cortes and Christopher Burges.
    "mnist": Builtin(
        sums=(
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
        classes=tuple("0123456789"),
        mirrors=(
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
        ),
    ),
    # By Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research).
    "fashion-mnist": Builtin(
        sums=(
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
        classes=(
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
        mirrors=(
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        ),
    ),
}


def cache_folder(name: str) -> Path:
    return cache_dir() / "data" / name


def cached(name: str) -> bool:
    """Whether the cache holds the data set. Files enter it only once their sums match."""
    return all((cache_folder(name) / file).is_file() for file in FILES)
