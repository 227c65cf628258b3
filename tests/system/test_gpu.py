"""With a GPU, `./suite test --full` runs all of these. The logic of `doctor --gpu` needs none."""

import os
from unittest import mock

import pytest
from working import QUICK, RESULTS, Folder, run_tests, table

from dalisuite.environments import gpu_doctor
from dalisuite.environments.images import choose_image, misfit
from dalisuite.environments.machine import capabilities, visible_gpus

GPUS = len(visible_gpus())
IMAGES = ["flax", "paxml"]
needs_gpu = pytest.mark.skipif(not GPUS, reason="no GPU")


def supported(name):
    return not misfit(choose_image(name, "cuda", None), capabilities())


@pytest.fixture
def usable():
    """On a GPU that no image supports, a test would check nothing."""
    names = list(filter(supported, IMAGES))
    assert names, f"no image has code for compute capability {', '.join(capabilities())}"
    return names


@pytest.fixture
def own_variables():
    """Starting an image sets variables, which later tests must not inherit."""
    with mock.patch.dict(os.environ):
        yield


@pytest.mark.parametrize("name", IMAGES)
def test_the_doctors_jobs_pass_on_two_cpu_devices(name, own_variables):
    checks = ["devices", "pixels", "step", "sum", "crops", "loader"]
    findings = list(gpu_doctor.examine_image(choose_image(name, "cpu", None), "cpu", 2, checks))
    expected = [(f"{name} {check}", "ok") for check in checks]
    assert [(f.subject, f.status) for f in findings] == expected, findings
    assert name == "paxml" or "libjpeg_turbo_decoder" in findings[4].text


@pytest.mark.slow
def test_the_doctor_times_a_resnet50_step(own_variables):
    (last,) = gpu_doctor.examine_image(choose_image("flax", "cpu", None), "cpu", 1, ["resnet50"])
    assert (last.subject, last.status) == ("flax resnet50", "ok"), last


def test_the_doctor_gives_a_remedy_where_jax_sees_no_gpu(own_variables):
    image = choose_image("flax", "cpu", None)
    (finding,) = gpu_doctor.examine_image(image, "gpu", 1, ["devices", "sum"])
    assert finding.status == "fail" and finding.text.endswith(gpu_doctor.REMEDIES["devices"])


def test_the_doctors_jobs_notice_wrong_results(tmp_path):
    run_tests("flax", "wrong_devices.py", tmp_path)


@needs_gpu
def test_the_doctors_jobs_pass_on_the_gpus(own_variables, usable):
    images = [choose_image(name, "cuda", None) for name in usable]
    assert [f for f in gpu_doctor.examine_gpus(images) if f.status != "ok"] == []


@needs_gpu
def test_the_default_run_used_the_gpus_that_it_could(usable):
    rows = table(RESULTS, "accuracy")
    fit = [int(row["devices"]) <= GPUS and row["framework"] in usable for row in rows]
    assert any(fit) and [row["backend"] == "gpu" for row in rows] == fit


@needs_gpu
def test_mixed_decoding_delivers_the_stored_pixels(tmp_path, usable):
    for name in usable:
        run_tests(
            name,
            "gpu_pixels.py",
            tmp_path / name,
            APPTAINERENV_JAX_PLATFORMS="cuda,cpu",
            APPTAINERENV_XLA_FLAGS="--xla_gpu_enable_command_buffer=",
            APPTAINERENV_XLA_PYTHON_CLIENT_PREALLOCATE="false",
        )


@needs_gpu
def test_four_jobs_share_the_gpus_and_each_sees_one(tmp_path):
    Folder(tmp_path, {"quick": {**QUICK, "seeds": [0, 1, 2, 3]}}, device="gpu").run()
    rows = table(tmp_path / "results", "accuracy")
    assert [(row["backend"], row["devices"]) for row in rows] == [("gpu", "1")] * 4
