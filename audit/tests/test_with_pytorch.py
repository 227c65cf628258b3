"""What only PyTorch has: `PARTIAL`, its calls of CUDA, and `torchrun`."""

import subprocess
import sys

import made
import pytest
import torch
from auditing import audit, draw, found, iterator, pipeline
from nvidia.dali import fn
from nvidia.dali.plugin.pytorch import (
    DALIClassificationIterator,
    DALIRaggedIterator,
    LastBatchPolicy,
)

PROGRAM = """
import os, torch
from nvidia.dali import fn, pipeline_def
from nvidia.dali.plugin.pytorch import DALIClassificationIterator

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())

@pipeline_def(batch_size=5, num_threads=1, device_id=torch.cuda.current_device())
def photos():
    files, labels = fn.readers.file(file_root="data", random_shuffle=True, name="r")
    return fn.decoders.image(files, device="mixed"), labels

for (batch,) in DALIClassificationIterator(photos(), reader_name="r"):
    batch["label"].cuda()
"""


class Unwrapping(DALIClassificationIterator):
    def __next__(self):
        return super().__next__()[0]["data"].to("cuda:0", non_blocking=True)


@pytest.mark.parametrize("kind", [Unwrapping, DALIRaggedIterator])
@pytest.mark.parametrize("pads", [True, False])
def test_partial_cuts_off_the_padding_and_needs_it(tmp_path, kind, pads):
    read = made.reader("file", tmp_path / "data", 43)

    def loader(shard):
        pipe = pipeline(
            lambda: read(name="r", shard_id=shard, num_shards=3, pad_last_batch=pads), 4
        )
        names = [["x", "y"]] * (kind is DALIRaggedIterator)
        return kind(pipe, *names, reader_name="r", last_batch_policy=LastBatchPolicy.PARTIAL)

    report = audit(lambda: draw(*map(loader, range(3))), "test")
    assert found(report) == ["fault padding"] * (not pads) and not report.unchecked


def test_tensors_and_modules_that_are_sent_to_a_gpu_stay_on_the_cpu():
    tensor, gpu = torch.ones(2), torch.device("cuda", 1)
    moved = [
        tensor.cuda(1),
        tensor.to(gpu),
        tensor.to(0),
        tensor.to(device="cuda", dtype=torch.half),
    ]
    assert {each.device.type for each in moved} == {"cpu"} and moved[-1].dtype == torch.half
    assert tensor.to(torch.int8).dtype == torch.int8 and tensor.to("meta").is_meta
    assert torch.nn.Linear(2, 3).cuda().to(gpu)(tensor).shape == (3,)
    torch.cuda.set_device(gpu)
    assert (torch.cuda.current_device(), torch.cuda.device_count()) == (1, 1)
    assert not torch.cuda.is_available() or torch.version.cuda


def test_a_source_of_tensors_runs_and_is_counted():
    def batches():
        for start in range(0, 20, 5):
            yield [torch.from_numpy(made.pixels(number)) for number in range(start, start + 5)]

    def program():
        pipe = pipeline(lambda: fn.external_source(batches, cycle="raise").gpu())
        draw(iterator(pipe, outputs=1, reader_name=None))

    assert [each.seen for each in audit(program).passes] == [20, 20, 20]


def test_ranks_of_torchrun_that_do_not_shard_are_found(tmp_path):
    made.class_folders(tmp_path / "data", 20)
    (tmp_path / "train.py").write_text(PROGRAM)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "daliaudit", "run", *torchrun, "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "train.py:10: fault[shards] 2 pipelines read shard 0 of 1" in done.stderr
    assert done.returncode == 1 and "Traceback" not in done.stderr
