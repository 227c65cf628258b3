"""Compile jobs' training steps for GPUs that this machine lacks. Takes the jobs as JSON."""

import os
import sys

os.environ.update(JAX_PLATFORMS="cpu", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")
os.environ["XLA_FLAGS"] = "--xla_gpu_enable_command_buffer="

import jax
import numpy as np
from jax.experimental.topologies import get_topology_desc

from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.flax.setup import set_up
from dalisuite.loading import Batch

# Multiprocessors, and the kilobytes of shared memory in each, of an A100 and an H100.
GPUS = {8: (108, 164), 9: (132, 228)}


def described(major):
    cores, shared = GPUS[major]
    facts = {
        "core_count": cores,
        "fpus_per_core": 64 if major == 8 else 128,
        "clock_rate_ghz": 1.4,
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "threads_per_core_limit": 2048,
        "registers_per_core_limit": 1 << 16,
        "registers_per_block_limit": 1 << 16,
        "shared_memory_per_block": 48 << 10,
        "shared_memory_per_block_optin": (shared - 1) << 10,
        "shared_memory_per_core": shared << 10,
        "l2_cache_size": 40 << 20,
        "device_memory_size": 80 << 30,
        "memory_bandwidth": 2 << 40,
        "block_dim_limit_x": (1 << 31) - 1,
        "block_dim_limit_y": (1 << 16) - 1,
        "block_dim_limit_z": (1 << 16) - 1,
        "cuda_compute_capability": f"{{ major: {major} }}",
    }
    info = " ".join(f"{name}: {value}" for name, value in facts.items())
    target = f'platform_name: "CUDA" gpu_device_info {{ {info} }} '
    target += f'dnn_version_info {{ major: 9 minor: 10 }} device_description_str: "sm_{major}0"'
    return get_topology_desc("gpu", "cuda", target_config=target, topology="1x1x1").devices[0]


jax.default_backend = lambda: "gpu"  # the ResNets choose their convolutions by it

for text in sys.argv[1:]:
    job = Job.parse(text)
    steps, state = set_up(job, {})
    rows = job.settings.batch_size
    batch = Batch(
        images=np.zeros((rows, *job.image_shape), np.float32),
        labels=np.zeros((rows, job.num_classes), np.float32),
        ids=np.zeros(rows, np.int32),
        mask=np.ones(rows, bool),
        epoch=np.int32(0),
    )
    for major in GPUS:
        gpu = described(major)
        place = jax.sharding.SingleDeviceSharding(gpu)
        step = jax.jit(steps.train, in_shardings=place, out_shardings=place)
        program = step.lower(state, batch, np.int32(1)).compile().as_text()
        uses = "cudnn" if "__cudnn$conv" in program else "-"
        print("compiled", job.experiment, gpu.platform, gpu.device_kind, uses, flush=True)
