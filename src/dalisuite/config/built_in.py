"""The names of the built-in models, optimisers and augmentations.

Each kind stands in one table, beside its code. That code imports JAX or DALI, which the host lacks,
so the host reads the table's keys from the source.
"""

import ast
import functools

from dalisuite.paths import PACKAGE

_TABLES = {
    "model": ("in_image/training/{framework}/models.py", "MODELS"),
    "optimizer": ("in_image/training/{framework}/optimizers.py", "OPTIMIZERS"),
    "augment": ("loading/augmentations.py", "AUGMENTATIONS"),
}
KINDS = tuple(_TABLES)


@functools.cache
def names(kind: str, framework: str) -> list[str]:
    file, table = _TABLES[kind]
    for statement in ast.parse((PACKAGE / file.format(framework=framework)).read_bytes()).body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Dict(keys)) | ast.AnnAssign(
                ast.Name(name), _, ast.Dict(keys)
            ) if name == table:
                return [ast.literal_eval(key) for key in keys if key]
    raise LookupError(f"{file} has no dict named {table}")
