"""`daliaudit profile` on real programs, under whichever framework is installed.

Costs are CPU time, and a share is compared with the program's own timer, so load changes neither.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

FRAMEWORKS = ["run"] + [name for name in ("jax", "torch") if importlib.util.find_spec(name)]
HEAD = """
import json, os, sys, tempfile, time
import numpy as np
from nvidia.dali import Pipeline, fn, pipeline_def, types
from daliaudit.profiling import costs

costs._SPEED_S, costs._SPEED_BATCHES = 0, 1  # no test here relies on the speeds
costs._SAMPLES = 8
NOISE = np.random.default_rng(0).integers(256, size=(56, 56, 3), dtype=np.uint8)
data = tempfile.TemporaryDirectory()
for number in range(8):
    np.save(f"{data.name}/{number}.npy", NOISE + np.uint8(number))

def read(**how):
    return fn.reshape(fn.readers.numpy(file_root=data.name, **how), layout="HWC")

def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass

def drawer(pipe, framework="run"):
    if framework == "run":
        pipe.build()
        return pipe.run
    if framework == "jax":
        from nvidia.dali.plugin.jax import DALIGenericIterator
    else:
        from nvidia.dali.plugin.pytorch import DALIGenericIterator
    return DALIGenericIterator([pipe], ["x"]).__next__

def own_share(draw, step=lambda: None, batches=12):
    for _ in range(4):
        draw()
    began, waited = time.perf_counter(), 0
    for _ in range(batches):
        step()
        asked = time.perf_counter()
        draw()
        waited += time.perf_counter() - asked
    return waited / (time.perf_counter() - began)
"""


@dataclass
class Profiled:
    code: int
    printed: str
    shown: str
    figures: dict
    file: Path

    def line(self, text):
        (number,) = [n for n, line in enumerate(self.file.open(), 1) if text in line]
        return number

    def pipeline(self, batch_size):
        """The programs tell their pipelines apart by the size of their batches."""
        pipelines = self.figures["pipelines"]
        (number,) = [n for n, each in enumerate(pipelines) if each["batch_size"] == batch_size]
        operators = [each for each in self.figures["operators"] if each["pipeline"] == number]
        return {**pipelines[number], "operators": operators}


def profile(folder, program, *arguments):
    file, figures = folder / "a program.py", folder / "profile.json"
    file.write_text(program)
    command = ["-m", "daliaudit", "profile", "--json", figures, sys.executable, file, *arguments]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, cwd=folder)
    assert figures.exists() and "daliaudit failed" not in done.stderr, done.stderr
    return Profiled(
        done.returncode, done.stdout, done.stderr, json.loads(figures.read_text()), file
    )


PLANTED = """
@pipeline_def(num_threads=1, device_id=0)
def graph(costly):
    def blur(place):
        return 81 if place == costly else 3

    x = fn.cast(read().gpu(), dtype=types.FLOAT)
    x = fn.gaussian_blur(x, window_size=blur(0))
    x = fn.gaussian_blur(x, window_size=blur(1))
    x = fn.flip(x, horizontal=fn.random.coin_flip())
    y = fn.gaussian_blur(x, window_size=blur(2))
    x = fn.gaussian_blur(x, window_size=blur(3)) + y
    return fn.gaussian_blur(x, window_size=blur(4))

for costly in range(5):
    drawer(graph(costly, batch_size=8 + costly), sys.argv[1])()

@pipeline_def(num_threads=1, device_id=0)
def slow():
    return fn.gaussian_blur(read(), window_size=101)

# Each is timed for long enough that a thread's turn on a busy core hardly counts.
shares = {16: own_share(drawer(slow(batch_size=16), sys.argv[1]), batches=24)}
shares[2] = own_share(drawer(slow(batch_size=2), sys.argv[1]), lambda: time.sleep(0.1), 8)

