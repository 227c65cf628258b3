"""What the rules ask of the config: their inputs and parameters, and what is out of date."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.settings.types import DeploymentMethod

from dalisuite.config import merge, resolve
from dalisuite.errors import InputError, reported
from dalisuite.plan import Planner, Run, read_plan, write_plan
from dalisuite.records import read_manifest
from dalisuite.results import tables
from dalisuite.results.gates import Verdict, judge
from dalisuite.runtime import apptainer, machine
from dalisuite.runtime.code import code_folder
from dalisuite.runtime.images import Image, choose_image
from dalisuite.runtime.ownership import own_working_folder

_RESULTS = Path("results")
_RUN_FILE = r"results/runs/([^/]+)/seed-\d+/run\.json"


class Wiring:
    def __init__(self, workflow: Any, user_config: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._config = resolve(user_config)
        self._planner = Planner(self._config, machine.planned_gpus(workflow.is_main_process))
        self._verdict = functools.cache(self._judge)
        self.images: dict[str, Image] = {
            **self._planner.images,
            "peers": choose_image("peers", "cpu", None),
        }
        self.run_files = [
            f"results/runs/{name}/seed-{seed}/run.json" for name, seed in self._planner.selected
        ]

        is_main = workflow.modifier.is_main_snakefile()
        given = workflow.config_settings
        self._origin = {
            "config": merge({}, user_config),
            "files": [str(file) for file in given.configfiles] if is_main else [],
            "overrides": merge({}, given.config) if is_main else {},
            "gpus": self._planner.gpus,
        }
        if workflow.is_main_process:
            self._runs = self._planner.runs
            if is_main:
                own_working_folder()
            if self._planner.gpus and "gpu" not in workflow.global_resources:
                workflow.register_resource("gpu", self._planner.gpus)
        os.environ["HOST_PYTHON"] = sys.executable  # as a param, a moved Python would redo all
        os.environ["DALISUITE_CLUSTER_JOB"] = "0" if workflow.is_main_process else "1"
        apptainer.configure(workflow.deployment_settings, self._planner.wants_gpu)

    # Rules `image` and `code`

    def image_request(self, wildcards: Any) -> str:
        return next(i for i in self.images.values() if i.label == wildcards.image).to_json()

    def image_file(self, name: str) -> Any:
        image = self.images[name]
        self._redo_unless(apptainer.can_run(Path(image.link)), f"{image.link}.json")
        return ancient(f"{image.link}.json")  # the name holds the hash, so its age says nothing

    def code_folder(self, framework: str) -> str:
        return code_folder(framework, self._planner.code[framework])

    def code_file(self, framework: str) -> Any:
        return ancient(f"{self.code_folder(framework)}/__main__.py")

    # Rules `download`, `pack` and `hold_out`

    def download_arguments(self, wildcards: Any) -> list[str]:
        datasets = self._config["datasets"].values()
        same = [d for d in datasets if d.get("builtin") == wildcards.builtin and "folder" in d]
        return [wildcards.builtin, *([f"--folder={same[0]['folder']}"] if same else [])]

    def pack_inputs(self, wildcards: Any) -> list[Any]:
        name, spec = wildcards.dataset, self._dataset(wildcards.dataset)
        if self._workflow.is_main_process:
            with reported():
                source = self._planner.source(name)
            for split in ("train", "test"):
                folder = f"results/data/{name}/{split}"
                self._redo_unless(_is_packed(folder, source), f"{folder}/manifest.json")
        return [ancient(f"resources/downloads/{spec['builtin']}")] if "builtin" in spec else []

    def pack_arguments(self, wildcards: Any) -> list[str]:
        spec = {k: v for k, v in self._dataset(wildcards.dataset).items() if k != "folder"}
        downloads = (
            [f"--downloads=resources/downloads/{spec['builtin']}"] if "builtin" in spec else []
        )
        return ["--spec", json.dumps(spec, sort_keys=True), *downloads]

    def pack_threads(self, wildcards: Any) -> int:
        return 1 if "builtin" in self._dataset(wildcards.dataset) else min(machine.cores(), 16)

    def hold_out_inputs(self, wildcards: Any) -> str:
        data = f"results/data/{wildcards.dataset}"
        for split in ("train", "validation"):
            folder = f"{data}/hold-out-{wildcards.share}/{split}"
            self._redo_unless(_is_packed(folder), f"{folder}/manifest.json")
        return f"{data}/train/manifest.json"

    # The training rules

    def experiments_like(self, framework: str, several_processes: bool = False) -> str:
        names = [
            re.escape(name)
            for name, experiment in self._config["experiments"].items()
            if experiment["framework"] == framework
            and (experiment["processes"] > 1) == several_processes
        ]
        return "|".join(names) or "(?!)"

    def training_inputs(self, wildcards: Any) -> dict[str, Any]:
        run = self._job(wildcards)
        framework = run.settings["framework"]
        if self._workflow.is_main_process:
            with reported():
                self._require_devices(run)
                passed = self._verdict(run.experiment, run.seed).passed
            self._redo_unless(passed, f"results/{run.folder}/run.json")
        return {
            "image": self.image_file(framework),
            "code": self.code_file(framework),
            "data": [f"results/{folder}/manifest.json" for folder in run.splits.values()],
        }

    def python_in_image(self, wildcards: Any) -> list[str]:
        framework = self._job(wildcards).settings["framework"]
        return [*self.images[framework].python, self.code_folder(framework)]

    def job(self, wildcards: Any) -> str:
        return self._job(wildcards).job()

    def processes(self, wildcards: Any) -> int:
        return self._job(wildcards).settings["processes"]

    def training_threads(self, wildcards: Any) -> int:
        run = self._job(wildcards)
        if run.settings["processes"] > 1 and self._on_cluster():
            return 1  # Slurm counts threads for each task
        return 2

    def gpus_claimed(self, wildcards: Any) -> int:
        run = self._job(wildcards)
        return run.settings["devices"] if run.backend == "gpu" else 0

    # The result rules

    def origin(self, wildcards: Any) -> str:
        return json.dumps(self._origin, sort_keys=True, default=str)

    def plan_inputs(self, wildcards: Any) -> list[str]:
        try:
            is_current = not self._workflow.is_main_process or read_plan(_RESULTS) == self._runs
        except InputError:
            is_current = False
        self._redo_unless(is_current, "results/plan.json")
        return []

    def table_inputs(self, wildcards: Any) -> list[str]:
        if self._workflow.is_main_process:
            verdicts = [self._verdict(name, seed) for name, seed in self._planner.selected]
            agrees = not tables.disagreements(_RESULTS, wildcards.table, verdicts)
            self._redo_unless(agrees, f"results/tables/{wildcards.table}.tsv")
        return ["results/plan.json", *self.run_files]

    # The benchmark rules

    def bench_datasets(self, wildcards: Any) -> list[str]:
        names = ["mnist", "mnist-png", *self._config["bench"]["datasets"]]
        return [f"results/data/{name}/train/manifest.json" for name in names]

    def bench_settings(self, wildcards: Any) -> str:
        python = [*self.images["flax"].python, self.code_folder("flax")]
        images = {name: image.link for name, image in self.images.items()}
        return json.dumps({**self._config["bench"], "images": images, "python": python})

    # Handlers

    def on_start(self) -> None:
        outputs = [str(file) for job in self._workflow.dag.needrun_jobs() for file in job.output]
        trained = [match for file in outputs if (match := re.fullmatch(_RUN_FILE, file))]
        if not trained:
            return
        with reported():
            if (
                DeploymentMethod.APPTAINER
                not in self._workflow.deployment_settings.deployment_method
            ):
                raise InputError(
                    "training runs only inside its image; give snakemake --use-singularity"
                )
        for name in sorted({match[1] for match in trained}):
            if self._planner.wants_gpu and self._planner.backend(name) == "cpu":
                print(f"{self._too_few_gpus(name)}. It runs on the CPU.", file=sys.stderr)
        if {match[0] for match in trained} & set(self.run_files):
            # Even if Snakemake is killed now, no green verdict outlives the runs behind it.
            for name in ["passed.txt", "report.html", *(f"tables/{t}.tsv" for t in tables.TABLES)]:
                (_RESULTS / name).unlink(missing_ok=True)

    def on_error(self) -> None:
        """A failed job blocks the result rules, so do their work here."""
        from dalisuite.results.report import write_report

        write_plan(_RESULTS, json.loads(self.origin(None)))
        verdicts = [judge(_RESULTS, run) for run in read_plan(_RESULTS)]
        if not all(verdict.passed for verdict in verdicts):
            (_RESULTS / "passed.txt").unlink(missing_ok=True)
        for table in tables.TABLES:
            tables.write_table(_RESULTS, table, verdicts)
        write_report(_RESULTS, verdicts)

    def _job(self, wildcards: Any) -> Run:
        return self._planner.job(wildcards.experiment, int(wildcards.seed))

    def _judge(self, name: str, seed: int) -> Verdict:
        return judge(_RESULTS, self._planner.run(name, seed))

    def _dataset(self, name: str) -> dict[str, Any]:
        with reported():
            if name not in self._config["datasets"]:
                raise InputError(f"the config has no data set {name!r}")
        return self._config["datasets"][name]

    def _redo_unless(self, is_sound: bool, output: str) -> None:
        """Snakemake judges a file by its age. This makes it redo one for what it holds."""
        if not is_sound and self._workflow.is_main_process and os.path.lexists(output):
            self._workflow.dag.forcefiles.add(output)

    def _on_cluster(self) -> bool:
        return bool(self._workflow.non_local_exec) or not self._workflow.is_main_process

    def _too_few_gpus(self, name: str) -> str:
        devices = self._config["experiments"][name]["devices"]
        return (
            f"{name} has `devices: {devices}` and this machine has {self._planner.gpus} GPU(s); "
            "to run it on GPUs, lower its `devices` or add GPUs"
        )

    def _require_devices(self, run: Run) -> None:
        if run.backend != "gpu":
            return
        if self.images[run.settings["framework"]].flavour == "cpu":
            raise InputError("`device: gpu` needs CUDA in the image; set `images.flavour` to auto")
        if self._on_cluster():
            return  # the GPUs are on other machines
        if self._planner.gpus == 0:
            raise InputError(
                "the config says `device: gpu`, but nvidia-smi shows no GPU; "
                "`dalisuite doctor` says more, and `device: auto` runs on the CPU"
            )
        if self._planner.gpus < run.settings["devices"]:
            raise InputError(f"{self._too_few_gpus(run.experiment)}, or set `device: auto`")


def _is_packed(folder: str, source: str | None = None) -> bool:
    try:
        return source in (None, read_manifest(Path(folder)).origin.get("fingerprint"))
    except InputError:
        return False
