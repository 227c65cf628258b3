"""Complete an experiment that starts from pretrained weights."""

from collections.abc import Collection
from typing import Any

from dalisuite.errors import InputError
from dalisuite.weights.sources import short_name

# Chosen on validation data: docs/pretrained.md says how.
DEFAULTS: dict[str, dict[str, Any]] = {
    "head": {"epochs": 20, "batch_size": 16, "learning_rate": 0.003, "eval_every": 5},
    "all": {"epochs": 5, "batch_size": 16, "learning_rate": 0.003},
}
_MIN_AREA = 0.7


def complete(experiment: dict[str, Any], given: Collection[str], where: str) -> None:
    if "pretrained" not in experiment:
        if "finetune" in given:
            raise InputError(f"{where}: `finetune` needs `pretrained`")
        return
    preprocess = experiment["preprocess"]
    taken = [key for key in ("model", "model_args") if key in given]
    taken += [f"preprocess.{key}" for key in ("preset", "mean", "std") if key in preprocess]
    if taken:
        raise InputError(f"{where}: `pretrained` decides `{taken[0]}`; remove one of the two")
    finetune = experiment.setdefault("finetune", "head")
    for key in DEFAULTS[finetune].keys() & experiment.keys() - set(given):
        experiment[key] = DEFAULTS[finetune][key]
    if "batch_size" not in given:  # up to the next one that the devices can share
        experiment["batch_size"] += -experiment["batch_size"] % experiment["devices"]
    experiment["model"] = short_name(experiment["pretrained"])
    asks_for_crops = "min_area" in preprocess or preprocess.get("flip", False)
    if preprocess.setdefault("random_crop", finetune == "all" or asks_for_crops):
        preprocess.setdefault("min_area", _MIN_AREA)
    preprocess.setdefault("dtype", "uint8")
