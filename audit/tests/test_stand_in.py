"""The stand-in runs what a GPU would run, and refuses what DALI would refuse."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from auditing import audit, found, pipeline
from nvidia.dali import Pipeline, fn, types

from daliaudit import stand_in

GRAPHS = {
    "fn.flip(image, device='cpu')": True,
    "ops.Flip()(image)": True,
    "fn.flip(image, horizontal=fn.random.coin_flip().gpu())": True,
    "fn.decoders.image(file.gpu(), device='mixed')": True,
    "fn.flip(fn.decoders.image(file), device='gpu')": True,
    "fn.reshape(image, image.shape().gpu())": True,
    "fn.flip(image.cpu(), device='cpu')": False,
    "fn.flip(image, horizontal=image.shape(dtype=types.INT32)[0])": False,
    "fn.slice(image, np.float32([0, 0]), np.float32([1, 1]))": False,
    "fn.warp_affine(image, fn.transforms.rotation(angle=9))": False,
    "image * fn.random.uniform() + np.float32([1, 2, 3])": False,
    "ops.Compose([ops.decoders.Image(), ops.Flip(device='gpu')])(file)": False,
}
DEFINITION = """
import numpy as np
from nvidia.dali import Pipeline, fn, ops, types
def define(graph, device_id):
    with Pipeline(1, 1, device_id) as pipe:
        file = fn.external_source(lambda: [np.frombuffer(b"P6 2 2 255 " + bytes(12), np.uint8)])
        image = fn.decoders.image(file, device="mixed")
        pipe.set_outputs(eval(graph))
    return pipe
"""
# DALI checks the placement as it adds the operators, which needs no GPU.
ASK_DALI = """
import json, sys
def is_refused(graph):
    try:
        define(graph, None).serialize()
    except (RuntimeError, ValueError) as error:
        return "device" in str(error) and "CUDA" not in str(error)
    return False
print(json.dumps({graph: is_refused(graph) for graph in sys.argv[1:]}))
"""


def test_dali_itself_refuses_just_these_graphs():
    command = [sys.executable, "-c", DEFINITION + ASK_DALI, *GRAPHS]
    plain = {**os.environ, "DALIAUDIT_INSTALL": ""}
    assert json.loads(subprocess.check_output(command, env=plain)) == GRAPHS


@pytest.mark.parametrize("graph", [*GRAPHS, "fn.peek_image_shape(file.gpu())"])
def test_the_stand_in_refuses_the_same_and_runs_the_others(graph):
    is_refused, names = GRAPHS.get(graph, True), {}
    exec(DEFINITION, names)

    def program():
        try:
            names["define"](graph, 0).run()
        except (RuntimeError, ValueError):
            assert is_refused
        else:
            assert not is_refused

    assert found(audit(program)) == ["fault device"] * is_refused


def test_the_way_back_to_the_cpu_needs_the_dynamic_executor():
    def program():
        with pytest.raises(RuntimeError, match="GPU to CPU"):
            pipeline(lambda: fn.random.uniform().gpu().cpu(), exec_dynamic=False)

    assert found(audit(program)) == ["fault device"]


@pytest.mark.parametrize("given", [None, 0, 3])
def test_the_device_id_reads_back_as_given(given):
    seen = []
    pipe = pipeline(lambda: seen.append(Pipeline.current().device_id) or fn.ones(), device_id=given)
    pipe.run()
    assert seen == [given] and pipe.device_id == given


def test_sources_and_functions_of_python_run_on_the_cpu_too():
    def graph():
        given = fn.external_source(lambda: [np.ones(2, np.float32)] * 2, device="gpu")
        doubled = fn.python_function(given, function=lambda x: 2 * x, device="gpu")
        assert given.device == doubled.device == "gpu"
        return doubled + types.Constant(np.float32([1, 2]), device="gpu")

    assert pipeline(graph, 2).run()[0].as_cpu().as_array().tolist() == [[3, 4]] * 2


def test_an_operator_with_no_cpu_form_is_refused_by_name():
    with pytest.raises(RuntimeError, match="optical_flow has no CPU form"):
        pipeline(lambda: fn.optical_flow(fn.random.uniform(shape=[2, 4, 4, 3]).gpu()))


@pytest.mark.parametrize(
    "files, variables, is_needed",
    [
        ([], {}, True),
        (["/dev/nvidia0"], {}, False),
        (["/dev/nvidia0"], {"CUDA_VISIBLE_DEVICES": ""}, True),
        ([], {stand_in.SWITCH: "0"}, False),
    ],
)
def test_with_a_gpu_it_stays_out_of_the_way(monkeypatch, files, variables, is_needed):
    monkeypatch.setattr(stand_in.glob, "glob", lambda _: files)
    monkeypatch.setattr(stand_in.os, "environ", variables)
    assert stand_in.is_needed() is is_needed
