"""`images.flax` and `images.paxml`: a user's own SIF, sandbox folder or address."""

import re
import subprocess

import pytest
from programs import from_conda_forge
from working import QUICK, Folder

from dalisuite.environments import build
from dalisuite.environments.cache import remove_tree
from dalisuite.environments.images import choose_image
from dalisuite.errors import InputError


@pytest.fixture(scope="module")
def flax_image():
    return build.ensure_image(choose_image("flax", "cpu", None))


def test_a_job_runs_in_the_users_image_and_one_that_lacks_paxml_is_refused(flax_image, tmp_path):
    images = {"flax": str(flax_image), "paxml": str(flax_image)}
    # Such an image was never asked to have these two.
    fits = {
        **QUICK,
        "model": "older.py:CNN",
        "preprocess": {"crop": 24, "min_area": 0.9, "flip": False},
    }
    experiments = {"fits": fits, "lacks": {**QUICK, "framework": "paxml"}}
    folder = Folder(tmp_path, experiments, images=images)
    folder.write(
        "older.py",
        """
        import sys
        from dalisuite.in_image.training.flax.models import CNN
        sys.modules.update(safetensors=None, cykooz_resizer=None)
        """,
    )
    output = folder.run(code=1).output
    assert "resources/images/flax-own-" in output and "leaves no model/" in output
    (log,) = folder.path.glob("logs/image/paxml-*")
    assert "fails its check" in log.read_text()
    assert {name: row["status"] for name, row in folder.rows().items()} == {
        "fits": "pass",
        "lacks": "fail",
    }


def test_a_sif_unpacks_to_the_folder_that_it_was_packed_from(tmp_path):
    packed, unpacked = tmp_path / "to pack" / "root", tmp_path / "to unpack"
    for folder in (packed / "dev", packed / "opt/dev", unpacked):
        folder.mkdir(parents=True)
    (packed / "opt/dev/program").write_text("#!/bin/sh")
    (packed / "opt/dev/program").chmod(0o755)
    (packed / "link").symlink_to("opt/dev/program")
    sandbox = build.make_sandbox(unpacked, build._pack(packed))
    subprocess.run(["diff", "-r", "--no-dereference", packed, sandbox], check=True)
    assert (sandbox / "link").stat().st_mode & 0o100

    (tmp_path / "notes.sif").write_text("not an image")
    with pytest.raises(InputError, match="notes.sif is not a SIF"):
        build.make_sandbox(tmp_path, tmp_path / "notes.sif")


@pytest.fixture
def address(flax_image, tmp_path):
    """The Flax image as an OCI image, in a registry on loopback."""
    crane, scratch = from_conda_forge("crane", "0.21.6"), tmp_path / "pushed"
    scratch.mkdir()
    root, layer = build.make_sandbox(scratch, flax_image), scratch / "layer.tar.zst"
    system = ["bin", "etc", "lib64", "opt", "usr"]  # none of Apptainer's own files
    subprocess.run(["tar", "--zstd", "-cf", layer, "-C", root, *system], check=True)
    serve = [crane, "registry", "serve", "--address", "127.0.0.1:0", "--disk", scratch]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as registry:
        try:
            ports = (re.search(r"serving on port (\d+)", line) for line in registry.stderr)
            name = f"127.0.0.1:{next(filter(None, ports))[1]}/mine:1"
            push = [crane, "append", "--oci-empty-base", "--new_layer", layer, "--new_tag", name]
            subprocess.run(push, check=True)
            subprocess.run([crane, "mutate", "--set-platform", "linux/amd64", name], check=True)
            yield f"docker://{name}"
        finally:
            registry.kill()
    remove_tree(scratch)


@pytest.mark.slow
def test_a_job_runs_in_an_image_pulled_from_a_registry(address, tmp_path):
    folder = Folder(tmp_path / "work", {"pulled": QUICK}, images={"flax": address})
    folder.run()
    assert folder.rows()["pulled"]["status"] == "pass"
    (link,) = folder.path.glob("resources/images/flax-own-????????????")
    remove_tree(link.resolve())  # no later run has this address
