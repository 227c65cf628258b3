"""Audit a function in this process, with the iterator of whichever framework is installed."""

import importlib.util
import tempfile

import numpy as np
from nvidia.dali import Pipeline
from nvidia.dali.plugin.base_iterator import LastBatchPolicy

from daliaudit import hooks
from daliaudit.collecting.passes import flush_all
from daliaudit.evidence import Evidence
from daliaudit.judging import judge

HAS_TORCH = importlib.util.find_spec("torch") is not None
FRAMEWORK = "pytorch" if HAS_TORCH else "jax"


def audit(program, split=None):
    with tempfile.TemporaryDirectory() as folder, hooks.recording(folder):
        program()
        flush_all()
        report = judge(Evidence(folder), splits=lambda source: split)
    assert not report.has_failed, report.unchecked
    return report


def found(report):
    return sorted({f"{finding.level.value} {finding.kind}" for finding in report.findings})


def pipeline(graph, batch=5, device_id=0, **options):
    with Pipeline(batch, 1, device_id, **options) as pipe:
        outputs = graph()
        pipe.set_outputs(*(outputs if isinstance(outputs, tuple | list) else [outputs]))
    return pipe


def iterator(pipes, policy="FILL", outputs=2, **options):
    plugin = importlib.import_module(f"nvidia.dali.plugin.{FRAMEWORK}")
    options = {"reader_name": "r", "auto_reset": True, **options}
    names = ["x", "y"][:outputs]
    return plugin.DALIGenericIterator(
        pipes, names, last_batch_policy=LastBatchPolicy[policy], **options
    )


def numbers(batch):
    """Those that the images of an iterator's batch show."""
    parts = batch if isinstance(batch, list) else [batch]
    return [int(n) for part in parts for n in np.asarray(part["x"])[..., 0, 0, 0].flat]


def draw(*loaders, epochs=3):
    for _ in range(epochs):
        for loader in loaders:
            for _batch in loader:
                pass
