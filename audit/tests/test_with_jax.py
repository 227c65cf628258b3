"""What only JAX has: its devices, its decorator, and `jax.distributed`."""

import socket
import subprocess
import sys

import jax
import jax.dlpack
import made
import numpy as np
import pytest
from auditing import audit, pipeline
from nvidia.dali import fn
from nvidia.dali.plugin.jax import data_iterator

PROGRAM = """
import sys, jax
from nvidia.dali import fn
from nvidia.dali.plugin.jax import data_iterator

jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])

@data_iterator(output_map=["x"], reader_name="r")
def photos():
    return fn.decoders.image(fn.readers.file(file_root="data", random_shuffle=True, name="r")[0])

list(photos(batch_size=5))
"""
MESH = jax.sharding.Mesh(np.array(jax.devices()), "d")
SHARDING = jax.sharding.NamedSharding(MESH, jax.sharding.PartitionSpec("d"))


@pytest.mark.parametrize("layout", [{"sharding": SHARDING}, {"devices": jax.devices()}])
def test_each_shard_lies_on_its_own_device(tmp_path, layout):
    read, shards = made.reader("caffe2", tmp_path / "data", 8), []

    @data_iterator(output_map=["x", "y"], reader_name="r", **layout)
    def images(shard_id, num_shards):
        return tuple(read(name="r", shard_id=shard_id, num_shards=num_shards))

    report = audit(lambda: shards.extend(next(images(batch_size=8))["x"].addressable_shards))
    firsts = {shard.device: np.asarray(shard.data).flat[0] for shard in shards}
    assert firsts == dict(zip(jax.devices(), [0, 2, 4, 6], strict=True))
    assert [(count.seen, count.devices) for count in report.passes] == [(8, 4)]


def test_a_bare_output_reaches_the_device_of_its_number():
    for number in (1, 3, 0):
        (batch,) = pipeline(lambda: fn.ones(shape=[2]).gpu(), device_id=number).run()
        assert jax.dlpack.from_dlpack(batch.as_tensor()).devices() == {jax.devices()[number]}


def test_processes_of_one_job_that_do_not_shard_are_found(tmp_path):
    made.class_folders(tmp_path / "data", 20)
    (tmp_path / "train.py").write_text(PROGRAM)
    with socket.create_server(("127.0.0.1", 0)) as free:
        process = f"{sys.executable} train.py 127.0.0.1:{free.getsockname()[1]}"
    both = ["bash", "-c", f"{process} 0 & {process} 1 && wait $!"]
    command = [sys.executable, "-m", "daliaudit", "run", *both]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "train.py:10: fault[shards] 2 pipelines read shard 0 of 1" in done.stderr
    assert done.returncode == 1 and "Traceback" not in done.stderr
