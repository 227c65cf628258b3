"""The jobs of `doctor --gpu` on a CPU device whose results are spoilt. Started by test_gpu.py."""

import types

import jax
import numpy as np
import packed
import pytest

from dalisuite.in_image.training import gpu_checks


@pytest.fixture
def second():
    return jax.devices()[1:2]


def test_a_missing_device_fails(second):
    assert gpu_checks.count(second, 1)[0] and not gpu_checks.count(second, 2)[0]


def test_a_sum_that_leaves_a_device_out_fails(monkeypatch):
    monkeypatch.setattr(jax.lax, "psum", lambda part, axis: part)
    passed, text = gpu_checks.total(jax.devices()[:2], None)
    assert not passed and text.startswith("0 of 2")


@pytest.mark.parametrize("factor", [1.1, np.nan])
def test_a_wrong_gradient_fails(second, monkeypatch, factor):
    put = jax.device_put

    def spoilt(values, device):
        return put(jax.tree.map(lambda v: v * (factor if device in second else 1), values), device)

    monkeypatch.setattr(jax, "device_put", spoilt)
    assert not gpu_checks.step(second, None)[0]


@pytest.mark.parametrize(
    "encoding, levels, passes", [("png", 1, 0), ("jpeg", 1, 1), ("jpeg", 6, 0)]
)
def test_wrong_pixels_fail(second, monkeypatch, tmp_path, encoding, levels, passes):
    for name in ("raw", "png", "jpeg"):
        packed.numbered(tmp_path / name, 4, channels=3)
    decoded = gpu_checks._decoded

    def spoilt(folder, device):
        return decoded(folder, device) + levels * (device in second and folder.name == encoding)

    monkeypatch.setattr(gpu_checks, "_decoded", spoilt)
    assert gpu_checks.pixels(second, tmp_path)[0] == passes


def test_decoding_on_the_cpu_fails_for_a_gpu(second, monkeypatch, tmp_path):
    packed.photos(tmp_path / "photos", 8)
    photos = gpu_checks._photos
    monkeypatch.setattr(gpu_checks, "_photos", lambda data, _, *more: photos(data, second, *more))
    passed, text = gpu_checks.crops([types.SimpleNamespace(platform="gpu")], tmp_path)
    assert not passed and "fell back to the CPU" in text