if sys.argv[1] == "jax":
    import jax

    spin = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, x: jax.numpy.tanh(x @ x), x))
    start = spin(np.eye(128, dtype=np.float32), 1).block_until_ready()
    draw = drawer(slow(batch_size=3), "jax")
    under_way = spin(start, 4000)
    shares["works on"] = not under_way.is_ready()  # on a CPU, JAX 0.4.26 finishes first
    shares[3] = own_share(draw, batches=3 if shares["works on"] else 100)
    under_way.block_until_ready()
print(json.dumps(shares))
"""


@pytest.fixture(scope="module", params=FRAMEWORKS)
def planted(request, tmp_path_factory):
    result = profile(tmp_path_factory.mktemp("planted"), HEAD + PLANTED, request.param)
    assert result.code == 0, result.shown
    return result


def test_a_costly_operator_comes_first_with_its_line(planted):
    for costly in range(5):
        first = planted.pipeline(8 + costly)["operators"][0]
        expected = "fn.gaussian_blur", str(planted.file), planted.line(f"blur({costly})")
        assert (first["name"], first["file"], first["line"]) == expected


def test_the_operators_add_up_to_the_whole(planted):
    pipelines = [planted.pipeline(8 + costly) for costly in range(5)]
    ratios = [
        sum(op["cpu_us_per_sample"] for op in each["operators"]) / each["whole_cpu_us_per_sample"]
        for each in pipelines
    ]
    assert statistics.median(ratios) == pytest.approx(1, abs=0.15), ratios


def test_the_share_of_waiting_is_that_of_the_programs_own_timer(planted):
    own = json.loads(planted.printed)
    free_step, slow_step = planted.pipeline(16)["wait_share"], planted.pipeline(2)["wait_share"]
    assert free_step == pytest.approx(own["16"], abs=0.1)
    assert slow_step == pytest.approx(own["2"], abs=0.1)
    assert slow_step < 0.5 < free_step
    if "3" in own:  # the program does nothing but draw, which costs nothing while JAX works on
        assert own["3"] > 0.5
        expected = 0 if own["works on"] else own["3"]
        assert planted.pipeline(3)["wait_share"] == pytest.approx(expected, abs=0.1)


def test_the_stand_in_is_named_and_the_gpus_operators_are_marked(planted):
    assert "Here the CPU stood in" in planted.shown
    assert "fn.flip *" in planted.shown and "fn.readers.numpy *" not in planted.shown
    assert planted.pipeline(8)["uses_stand_in"] and not planted.pipeline(16)["uses_stand_in"]


SOURCES = """
import hashlib
random, digest = np.random.default_rng(0), hashlib.sha256()

def batches():
    while True:
        burn(0.02)
        yield [NOISE + np.uint8(random.integers(9))] * 4, np.arange(4)

def asleep(info):
    time.sleep(0.004)
    return NOISE

def in_a_worker(info):
    burn(0.002)
    return NOISE

def jitter(image):
    burn(0.001)
    return image + np.uint8(random.integers(9))

@pipeline_def(batch_size=4, seed=1, enable_conditionals=True)
def generated():
    x, labels = fn.external_source(batches, num_outputs=2, layout=["HWC", ""])
    if labels < 1:
        x = fn.gaussian_blur(x, window_size=99)
    if labels > 9:
        x = fn.flip(x)
    return x, labels

@pipeline_def(batch_size=5, seed=1, exec_async=False, exec_pipelined=False)
def with_function():
    return fn.python_function(read(random_shuffle=True), function=jitter)

@pipeline_def(batch_size=6, exec_dynamic=False)
def sleeping():
    return fn.flip(fn.external_source(asleep, batch=False, layout="HWC"))

@pipeline_def(batch_size=7, py_num_workers=2)
def parallel():
    return fn.external_source(in_a_worker, batch=False, parallel=True)

class Old(Pipeline):
    def define_graph(self):
        self.fed = fn.external_source()
        return self.fed + 1

    def iter_setup(self):
        burn(0.008)
        self.feed_input(self.fed, [NOISE] * 8)

