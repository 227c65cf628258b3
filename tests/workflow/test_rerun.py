"""What a rerun does, and what it leaves alone. Each test has its own copy of a finished folder."""

import fcntl
import os
import re
import shutil

import pytest
from working import QUICK, Folder, copy_checkout, draw_images, suite, table, wait_until

from dalisuite.reports.checking import check_results

RECORDS = "results/runs/*/*/run.json"
SMALL = {"dataset": "drawn", "min_accuracy": 0.6}
EXPERIMENTS = {
    "net": {**SMALL, "model": "mlp", "epochs": 6, "batch_size": 16, "validation": 0.2},
    "script": {**SMALL, "script": "nearest_mean.py"},
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    datasets = {"drawn": {"train": "data", "test": "more data"}}
    folder = Folder(tmp_path_factory.mktemp("finished"), EXPERIMENTS, datasets=datasets)
    draw_images(folder.path / "data", {"a": 40, "b": 40})
    draw_images(folder.path / "more data", {"a": 20, "b": 20}, seed=1)
    folder.bring("nearest_mean.py")
    assert folder.planned() == set(EXPERIMENTS)
    assert {path.name for path in folder.path.glob("[!.]*")} == {
        *("data", "more data", "my.yaml", "nearest_mean.py")
    }
    # Any of these would end a job that imported it.
    for place in ("stray", ".", ".local/lib/python3.12/site-packages"):
        folder.write(f"{place}/jax.py", "raise SystemExit('a stray jax')")
    stray = str(folder.path / "stray")
    folder.run(PYTHONPATH=stray, APPTAINERENV_PYTHONPATH=stray, XLA_FLAGS="--not_a_flag")
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return finished.copy(tmp_path / "my work")


@pytest.fixture
def checkout(folder, tmp_path):
    folder.checkout = copy_checkout(tmp_path / "my checkout")
    return folder.checkout


def changed(before, after):
    return {path for path in after if before.get(path) != after[path]}


def contents(folder, pattern):
    return {path: path.read_bytes() for path in folder.path.glob(pattern)}


def reasons(folder):
    return {row.experiment: row.cells["reason"] for row in check_results(folder.results).rows}


def append(path, text="# edited\n"):
    path.write_text(path.read_text() + text)


def test_a_moved_folder_with_new_file_times_has_nothing_to_train(folder):
    for path in [*folder.path.glob("data/*/*"), *folder.results.glob("data/**/*.mdb")]:
        path.touch()
    (folder.path / "nearest_mean.py").touch()
    done = folder.run()
    assert "Nothing to be done" in done.output and "The table of an earlier run" in done.stdout
    assert "Judged by my.yaml, as it is now." in folder.suite("check").stdout


def test_validation_data_is_held_out_of_training(finished):
    audit = finished.record("net")["audit"]
    assert [audit[split]["epochs"][0]["seen"] for split in ("train", "validation")] == [64, 16]
    assert float(finished.rows()["net"]["validation_accuracy"]) > 0.6


def test_a_deleted_or_edited_table_redoes_the_tables_alone(folder):
    accuracy, curves = (folder.results / f"tables/{name}.tsv" for name in ("accuracy", "curves"))
    true = accuracy.read_text()
    accuracy.write_text(true.replace("\t40\t", "\t41\t"))
    curves.unlink()
    before = folder.ages("results/**/*.*")
    assert not check_results(folder.results).passed
    folder.run()
    assert changed(before, folder.ages("results/**/*.*")) == set(accuracy.parent.iterdir())
    assert accuracy.read_text() == true and curves.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_edited_config_turns_check_and_compare_red(folder, tmp_path, encoding):
    old, config = shutil.copytree(folder.results, tmp_path / "old"), folder.path / "my.yaml"
    config.write_text(config.read_text().replace("epochs: 6", "epochs: 7"), encoding)
    assert reasons(folder) == {"net": "stale: made with other settings", "script": ""}
    done = folder.suite("compare", old, "results")
    assert done.returncode == 1 and "stale: made with other settings" in done.stdout
    assert "  validation  " in done.stdout


def test_check_warns_when_the_config_is_gone(folder):
    (folder.path / "my.yaml").unlink()
    done = folder.suite("check")
    assert done.returncode == 0 and "the last run's copy of my.yaml" in done.stdout
    assert folder.suite("check", "--strict").returncode == 1


def test_a_changed_setting_retrains_that_experiment_and_keeps_the_run_before(folder):
    before, first = folder.ages(RECORDS), contents(folder, "results/runs/script/*/run.json")
    folder.change("script", args=["--noise", 1])
    assert "results/previous/script/seed-0" in folder.run().output
    assert changed(before, folder.ages(RECORDS)) == set(first)
    assert [*contents(folder, "results/previous/*/*/run.json").values()] == [*first.values()]


def test_judging_and_saving_are_not_training(folder):
    before = folder.ages(RECORDS)
    folder.change("net", checkpoint_every=7, min_accuracy=0.2)
    folder.change("script", accuracy_tag="absent", time_limit="1h")
    folder.run(code=1)
    assert folder.rows()["script"]["reason"].startswith("tag: no curve is named absent")
    assert folder.rows()["net"]["min_accuracy"] == "0.2" and folder.ages(RECORDS) == before
    assert not (folder.results / "passed.txt").exists() and folder.planned() == set()


def test_a_byte_identical_repack_keeps_the_runs(folder):
    before = contents(folder, RECORDS)
    (folder.path / "data/a/0.png").rename(folder.path / "data/a/zero.png")
    assert "rule pack" in folder.run().output and contents(folder, RECORDS) == before


def test_new_training_data_is_seen_behind_a_hold_out_and_a_test_source(folder):
    draw_images(folder.path / "data", {"b": 40, "a": 40})
    done = folder.run("results/data/drawn/train/data.mdb")
    assert set(reasons(folder).values()) == {"stale: made with other data"}
    assert "rule hold_out" not in done.output and "rule hold_out" in folder.run("-n").output


@pytest.mark.parametrize("split", ["test", "hold-out-0.2/train"])
def test_records_damaged_in_place_are_noticed_and_packed_again(folder, split):
    records, runs = folder.results / "data/drawn" / split / "data.mdb", contents(folder, RECORDS)
    sound = records.read_bytes()
    records.write_bytes(sound[:-20] + bytes([sound[-20] ^ 1]) + sound[-19:])
    assert reasons(folder)["net"].endswith("data.mdb differs from its manifest")
    folder.run()
    assert records.read_bytes() == sound and contents(folder, RECORDS) == runs


@pytest.mark.parametrize("rule", ["image", "code", "pack", "resolve_config", "dataset_config"])
def test_forcing_an_earlier_rule_hides_no_stale_run(folder, rule):
    folder.change("net", epochs=7)
    assert "wildcards: experiment=net" in folder.run("-n", "-R", rule).output


def test_a_run_without_its_weights_is_not_done(folder):
    shutil.rmtree(folder.run_folder("net") / "checkpoints")
    assert reasons(folder)["net"].startswith("weights: ") and folder.planned() == {"net"}


def test_weights_damaged_in_place_are_noticed(folder):
    file = folder.run_folder("net") / "model/model.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + b"1234")
    assert reasons(folder)["net"].endswith("or changed") and folder.planned() == {"net"}


def test_asking_for_one_run_prints_its_result(folder):
    done = folder.run("results/runs/script/seed-3/run.json")
    assert ["script", "3"] in [line.split()[:2] for line in done.stdout.splitlines()]
    assert "net" not in done.stdout


def test_a_run_without_a_config_names_the_last_one(folder):
    assert "the last one here had my.yaml" in folder.suite("run", "-n").stderr


def test_what_is_refused_or_only_looks_changes_nothing(folder):
    folder.change("net", epochs=7)
    before = folder.ages("[!.]*/**/*.*")
    snakemake = ["exec", "snakemake", "-s", folder.checkout / "Snakefile", "-j4"]
    done = folder.suite(*snakemake, "--configfile", "my.yaml")
    assert done.returncode == 2 and "give snakemake --use-singularity" in done.stderr
    for command in (["run"], [*snakemake, "--use-singularity"]):
        done = folder.suite(*command, "--touch", "--configfile", "my.yaml")
        assert done.returncode == 2 and "--touch cannot" in done.stderr
    done = folder.suite("reference", "-n", "--configfile", "my.yaml", "--config", "select=[net]")
    assert done.returncode == 0 and "seed=4" in done.output and "=script" not in done.output
    assert folder.ages("[!.]*/**/*.*") == before


def test_reference_keeps_the_baseline_that_it_replaces(folder):
    shutil.copytree(folder.checkout / "results/reference", folder.results / "reference")
    old = (folder.results / "reference/plan.json").read_bytes()
    done = folder.suite("reference", "--configfile", "my.yaml", "--config", "seeds=[0]")
    assert done.returncode == 0 and "the new one lacks flax-cnn" in done.stdout
    assert (folder.results / "previous/reference/plan.json").read_bytes() == old


READS = """
import sys; sys.path.append("lib")
import more
open("settings.txt").read()
open("written.txt", "w").write(str(id(sys))); open("written.txt").read()
try: open("optional.txt")
except OSError: pass
from nvidia import dali
with dali.Pipeline(1, 1, None) as pipeline:
    pipeline.set_outputs(*dali.fn.file_reader(file_root=Path("photos")))
pipeline.run()
"""


def test_what_a_program_read_is_part_of_its_name_and_what_it_wrote_is_not(folder):
    append(folder.path / "nearest_mean.py", READS)
    for name in ("lib/more.py", "lib/unused.py", "settings.txt"):
        folder.write(name, "")
    draw_images(folder.path / "photos", {"a": 1})
    folder.run()
    for name in ("lib/unused.py", "written.txt"):
        append(folder.path / name)
    assert reasons(folder)["script"] == ""
    for name in ("settings.txt", "photos/a/0.png", "photos/a/1.png", "optional.txt", "lib/more.py"):
        folder.write(name, "# edited")
        named = name.removesuffix("1.png")  # a new file changes the folder that was listed
        assert re.match(
            f"stale: made with other content of {named}(,|$)", reasons(folder)["script"]
        )
    assert folder.planned() == {"script"}


def test_a_variable_is_part_of_a_runs_name_and_a_secret_is_stored_nowhere(folder):
    secret = {"APPTAINERENV_MY_TOKEN": "hush-hush"}
    folder.config["select"] = ["script"]
    folder.save()
    append(folder.path / "nearest_mean.py", "import os; print('as', os.environ['MY_TOKEN'])")
    folder.run(APPTAINERENV_OMP_NUM_THREADS="1", **secret)
    facts = {row["key"]: row["value"] for row in table(folder.results, "provenance")}
    assert facts["variables.OMP_NUM_THREADS"] == "1" and facts["made.at"].endswith("Z")
    assert check_results(folder.results).passed and folder.planned() == {"script"}
    assert "as ***\n" in (folder.run_folder("script") / "output.txt").read_text()
    files = (file for file in folder.path.rglob("*") if file.is_file())
    assert not any(b"hush-hush" in file.read_bytes() for file in files)


def test_a_kept_run_is_no_test_and_another_driver_trains_again(folder, tmp_path):
    old = shutil.copytree(folder.results, tmp_path / "old")
    done = folder.suite("compare", old, "results")
    assert done.returncode == 0 and "NOT TESTED: net, script" in done.stdout
    assert "no regression" not in done.stdout
    folder.write("bin/nvidia-smi", "#!/bin/sh\ncase $1 in *driver*) echo 999.1;; esac")
    (folder.path / "bin/nvidia-smi").chmod(0o755)
    driver = {"PATH": f"{folder.path}/bin:{os.environ['PATH']}"}
    done = folder.suite("check", **driver)
    assert done.returncode == 1 and "machine: this run is not of this machine" in done.stdout
    assert folder.suite("compare", old, "results", **driver).returncode == 1
    folder.change("net", accept=["machine"])
    before = folder.ages(RECORDS)
    folder.run(**driver)
    assert changed(before, folder.ages(RECORDS)) == {folder.run_folder("script") / "run.json"}
    assert folder.record("script")["made"]["from"]["driver"] == "999.1"
    assert "-> 999.1" in folder.rows()["net"]["warnings"]


def test_a_job_waits_for_an_earlier_one_and_keeps_its_run(folder):
    place = folder.run_folder("script")
    finished = (place / "run.json").read_text()
    (place / "run.json").unlink()
    with open(place.with_name(".seed-0.lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process, log = folder.start(), folder.path / "started.log"
        wait_until(lambda: "waiting for an earlier job" in log.read_text(), process)
    assert process.wait(120) == 0 and "keeping the finished run" in log.read_text()
    assert (place / "run.json").read_text() == finished


def test_a_job_that_passes_its_time_limit_fails_with_its_stack(folder):
    folder.write("hangs.py", "import time\ntime.sleep(600)")
    folder.change("script", script="hangs.py", time_limit="5s")
    folder.run(code=1)
    assert folder.rows()["script"]["reason"].startswith(
        "timeout: it passed its `time_limit` of 5 s"
    )
    assert 'hangs.py", line 2' in (folder.path / "logs/train/script/seed-0.log").read_text()


def test_a_failed_run_never_takes_the_place_of_a_passing_one(folder):
    good = (folder.run_folder("script") / "run.json").read_text()
    for scale in ("nan", "0.1", "0.2"):
        folder.change("script", args=["--scale", scale])
        folder.run(code=1)
    assert (folder.results / "previous/script/seed-0/run.json").read_text() == good


def test_only_code_that_jobs_run_makes_them_stale(folder, checkout):
    for module in (
        "reports/plots",
        "in_image/training/pretrained/transformer",
        "formats/backbones",
    ):
        append(checkout / f"src/dalisuite/{module}.py")
    assert folder.planned() == set()
    append(checkout / "src/dalisuite/in_image/training/flax/train.py")
    assert "stale: made with other code" in folder.suite("check").stdout
    accuracy, images = contents(folder, "*/tables/accuracy.tsv"), folder.ages("resources/images/*")
    assert "rule train_flax" in folder.run().output and folder.ages("resources/images/*") == images
    assert contents(folder, "*/tables/accuracy.tsv") == accuracy


def test_a_changed_lock_makes_runs_stale_and_asks_for_a_new_image(folder, checkout):
    append(checkout / "envs/flax-cpu.lock")
    assert "stale: made with other image" in folder.suite("check").stdout
    assert "rule image" in folder.run("-n").output


def test_a_failed_image_build_leaves_its_reason(folder, checkout):
    append(checkout / "envs/flax.conda.lock", "no-such-package-of-ours=1\n")
    folder.run(code=1)
    (log,) = (
        log
        for log in folder.path.glob("logs/image/*")
        if log.name in folder.rows()["net"]["reason"]
    )
    assert "no-such-package-of-ours" in log.read_text()


def test_a_pin_that_is_not_locked_fails_every_verdict(folder, checkout):
    pins = checkout / "envs/flax-cpu.in"
    pins.write_text(pins.read_text().replace("optax==", "optax>"))
    commands = [
        ["run", "--configfile", "my.yaml"],
        ["check"],
        ["doctor"],
        ["compare", "results", "results"],
    ]
    for done in (folder.suite(*command) for command in commands):
        assert done.returncode > 0 and "run `dalisuite lock flax`" in done.output


def test_device_gpu_without_a_gpu_fails_before_any_job(tmp_path):
    folder = Folder(tmp_path, {"quick": QUICK}, device="gpu")
    done = folder.run(code=2, CUDA_VISIBLE_DEVICES="")
    assert "no GPU" in done.stderr and "Traceback" not in done.output
    assert not folder.results.exists()


def test_directory_names_the_working_folder_and_paths_count_from_the_caller(folder):
    arguments = ["--directory", "my work", "--configfile", "my work/my.yaml"]
    done = suite("run", *arguments, cwd=folder.path.parent)
    assert done.returncode == 0 and "Nothing to be done" in done.output
