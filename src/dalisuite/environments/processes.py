"""Start the processes of one training job, here or by srun. If one dies, all end."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from dalisuite.common.files import value_sha256, write_text
from dalisuite.environments import apptainer, machine, network, slurm
from dalisuite.errors import InputError


def launch(count: int, threads: int, gpus: int, image: str, command: list[str]) -> int:
    """`gpus` are for each process. So are `threads` under Slurm; otherwise they are for all."""
    if slurm.is_submitted_job():
        return _by_srun(count, threads, gpus, image, command)
    command = [*command, _shared(max(1, threads // count), network.LOOPBACK)]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    start = apptainer.exec_command(image)
    children = [subprocess.Popen([*start, *command, _own(i)]) for i in range(count)]
    indices = {child.pid: index for index, child in enumerate(children)}
    try:
        for _ in children:
            pid, status = os.wait()
            if code := os.waitstatus_to_exitcode(status):
                print(f"process {indices[pid]} ended with code {code}", file=sys.stderr)
                return 1
        return 0
    finally:
        # After SIGTERM they would wait for the one that died, to save a checkpoint together.
        psutil.wait_procs(machine.kill_children(), timeout=10)


def _shared(threads: int, address: str) -> str:
    """Fields of the job, as its entry takes them."""
    coordinator = f"{address}:{network.free_port(address)}"
    return json.dumps({"threads": threads, "coordinator": coordinator})


def _own(index: int) -> str:
    return json.dumps({"process": index})


def _by_srun(count: int, threads: int, gpus: int, image: str, command: list[str]) -> int:
    address = network.own_address(slurm.node_addresses())  # Slurm puts task 0 on this node
    # The step has the job's GPUs. Asking for them per task here would hide from each task those of
    # its neighbours, which NCCL must open.
    srun = ["srun", f"--ntasks={count}", f"--cpus-per-task={threads}", "--kill-on-bad-exit"]
    task = [sys.executable, "-P", "-m", "dalisuite.environments", "task", address, str(gpus), image]
    command = [*command, _shared(threads, address)]
    return subprocess.run([*srun, *task, "--", *command]).returncode


def become_task(coordinator: str, gpus: int, image: str, command: list[str]) -> None:
    """Turn one of srun's tasks into its container."""
    index = os.environ["SLURM_PROCID"]
    # Gloo tells its peers whatever address this node's name has, and JAX has no option for it.
    text = network.hosts_file(network.own_address([coordinator]))
    hosts = Path(f"resources/hosts/{value_sha256(text)[:12]}-{index}")
    if not hosts.exists():  # another job may have it mounted
        write_text(hosts, text)
    own = _own_gpus(gpus)
    start = apptainer.exec_command(image, f"--bind={hosts}:/etc/hosts")
    apptainer.pass_in(apptainer.passed_variables() | {"CUDA_VISIBLE_DEVICES": ",".join(own)})
    os.execv(start[0], [*start, *command, _own(int(index))])


def _own_gpus(count: int) -> list[str]:
    visible = machine.visible_gpus()  # the node's, unless the site binds tasks regardless
    if count in (0, len(visible)):
        return visible[:count]
    if not (place := os.getenv("SLURM_LOCALID")):
        raise InputError(
            "srun did not set SLURM_LOCALID, by which the tasks of a node share out its GPUs; "
            "see that your site's prolog keeps it, or ask for one task on each node"
        )
    return visible[int(place) * count :][:count]
