"""The kinds that a job finds in the user's model or augmentation."""

from dalisuite.formats.kinds.row import Kind

_USE_DALI = "Draw with `fn.random`, which gives each image a number of its own."

ROWS = [
    Kind(
        "softmax",
        cause="The model returns probabilities. The loss and `predict` apply softmax again, so "
        "training slows, and their figures are wrong.",
        remedy="Return logits: remove the last softmax.",
        sentences={
            "model": "the model returns probabilities, so softmax is applied twice, which slows "
            "training and makes the loss and `predict`'s probabilities wrong, so return logits"
        },
        can_accept=True,
    ),
    Kind(
        "statistics",
        cause="The model's running means start at 0 and no training step moves them, so "
        "batch norm is scored with statistics that are not those of the data.",
        remedy="Give `__call__` a parameter `train` (in Praxis, read `self.do_eval`), and pass it "
        "on to batch norm.",
        sentences={
            "model": "training never moves the model's batch statistics, such as {variable}, so "
            "give `__call__` a parameter `train` (in Praxis, read `self.do_eval`) and pass it on "
            "to batch norm"
        },
        can_accept=True,
    ),
    Kind(
        "unnamed-file",
        cause="The model's code reads a file that is no Python source. `model/` is made to be "
        "handed on, so it holds no such file unless you name it, and `predict` would lack it.",
        remedy="If the model needs the file and it may be handed on, name it under `inputs`, by "
        "its path or a glob. Accept this if the model is the same without the file.",
        sentences={
            "model": "the model's code reads {files}, which model/ does not hold, so name under "
            "`inputs` each file that the model needs and that may be handed on with it"
        },
        can_accept=True,
    ),
    Kind(
        "drawn-once",
        cause="The augmentation draws with Python's or NumPy's generator. It runs once, to build "
        "DALI's graph, so every image gets the same number.",
        remedy=_USE_DALI,
        sentences={
            "augment": "the augmentation draws with Python's or NumPy's generator, which happens "
            "once for the whole run, so draw with `fn.random`"
        },
        can_accept=True,
    ),
    Kind(
        "unseeded",
        cause="The augmentation draws from something that no seed reaches, so the run does not "
        "repeat, and a resumed run is another run.",
        remedy=_USE_DALI,
        sentences={
            "augment": "the augmentation gives other images when it is built again with the same "
            "seed, so draw with `fn.random`"
        },
        can_accept=True,
    ),
    Kind(
        "fixed-seed",
        cause="The augmentation gives an operator a `seed`. Every shard and every run then gets "
        "the same draws, so the spread over seeds is too small.",
        remedy="Leave `seed` out. The run's own seed then decides the draws.",
        sentences={
            "augment": "the augmentation gives an operator `seed={seed}`, so every shard and every "
            "run's seed gets the same draws: leave `seed` out"
        },
        can_accept=True,
    ),
]
