"""`probe cpu|gpu`: draw a batch from a small pipeline, and print DALI's version."""

import sys

from nvidia import dali
from nvidia.dali.plugin.jax import DALIGenericIterator

device = sys.argv[1]
with dali.Pipeline(2, 1, 0 if device == "gpu" else None) as pipeline:
    values = dali.fn.random.uniform(shape=[2], device=device)
    pipeline.set_outputs(values.gpu() if device == "gpu" else values)
next(DALIGenericIterator(pipeline, ["values"]))
print(dali.__version__)
