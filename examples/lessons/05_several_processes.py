# %% [markdown]
# # 5. Several processes
#
# On a cluster, every process runs the same program. After `jax.distributed.initialize`,
# `jax.devices()` lists the devices of all of them, and the iterator of
# [lesson 4](04_several_devices.py) works as it is:
#
# - Use `sharding=`. DALI refuses `devices=` with several processes.
# - A process builds pipelines for its own devices, and reads only their shards.
# - `batch_size` and the arrays are global. A process holds only its `addressable_shards`, but a
#   jitted function computes over all of them.
# - `pad_last_batch=True` gives every shard the same number of steps. A process that took one step
#   more would wait for the others for ever.
#
# The function `work` is the whole program of one process.

# %%
import inspect
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")


def work(path, address, processes, rank):
    import json

    import jax
    import numpy as np
    from nvidia.dali import fn
    from nvidia.dali.plugin.jax import data_iterator

    # Under Slurm or Open MPI, this call needs no arguments.
    jax.distributed.initialize(address, processes, rank, coordinator_bind_address=address)
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "batch"), jax.P("batch"))

    @data_iterator(output_map=["labels", "names"], reader_name="mnist", sharding=sharding)
    def digits(shard_id, num_shards):
        files, labels = fn.readers.caffe2(
            path=path,
            name="mnist",
            shard_id=shard_id,
            num_shards=num_shards,
            stick_to_shard=True,
            pad_last_batch=True,
        )
        return labels.gpu(), fn.get_property(files, key="source_info").gpu()

    names, local_sum, global_sum = set(), 0, 0
    add_up = jax.jit(jax.numpy.sum)
    for batch in digits(batch_size=128 * jax.device_count()):
        global_sum += int(add_up(batch["labels"]))
        local_sum += sum(int(shard.data.sum()) for shard in batch["labels"].addressable_shards)
        for shard in batch["names"].addressable_shards:
            names.update(name.tobytes().hex() for name in np.asarray(shard.data))
    print(json.dumps({"names": list(names), "local": local_sum, "global": global_sum}))


# %% [markdown]
# ## Starting two processes
#
# A cluster's launcher would do this part. Show each process only its own GPUs, with
# `CUDA_VISIBLE_DEVICES`. DALI numbers a process's pipelines from GPU 0, whichever GPUs JAX was
# told to use, so two processes that see the same GPUs would both decode on the first.

# %%
with socket.create_server(("127.0.0.1", 0)) as unused:
    address = f"127.0.0.1:{unused.getsockname()[1]}"
gpus = (os.environ.get("CUDA_VISIBLE_DEVICES") or "0,1").split(",")


def run(rank):
    program = f"{inspect.getsource(work)}\nwork({TRAIN!r}, {address!r}, 2, {rank})"
    variables = {**os.environ, "CUDA_VISIBLE_DEVICES": gpus[rank]}
    output = subprocess.check_output([sys.executable, "-c", program], env=variables, timeout=300)
    return json.loads(output.splitlines()[-1])


with ThreadPoolExecutor(2) as pool:
    first, second = reports = list(pool.map(run, [0, 1]))
for rank, report in enumerate(reports):
    print(f"process {rank} read {len(report['names'])} samples.", end=" ")
    print(f"Its labels add up to {report['local']}, and everyone's to {report['global']}.")

# %% [markdown]
# ## Check
#
# The processes read different samples, and all 5,003 between them. In each, the jitted sum
# covered the rows of both.

# %%
assert set(first["names"]).isdisjoint(second["names"])
assert len(first["names"]) + len(second["names"]) == 5003
assert first["global"] == second["global"] == first["local"] + second["local"]
