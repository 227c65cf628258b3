"""`daliaudit run`, `report` and `pytest --daliaudit`, as a user starts them."""

import json
import os
import subprocess
import sys
import textwrap

import made
import pytest

NODE = """
    import sys
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=5, num_threads=1, device_id=0)
    def photos(shard):
        files, _ = fn.readers.file(file_root="data", shard_id=shard, num_shards=2)
        return fn.decoders.image(files, device="mixed")

    def node(shard):
        pipe = photos(shard)
        pipe.run(), pipe.run()
"""
FORKING = """
    import multiprocessing
    from node import node
    workers = [multiprocessing.get_context("fork").Process(target=node, args=[0]) for _ in "ab"]
    [worker.start() for worker in workers], [worker.join() for worker in workers]
"""
WAITING = """
    import sys
    from nvidia.dali import Pipeline, fn
    with Pipeline(5, 1, 0) as pipe:
        images = fn.decoders.image(fn.readers.file(file_root="data")[0], device="mixed")
        pipe.set_outputs(fn.crop_mirror_normalize(images, mean=0.5, std=0.25))
    pipe.build()
    sys.exit(int(input()))
"""
TESTS = """
    import pytest
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=5, num_threads=1, device_id=0)
    def photos(mean):
        images = fn.decoders.image(fn.readers.file(file_root="data")[0], device="mixed")
        return fn.crop_mirror_normalize(images, mean=mean, std=mean)

    @pytest.fixture(scope="module")
    def shared():
        return photos(0.5)

    def test_faulty(shared):
        shared.run()

    def test_sound():
        photos(128).run()

    def test_faulty_again(shared):
        shared.run()

    @pytest.mark.daliaudit(accept=["scale"])
    def test_accepted():
        photos(0.5).run()
"""
DALIAUDIT = [sys.executable, "-m", "daliaudit"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.class_folders(tmp_path / "data", 20)
    files = {"node": NODE, "forking": FORKING, "waiting": WAITING, "test_theirs": TESTS}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text[1:]))
    return tmp_path


def daliaudit(*words):
    done = subprocess.run([*DALIAUDIT, *words], capture_output=True, text=True)
    return done.returncode, done.stderr


def test_processes_are_judged_together_and_the_json_has_the_finding(folder):
    code, said = daliaudit(
        "run", "--json", "a.json", "--keep", "kept", sys.executable, "forking.py"
    )
    assert code == 1 and "node.py:6: fault[shards] 2 pipelines read shard 0 of 2 of data" in said
    assert "6 | files, _ = fn.readers.file(" in said and "fix: Give each" in said
    report = json.loads((folder / "a.json").read_text())
    (finding,) = report["findings"]
    assert (finding["kind"], finding["level"], finding["line"]) == ("shards", "fault", 6)
    assert finding["file"] == str(folder / "node.py") and report["format_version"] == 1
    assert [each["seen"] for each in report["passes"]] == [10, 10] and report["unchecked"]
    code, said = daliaudit("report", "--accept", "shards", "kept")
    assert code == 0 and "warning[shards]" in said


def test_the_evidence_of_several_nodes_makes_one_report(folder):
    for shard in (0, 1):
        program = f"from node import node; node({shard})"
        code, said = daliaudit("run", "--keep", "kept", sys.executable, "-c", program)
        assert code == 0 and "only 1 of the 2 shards" in said
    code, said = daliaudit("report", "--json", "a.json", "kept")
    assert code == 0 and "2 pipelines and 1 whole pass" in said and "shards" not in said
    assert json.loads((folder / "a.json").read_text())["passes"][0]["seen"] == 20

    first, *_ = folder.glob("kept/*/*.jsonl")
    whole = first.read_text()
    first.write_text(whole + '{"Pass": {"pipel')  # as a kill leaves it
    assert daliaudit("report", "kept")[0] == 0
    for text, cause in [(whole.replace(": 1}", ": 2}", 1), "version 2"), ("[]\n", "is damaged")]:
        first.write_text(text)
        code, said = daliaudit("report", "kept")
        assert code == 2 and cause in said and "Traceback" not in said


def test_a_fault_of_the_graph_is_said_while_the_program_runs_and_its_exit_code_wins():
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DALIAUDIT, "run", sys.executable, "waiting.py"], **streams) as run:
        assert any(line.startswith("waiting.py:5: fault[scale]") for line in run.stderr)
        assert "1 fault" in run.communicate("7\n")[1] and run.returncode == 7


@pytest.mark.parametrize(
    "words, cause",
    [
        (["run", sys.executable, "-c", "pass"], "saw no DALI pipeline"),
        (["run"], "name a command"),
        (["run", "node.py"], "try: python node.py"),
        (["run", "--accept", "shard", "true"], "invalid choice: 'shard'"),
        (["run", "--json", "no/a.json", "true"], "cannot write"),
        (["report", "data"], "saw no DALI pipeline"),
        (["report", "nowhere"], "nowhere is no folder"),
    ],
)
def test_where_nothing_was_checked_it_exits_with_2(words, cause):
    code, said = daliaudit(*words)
    assert code == 2 and cause in said and "Traceback" not in said


def test_it_imports_no_numpy_into_a_program_and_keeps_its_sitecustomize(folder, monkeypatch):
    (folder / "own").mkdir()
    (folder / "own/sitecustomize.py").write_text("import sys; sys.is_customized = True")
    path = [str(folder / "own"), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(path))
    program = "import sys; sys.exit(5 + sys.is_customized + ('numpy' in sys.modules))"
    assert daliaudit("run", sys.executable, "-c", program)[0] == 6


def test_under_pytest_a_test_with_a_fault_fails():
    # In a copy that was not installed, no entry point names the plugin.
    plugin = ["-p", "no:daliaudit", "-p", "daliaudit.pytest_plugin"]
    command = [sys.executable, "-m", "pytest", *plugin, "--daliaudit", "test_theirs.py"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2 failed, 2 passed" in said and "warning[scale]" in said
    assert "::test_faulty " in said and "::test_faulty_again" in said
