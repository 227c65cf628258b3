"""The commands `predict`, `evaluate` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from dalisuite.errors import InputError

Model = Annotated[Path, typer.Argument(help="A run's folder, or its model/ copied anywhere.")]
PackKey = Annotated[str | None, typer.Option(help="As for `pack`.")]
ChannelOrder = Annotated[
    str | None, typer.Option(help="As for `pack`. Default: that of the training data.")
]
ConfigFile = Annotated[Path | None, typer.Option(help="Use the images that this config names.")]


def predict(
    model: Model,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Images, folders, globs, or what `pack` reads."),
    ],
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Guesses for each image.")] = 1,
    image_key: PackKey = None,
    root: PackKey = None,
    channel_order: ChannelOrder = None,
    configfile: ConfigFile = None,
) -> None:
    """Print each image's class and its probability. Exit 1 if some could not be read."""
    from dalisuite.inference.models import open_model
    from dalisuite.inference.predicting import print_predictions
    from dalisuite.inference.workers import workers_for

    keys = {"image_key": image_key, "root": root, "channel_order": channel_order}
    with workers_for(configfile) as workers:
        faults = print_predictions(open_model(model, workers), sources, keys, top, workers)
    raise typer.Exit(int(faults > 0))


def evaluate(
    model: Model,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="What `pack` reads.")],
    per_image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each image's row, by falling loss.")
    ] = None,
    image_key: PackKey = None,
    label_key: PackKey = None,
    labels: PackKey = None,
    root: PackKey = None,
    channel_order: ChannelOrder = None,
    configfile: ConfigFile = None,
) -> None:
    """Score a model on labelled images. Exit 1 if some were unreadable or of unknown classes."""
    from dalisuite.inference.evaluating import print_evaluation
    from dalisuite.inference.models import open_model
    from dalisuite.inference.workers import workers_for

    given = [Path(source).resolve() for source in sources]
    if per_image and (per_image.is_dir() or per_image.resolve() in given):
        raise InputError(f"{per_image} is a folder or a source; name a new file for --per-image")
    keys = {"image_key": image_key, "label_key": label_key, "labels": labels, "root": root}
    keys["channel_order"] = channel_order
    with workers_for(configfile) as workers:
        left_out = print_evaluation(open_model(model, workers), sources, keys, per_image, workers)
    raise typer.Exit(int(left_out > 0))


def export(
    model: Model,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx")],
    configfile: ConfigFile = None,
) -> None:
    """Write a model as ONNX. It is kept only if onnxruntime gives the model's logits."""
    from dalisuite.inference.exporting import write_onnx
    from dalisuite.inference.models import open_model
    from dalisuite.inference.workers import workers_for

    with workers_for(configfile) as workers:
        print(write_onnx(open_model(model, workers), out, workers))
