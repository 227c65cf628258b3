"""Real processes under a job's supervisor, without an image around them."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
from working import wait_until

from dalisuite.formats import runs
from dalisuite.in_image.jobs import masking, notes, reads

RUN = Path("results/run")
JOB = """
import faulthandler, json, os, sys
from pathlib import Path
from dalisuite.in_image.jobs import output, supervisor
from dalisuite.in_image.jobs.job import Job

options = json.loads(sys.argv[1])
supervisor.IDLE_LIMIT_S = options.get("idle", 1800)
folder, given = Path("results/run").absolute(), {"command": ["python"]}
job = Job("e", 0, given, "cpu", folder, {}, {}, {}, {}, 1, 1, time_limit=options.get("limit"))
faulthandler.enable()
for _ in range(2 if options.get("nested") else 1):
    supervisor.become_worker(job)
if options.get("trainer"):
    exec(compile(Path("program.py").read_text(), "program.py", "exec"))
else:
    sys.exit(output.follow(job, [sys.executable, "-u", "program.py"], dict(os.environ)))
"""
DAEMON = """
import os, subprocess, time
subprocess.run("setsid sleep 600 & echo $! > pid.part; mv pid.part pid", shell=True)
"""
both_kinds = pytest.mark.parametrize("trainer", [False, True], ids=["program", "trainer"])


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (RUN / notes.FOLDER).mkdir(parents=True)


def start(program, **options):
    Path("program.py").write_text(textwrap.dedent(program))
    with open("log", "w") as log:
        command = [sys.executable, "-c", JOB, json.dumps(options)]
        return subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)


def run(program, **options):
    return start(program, **options).wait(60), Path("log").read_text()


def has_daemon_ended():
    pid = int(Path("pid").read_text())
    return not psutil.wait_procs([p for p in psutil.process_iter() if p.pid == pid], 20)[1]


@both_kinds
@pytest.mark.parametrize(("key", "said"), [("limit", "`time_limit` of 3 s"), ("idle", "neither")])
def test_a_job_that_hangs_ends_with_its_stacks(trainer, key, said):
    program = DAEMON + "def hangs():\n    while True: time.sleep(1)\nhangs()"
    code, log = run(program, trainer=trainer, **{key: 3})
    cause, text = runs.read_crash(RUN)
    assert (code, cause) == (1, runs.Cause.TIMEOUT) and said in text
    assert 'program.py", line 5 in hangs' in log and has_daemon_ended()


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ("print(end='.', flush=True); time.sleep(0.1)", {}),
        ("print(end='.', flush=True); time.sleep(0.1)", {"trainer": True}),
        ("pass", {}),
        ("time.sleep(0.1)", {"limit": 60}),
    ],
)
def test_a_job_goes_on_while_it_prints_or_computes_or_has_time_left(step, options):
    program = f"import time\nend = time.time() + 3\nwhile time.time() < end: {step}"
    assert run(program, idle=1.5, **options)[0] == 0


@both_kinds
def test_a_child_left_behind_ends_and_does_not_hold_the_job(trainer):
    assert run(DAEMON, trainer=trainer)[0] == 0 and has_daemon_ended()


@pytest.mark.parametrize("victim", ["first", "supervisor", "worker", "group", "starter"])
def test_children_end_whatever_is_killed(victim, monkeypatch):
    starter = subprocess.Popen(["sleep", "600"])
    monkeypatch.setenv("DALISUITE_STARTER", str(starter.pid))
    job = start(DAEMON + "time.sleep(600)")
    wait_until(Path("pid").exists, job, 60)
    (supervisor,) = psutil.Process(job.pid).children()
    worker = next(child for child in supervisor.children() if child.name() != "sleep")
    pids = {"first": job.pid, "group": -job.pid, "starter": starter.pid}
    os.kill({**pids, "supervisor": supervisor.pid, "worker": worker.pid}[victim], signal.SIGKILL)
    assert has_daemon_ended() and job.wait(20) != 0
    starter.kill()
    starter.wait()


def test_sigterm_reaches_a_trainer_which_may_then_save():
    job = start(
        """
        import signal, time
        signal.signal(signal.SIGTERM, lambda *_: exit(7))
        open("ready", "w")
        while True: time.sleep(0.1)
        """,
        trainer=True,
    )
    wait_until(Path("ready").exists, job, 60)
    job.terminate()
    assert job.wait(20) == 7


@both_kinds
def test_a_signal_is_given_by_name(trainer):
    code, log = run("import os; os.kill(os.getpid(), 9)", trainer=trainer)
    assert code == 1 and "was ended by SIGKILL, as when memory runs out" in log


def test_output_is_stored_once_with_what_a_child_passes_on_late():
    code, log = run("""
        import subprocess
        print("step", 3, "of", 40)
        subprocess.Popen("sleep 0.2; echo late", shell=True)
    """)
    assert code == 0 and (RUN / runs.OUTPUT).read_text() == "step 3 of 40\nlate\n"
    assert "late" not in log and "e seed 0: step 3 of 40\n" in log


@both_kinds
def test_a_secret_is_masked_in_any_form(trainer, monkeypatch):
    secrets = {
        "A": "hush/'\"é-hush",
        "B": "first-hush\nsecond-hush",
        "C": "a://me:url-hush@b",
        "D": "1",
    }
    secrets |= {"RATE": "0.91000", "PLACE": os.getcwd()}
    names = {"DALISUITE_SECRETS": "A C D UNSET", "DALISUITE_HIDDEN": "B RATE PLACE"}
    for name, value in (secrets | names).items():
        monkeypatch.setenv(name, value)
    program = """
        import json, os, time, urllib.parse
        from pathlib import Path
        RUN = Path("results/run")
        for value in map(os.environ.get, "ABC"):
            print(value, [value], json.dumps(value), urllib.parse.quote(value, safe=""))
        for letter in os.environ["A"]:
            print(letter, end="", flush=True); time.sleep(0.01)
        print(" accuracy 0.91000", os.getcwd(), flush=True)
        while "accuracy" not in "".join(map(Path.read_text, [Path("log"), *RUN.glob("*.txt")])):
            time.sleep(0.05)  # or the traceback, on the other stream, could cut into that line
        raise ValueError("url-hush")
    """
    _, log = run(program, trainer=trainer)
    stored = "".join(file.read_text() for file in RUN.glob("*.txt"))
    assert "hush" not in log + stored and f"{masking.MASK} accuracy 0.91000 {os.getcwd()}" in log


READING = """
import ctypes, os, sqlite3, subprocess, sys
sys.path.append(os.getcwd())
import helper
sqlite3.connect("labels.db").execute("select * from t").fetchall()
ctypes.CDLL(None).open(b"by-c.txt", 0)
subprocess.run("cd data/a && cat 1", shell=True, env={})
os.open("2", os.O_RDONLY, dir_fd=os.open("data/a", os.O_RDONLY))
os.listdir("data"), os.listdir("data/a"), os.listdir("data/b"), os.listdir("unread")
try: open("optional.txt")
except OSError: pass

