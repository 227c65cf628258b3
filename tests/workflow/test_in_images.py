"""Run the tests in `in_image/`, and the code of the docs, inside the images."""

import re

import pytest
from working import CHECKOUT, DEFAULT_RUN, run_tests, slow, succeed

BOTH = ["test_pixels.py", "test_indexed.py", "test_released_state.py"]
LONGER = ["test_iterator_contract.py", "test_augment.py"]
FLAX = ["test_flax_steps.py", "test_model_trial.py", "test_meter.py"]


@pytest.mark.parametrize("file", [*BOTH, *LONGER, *FLAX])
def test_in_the_flax_image(file, tmp_path):
    run_tests("flax", file, tmp_path)


@pytest.mark.parametrize("file", [*BOTH, *map(slow, LONGER), "test_paxml_parts.py"])
def test_in_the_paxml_image(file, tmp_path):
    run_tests("paxml", file, tmp_path)


@pytest.mark.parametrize("image", ["flax", "paxml"])
def test_the_stand_in_and_the_watcher(image, tmp_path):
    run_tests(image, "test_watcher.py", tmp_path, DALISUITE_STAND_IN="1")


@pytest.mark.slow
def test_the_views_in_pytorch_and_tensorflow(tmp_path):
    run_tests("peers", "test_views.py", tmp_path)


@pytest.mark.parametrize("image", ["flax", "paxml"])
def test_the_code_of_the_iterators_page_runs_and_its_assertions_hold(tmp_path, image):
    text = (CHECKOUT / "docs" / "iterators.md").read_text()
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert "assert " in code
    (tmp_path / "page.py").write_text(code)
    succeed("python", image, tmp_path / "page.py", cwd=DEFAULT_RUN)
