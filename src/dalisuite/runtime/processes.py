"""Start the processes of one training job, here or by srun. If one dies, all end."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.runtime import apptainer, machine, network, slurm


def launch(count: int, threads: int, gpus: int, image: str, command: list[str]) -> int:
    """`gpus` are for each process. So are `threads` under Slurm; otherwise they are for all."""
    if slurm.is_submitted_job():
        return _by_srun(count, threads, gpus, image, command)
    command = [*command, f"--threads={max(1, threads // count)}", *_meet_at(network.LOOPBACK)]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    start = apptainer.exec_command(image)
    children = [subprocess.Popen([*start, *command, "--process", str(i)]) for i in range(count)]
    try:
        while True:
            codes = [child.poll() for child in children]
            if any(codes):
                index = next(index for index, code in enumerate(codes) if code)
                print(f"process {index} ended with code {codes[index]}", file=sys.stderr)
                return 1
            if None not in codes:
                return 0
            time.sleep(0.2)
    finally:
        _kill(children)


def _meet_at(address: str) -> list[str]:
    return ["--coordinator", f"{address}:{network.free_port(address)}"]


def _by_srun(count: int, threads: int, gpus: int, image: str, command: list[str]) -> int:
    address = network.own_address(slurm.node_addresses())  # Slurm puts task 0 on this node
    # The step has the job's GPUs. Asking for them per task here would hide from each task those of
    # its neighbours, which NCCL must open.
    srun = ["srun", f"--ntasks={count}", f"--cpus-per-task={threads}", "--kill-on-bad-exit"]
    task = [sys.executable, "-P", "-m", "dalisuite.runtime", "task", address, str(gpus), image]
    command = [*command, f"--threads={threads}", *_meet_at(address)]
    try:
        return subprocess.run([*srun, *task, "--", *command]).returncode
    finally:
        shutil.rmtree(_hosts_folder(), ignore_errors=True)


def become_task(coordinator: str, gpus: int, image: str, command: list[str]) -> None:
    """Turn one of srun's tasks into its container."""
    index, place = os.environ["SLURM_PROCID"], int(os.environ["SLURM_LOCALID"])
    # Gloo tells its peers whatever address this node's name has, and JAX has no option for it.
    hosts = _hosts_folder() / index
    write_text(hosts, network.hosts_file(network.own_address([coordinator])))
    visible = machine.visible_gpus()  # the node's, unless the site binds tasks regardless
    own = visible if len(visible) == gpus else visible[place * gpus : (place + 1) * gpus]
    start = apptainer.exec_command(image, f"--bind={hosts}:/etc/hosts")
    variables = {**os.environ, **apptainer.passed_variables(own)}
    os.execve(start[0], [*start, *command, "--process", index], variables)


def _hosts_folder() -> Path:
    return Path("resources/hosts", os.environ["SLURM_JOB_ID"])


def _kill(children: list[subprocess.Popen[bytes]]) -> None:
    import psutil

    # After SIGTERM they would wait for the one that died, to save a checkpoint together.
    for child in children:
        if child.poll() is None:
            for process in [*psutil.Process(child.pid).children(recursive=True), child]:
                try:
                    process.kill()
                except psutil.NoSuchProcess:
                    continue
            child.wait()
