"""Run the tests in `in_image/`, and the code of the docs, inside the images."""

import re

import pytest
from working import CHECKOUT, DEFAULT_RUN, run_tests, slow, succeed

BOTH = ["test_pixels.py", "test_indexed.py", "test_released_state.py"]
LONGER = ["test_iterator_contract.py", "test_augment.py"]
FLAX = ["test_flax_steps.py", "test_model_check.py", "test_meter.py"]
DOCSTRINGS = """
import doctest
from dalisuite import loading
for module in (loading.iterators, loading.audit, loading.preprocess):
    failed, tried = doctest.testmod(module, extraglobs=vars(loading))
    assert tried and not failed
"""


@pytest.mark.parametrize("file", [*BOTH, *LONGER, *FLAX])
def test_in_the_flax_image(file, tmp_path):
    run_tests("flax", file, tmp_path)


@pytest.mark.parametrize("file", [*BOTH, *map(slow, LONGER), "test_paxml_parts.py"])
def test_in_the_paxml_image(file, tmp_path):
    run_tests("paxml", file, tmp_path)


@pytest.mark.slow
def test_the_adapters_in_pytorch_and_tensorflow(tmp_path):
    run_tests("peers", "test_adapters.py", tmp_path)


@pytest.mark.parametrize("image", ["flax", "paxml"])
def test_the_examples_of_the_iterators_page_and_the_docstrings_hold(tmp_path, image):
    text = (CHECKOUT / "docs" / "iterators.md").read_text()
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert "assert " in code
    (tmp_path / "page.py").write_text(code + DOCSTRINGS)
    succeed("python", image, tmp_path / "page.py", cwd=DEFAULT_RUN)
