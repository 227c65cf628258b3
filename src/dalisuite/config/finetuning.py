"""Complete an experiment that starts from pretrained weights."""

from dalisuite.config.files import Keys
from dalisuite.environments.weights.sources import short_name
from dalisuite.errors import InputError

# Chosen on validation data: docs/pretrained.md says how.
DEFAULTS: dict[str, Keys] = {
    "head": {"epochs": 20, "batch_size": 16, "learning_rate": 0.003, "eval_every": 5},
    "all": {"epochs": 5, "batch_size": 16, "learning_rate": 0.003},
}
_MIN_AREA = 0.7


def completed(given: Keys, where: str) -> Keys:
    preprocess = dict(given.get("preprocess", {}))
    taken: list[str] = [key for key in ("model", "model_args") if key in given]
    taken += [f"preprocess.{key}" for key in ("preset", "mean", "std") if key in preprocess]
    if taken:
        raise InputError(f"{where}: `pretrained` decides `{taken[0]}`; remove one of the two")
    finetune = given.get("finetune", "head")
    keys = DEFAULTS[finetune] | given
    if "batch_size" not in given:  # up to the next one that the devices can share
        keys["batch_size"] += -keys["batch_size"] % keys["devices"]
    asks_for_crops = "min_area" in preprocess or preprocess.get("flip", False)
    if preprocess.setdefault("random_crop", finetune == "all" or asks_for_crops):
        preprocess.setdefault("min_area", _MIN_AREA)
    preprocess.setdefault("dtype", "uint8")
    model = short_name(given["pretrained"])
    return keys | {"finetune": finetune, "model": model, "preprocess": preprocess}