open("state.txt").read(); open("new", "w").write("next"); os.replace("new", "state.txt")
with sqlite3.connect("cache.db") as cache: cache.execute("insert into t values (2)")
os.mkdir("made"); open("made/x", "w"); os.rename("made", "kept"); open("kept/x")
"""


def test_every_open_is_seen_and_what_the_job_wrote_is_left_out():
    for name in "helper.py by-c.txt state.txt data/a/1 data/a/2 data/a/3 data/b/1 unread/1".split():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("1")
    for name in ("labels.db", "cache.db"):
        sqlite3.connect(name).executescript("create table t(v)").connection.close()
    code, log = run(READING)
    assert code == 0, log
    read = reads.read_contents(RUN)
    assert {name for name in read if not os.path.isabs(name)} == {
        *("program.py", "helper.py", "labels.db", "by-c.txt", "optional.txt"),
        *("data/", "data/a/", "data/a/1", "data/a/2", "data/b/"),
    }
    for name in ("new.py", "unread/2", "data/a/3"):
        Path(name).write_text("2")
    assert runs.changed_reads(read, Path()) == reads.unseen(RUN) == []
    for name in ("by-c.txt", "data/a/4", "optional.txt"):
        Path(name).write_text("2")
    assert runs.changed_reads(read, Path()) == ["by-c.txt", "data/a/", "optional.txt"]


def test_a_file_that_is_edited_while_the_job_runs_makes_it_stale():
    Path("settings.txt").write_text("old")
    job = start("""
        import os, time
        open("settings.txt").read(); open("ready", "w")
        while os.path.exists("ready"): time.sleep(0.05)
    """)
    wait_until(Path("ready").exists, job, 60)
    Path("settings.txt").write_text("new")
    Path("ready").unlink()
    assert job.wait(60) == 0
    assert runs.changed_reads(reads.read_contents(RUN), Path()) == ["settings.txt"]


def test_a_file_with_a_date_in_the_future_is_an_input():
    Path("unzipped.txt").write_text("1")
    os.utime("unzipped.txt", (time.time() + 3600,) * 2)
    assert run("open('unzipped.txt').read()")[0] == 0
    assert "unzipped.txt" in reads.read_contents(RUN)


def test_where_opens_cannot_be_seen_the_job_runs_and_says_so():
    """The kernel allows one listener above a process, and some container runtimes take it."""
    assert run("print(1)", nested=True)[0] == 0
    (finding,) = reads.unseen(RUN)
    assert (finding.kind, finding.facts) == ("stale", {"why": "seccomp is refused here"})
