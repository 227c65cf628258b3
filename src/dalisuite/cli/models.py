"""The commands `predict` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[Path, typer.Argument(help="A run's folder, or its model/ copied anywhere.")]
ConfigFile = Annotated[Path | None, typer.Option(help="Use the images that this config names.")]


def predict(
    model: Model,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Images, folders, globs, or what `pack` reads."),
    ],
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Guesses for each image.")] = 1,
    image_key: Annotated[str | None, typer.Option(help="As for `pack`.")] = None,
    root: Annotated[str | None, typer.Option(help="As for `pack`.")] = None,
    channel_order: Annotated[
        str | None, typer.Option(help="As for `pack`. Default: that of the training data.")
    ] = None,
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