here = {"num_threads": 1, "device_id": None}
for make in (parallel, generated, with_function, sleeping, lambda **how: Old(8, **how)):
    draw = drawer(make(**here))
    for _ in range(6):
        digest.update(draw()[0].as_array().tobytes())
print(digest.hexdigest())
"""


@pytest.fixture(scope="module")
def sourced(tmp_path_factory):
    result = profile(tmp_path_factory.mktemp("sourced"), HEAD + SOURCES)
    assert result.code == 0, result.shown
    return result


@pytest.mark.parametrize(
    ("batch_size", "text", "microseconds"),
    [
        (4, "external_source(batches", 5000),
        (5, "python_function(", 1000),
        (7, "external_source(in_a_worker", 2000),
        (8, "external_source()", 1000),
    ],
)
def test_the_programs_own_python_is_a_stage(sourced, batch_size, text, microseconds):
    first, *others = sourced.pipeline(batch_size)["operators"]
    assert first["line"] == sourced.line(text)
    assert 0.9 * microseconds < first["cpu_us_per_sample"] < 1.8 * microseconds
    assert "fn.external_source" not in [each["name"] for each in others]


def test_a_source_that_sleeps_is_ranked_by_its_time_off_the_cpu(sourced):
    first = sourced.pipeline(6)["operators"][0]
    assert first["line"] == sourced.line("external_source(asleep")
    assert first["cpu_us_per_sample"] < 2000 < first["other_us_per_sample"]


def test_a_branch_costs_what_its_samples_cost(sourced):
    costs = {op["name"]: op["cpu_us_per_sample"] for op in sourced.pipeline(4)["operators"]}
    assert costs["fn.flip"] == 0 < costs["fn.gaussian_blur"]


def test_the_programs_batches_stay_as_they_were(sourced):
    plain = subprocess.run(
        [sys.executable, sourced.file], capture_output=True, text=True, check=True
    )
    assert plain.stdout == sourced.printed


ENDINGS = """
import multiprocessing

@pipeline_def(num_threads=1, device_id=None)
def graph(shard=0):
    return read(shard_id=shard, num_shards=2)

def rank(shard):
    own_share(drawer(graph(shard, batch_size=2)))

def killed():
    own_share(drawer(graph(batch_size=3)))
    os._exit(0)

ranks = [multiprocessing.get_context("fork").Process(target=rank, args=[n]) for n in range(2)]
for process in [*ranks, multiprocessing.get_context("fork").Process(target=killed)]:
    process.start()
    process.join()
with tempfile.TemporaryDirectory() as gone:
    np.save(f"{gone}/0.npy", NOISE)
    with Pipeline(4, 1, None) as pipe:
        pipe.set_outputs(fn.readers.numpy(file_root=gone))
    own_share(drawer(pipe))
    del pipe
drawer(graph(batch_size=5))()
sys.exit(7)
"""


def test_however_a_program_ends_it_gets_what_can_be_measured(tmp_path):
    result = profile(tmp_path, HEAD + ENDINGS)
    assert result.code == 7
    ranks, killed, gone, short = map(result.pipeline, (2, 3, 4, 5))
    assert ranks["operators"] and ranks["wait_share"] is not None
    assert "ended before it was measured" in killed["error"] and killed["wait_share"] is not None
    assert "running it again failed" in gone["error"] and gone["wait_share"] is not None
    assert short["operators"] and short["wait_share"] is None and short["advice"] is None
    assert sorted(os.listdir(tmp_path)) == ["a program.py", "profile.json"]


def test_a_program_without_a_pipeline_ends_with_2(tmp_path):
    result = profile(tmp_path, "print('hello')")
    assert (result.code, result.printed) == (2, "hello\n")
    assert "saw no DALI pipeline" in result.shown
    assert result.figures["wait_share"] is None and result.figures["operators"] == []
