"""Make a `model/` folder from the last checkpoint of a run of format 1, which has none."""

import ast
import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.common.files import file_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.formats import saved_model
from dalisuite.formats.records import as_manifest
from dalisuite.loading import Preprocess
from dalisuite.training.harness.model_folder import write_weights


def convert(run: Path, facts: Path, folder: Path) -> None:
    """`facts` holds the run's `record`, and the `manifest` of its training data."""
    given = json.loads(facts.read_bytes())
    record, settings = given["record"], given["record"]["settings"]
    manifest = as_manifest(given["manifest"])
    per_epoch = -(-manifest.samples // settings["batch_size"])
    steps = settings["steps"] or settings["epochs"] * per_epoch
    checkpoint = run / "checkpoints" / f"checkpoint_{steps}"
    if not checkpoint.is_dir():
        raise InputError(
            f"{run} has neither a model/ nor the checkpoint of step {steps}; run again"
        )
    try:
        variables = (_of_flax if settings["framework"] == "flax" else _of_paxml)(checkpoint)
    except Exception as error:
        raise InputError(f"{checkpoint} cannot be read ({error}); run again") from None

    folder.mkdir()
    write_weights(folder / saved_model.WEIGHTS, variables)
    default = {"crop": 224} if manifest.holds_photos else {}
    preprocess = Preprocess(**default | settings["preprocess"])
    description = saved_model.Description(
        framework=settings["framework"],
        model=settings["model"],
        model_args={},
        classes=manifest.classes,
        input_shape=[*(preprocess.crop or n or 0 for n in manifest.shape[:2]), manifest.channels],
        preprocessing=saved_model.preprocessing(manifest, preprocess, "caffe2"),
        weights_sha256=file_sha256(folder / saved_model.WEIGHTS),
        origin={"experiment": record["experiment"], "seed": record["seed"], "steps": steps},
    )
    write_json(folder / saved_model.DESCRIPTION, dataclasses.asdict(description))


def _of_flax(checkpoint: Path) -> dict[str, Any]:
    import orbax.checkpoint as ocp

    reader, state = ocp.PyTreeCheckpointer(), checkpoint / "state"
    stored = reader.metadata(state).item_metadata.tree
    # As NumPy's arrays, since the devices that held them need not be here.
    how = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), stored)
    restored = reader.restore(state, restore_args=how)
    return {kind: restored[kind] for kind in ("params", "stats")}


def _of_paxml(checkpoint: Path) -> dict[str, Any]:
    """Its file lists the step, the weights and the optimiser's state, and spells out their tree."""
    from flax.serialization import msgpack_restore

    stored = msgpack_restore((checkpoint / "state" / "checkpoint").read_bytes())
    weights = re.findall(r"\[\*, (\{'params'.*?\}), \[", stored["str_pytree_state"])[0]
    tree = jax.tree.structure(ast.literal_eval(weights.replace("*", "0")))
    leaves = stored["flattened_state"]
    leaves = [leaves[str(n)] for n in range(len(leaves))] if isinstance(leaves, dict) else leaves
    return jax.tree.unflatten(tree, leaves[1 : 1 + tree.num_leaves])
