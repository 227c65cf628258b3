"""Make a `model/` folder from a checkpoint, for a run that has none."""

import ast
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.errors import InputError
from dalisuite.formats import versioned
from dalisuite.formats.saved_model import Recipe
from dalisuite.in_image.training.harness.model_folder import write_model


def main(checkpoint: Path, stored_recipe: Any, folder: Path) -> None:
    recipe = versioned.typed(Recipe, stored_recipe)
    try:
        variables = (_of_flax if recipe.framework == "flax" else _of_paxml)(checkpoint)
    except Exception as error:
        raise InputError(f"{checkpoint} cannot be read ({error}); run again") from None
    write_model(folder, recipe, variables)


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
    return jax.tree.unflatten(tree, stored["flattened_state"][1 : 1 + tree.num_leaves])
