"""The layers hold, and a job's code follows from them."""

import re
import subprocess

import pytest
from working import copy_checkout

from dalisuite.environments import code
from dalisuite.paths import PACKAGE


@pytest.mark.parametrize(
    "file, line, contract",
    [
        ("reports/tables.py", "from dalisuite.workflow import launch", "the rows below its own"),
        ("cli/judging.py", "import jax", "never imports JAX or DALI"),
    ],
)
def test_import_linter_refuses_a_stray_import(tmp_path, file, line, contract):
    source = copy_checkout(tmp_path) / "src"
    with open(source / "dalisuite" / file, "a") as module:
        print(line, file=module)
    command = ["env", f"PYTHONPATH={source}", "lint-imports", "--no-cache"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and f"{contract} BROKEN" in done.stdout


def staged(kind, folder):
    code.stage_code(kind, folder / kind)
    return {str(file.relative_to(folder / kind)) for file in (folder / kind).rglob("*.py")}


def test_a_job_gets_what_it_imports_and_no_other_frameworks_or_backbones(tmp_path):
    plain, pretrained = (staged(kind, tmp_path) for kind in ("flax", "flax-pretrained"))
    assert {
        "dalisuite/in_image/training/flax/steps.py",
        "dalisuite/loading/permutation.py",
    } <= plain
    assert not [name for name in plain if re.search("paxml|pretrained|backbones|reports", name)]
    backbones = {
        "dalisuite/formats/backbones.py",
        "dalisuite/in_image/training/pretrained/transformer.py",
    }
    assert plain | backbones <= pretrained


def test_the_package_imports_itself_in_the_one_way_that_is_followed():
    other_way = re.compile(r"^ *(import dalisuite|from \.)", re.MULTILINE)
    assert [file for file in PACKAGE.rglob("*.py") if other_way.search(file.read_text())] == []
