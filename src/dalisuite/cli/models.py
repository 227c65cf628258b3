"""The commands `predict`, `evaluate` and `export`."""

from pathlib import Path

from dalisuite.cli.parser import argument, command, count
from dalisuite.errors import InputError

_MODEL = argument("model", type=Path, help="a run's folder, or its model/ copied anywhere")
_CONFIG = argument("--configfile", type=Path, help="use the images that this config names")
_AS_FOR_PACK = "as for `pack`"
_SOURCES = (
    argument("sources", nargs="+", metavar="SOURCE", help="images, globs, or what `pack` reads"),
    argument("--format", help=_AS_FOR_PACK),
    argument("--image-key", help=_AS_FOR_PACK),
    argument("--root", help=_AS_FOR_PACK),
    argument("--channel-order", help=f"{_AS_FOR_PACK}; default: that of the training data"),
)


@command(
    "predict",
    _MODEL,
    *_SOURCES,
    argument("--top", type=count, default=1, metavar="K", help="classes for each image"),
    _CONFIG,
)
def predict(
    model: Path, sources: list[str], top: int, configfile: Path | None, **keys: str | None
) -> int:
    """Print each image's class and its probability. Exit 1 if some could not be read."""
    from dalisuite.models.predicting import print_predictions
    from dalisuite.models.saved import open_model

    with open_model(model, configfile) as opened:
        faults = print_predictions(opened, sources, keys, top)
    return int(faults > 0)


@command(
    "evaluate",
    _MODEL,
    *_SOURCES,
    argument("--label-key", help=_AS_FOR_PACK),
    argument("--labels", help=_AS_FOR_PACK),
    argument("--per-image", type=Path, metavar="FILE", help="write a row for each, worst first"),
    argument(
        "--accept", action="append", default=[], metavar="KIND", help="make its faults warnings"
    ),
    _CONFIG,
)
def evaluate(
    model: Path,
    sources: list[str],
    per_image: Path | None,
    accept: list[str],
    configfile: Path | None,
    **keys: str | None,
) -> int:
    """Score a model on labelled images. Exit 1 if some were left out, or if it trained on them."""
    from dalisuite.formats.kinds import acceptable
    from dalisuite.models.evaluating import print_evaluation
    from dalisuite.models.saved import open_model

    acceptable(accept)
    given = [Path(source).resolve() for source in sources]
    if per_image and (per_image.is_dir() or per_image.resolve() in given):
        raise InputError(f"{per_image} is a folder or a source; name a new file for --per-image")
    with open_model(model, configfile) as opened:
        return 0 if print_evaluation(opened, sources, keys, per_image, accept) else 1


@command("export", _MODEL, argument("out", type=Path, metavar="OUT.onnx"), _CONFIG)
def export(model: Path, out: Path, configfile: Path | None) -> None:
    """Write a model as ONNX. It is kept only if onnxruntime gives the model's logits."""
    from dalisuite.models.exporting import write_onnx
    from dalisuite.models.saved import open_model

    with open_model(model, configfile) as opened:
        print(write_onnx(opened, out))
