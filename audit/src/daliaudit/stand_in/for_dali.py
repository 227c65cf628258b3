"""Run DALI's GPU pipelines on the CPU, and refuse what DALI would refuse on a GPU.

Operators and nodes keep the device that the program asked for, so DALI's Python code behaves as it
does on a GPU. Only what is handed to its compiled code says `cpu`.
"""

import inspect
from typing import Any

from daliaudit import evidence, operators
from daliaudit.findings import Site, fault
from daliaudit.hooks import around
from daliaudit.stand_in import for_jax
from daliaudit.stand_in.notice import used


def install(dali: Any) -> None:
    _move_pipelines(dali.Pipeline)
    _move_operators(dali)
    _refuse_misplaced(dali)
    # DALI asks CUDA for the stream of each PyTorch tensor that it is fed, even one on the CPU.
    dali.types._get_default_stream_for_array = lambda array: None


def _move_pipelines(pipeline: Any) -> None:
    pipeline._stands_in_for = None
    real_id = pipeline.device_id.fget
    pipeline.device_id = property(lambda p: real_id(p) or p._stands_in_for)

    @around(pipeline, "__init__")
    def without_a_device(init: Any, pipe: Any, *arguments: Any, **named: Any) -> None:
        given = inspect.signature(init).bind(pipe, *arguments, **named)
        number = given.arguments.get("device_id")
        if number is not None and number >= 0:
            used()
            given.arguments["device_id"] = None
            pipe._stands_in_for = number
        init(*given.args, **given.kwargs)

    @around(pipeline, "_generate_build_args")
    def with_outputs_on_the_cpu(describe: Any, pipe: Any) -> list[tuple[Any, ...]]:
        outputs = describe(pipe)
        if any(device != "cpu" for _, device, *_ in outputs):
            used()
        return [(name, "cpu", *rest) for name, _, *rest in outputs]

    def remembering(draw: Any, pipe: Any, *arguments: Any, **named: Any) -> Any:
        outputs = draw(pipe, *arguments, **named)
        for_jax.remember(outputs, pipe._stands_in_for)
        return outputs

    around(pipeline, "outputs")(remembering)
    around(pipeline, "share_outputs")(remembering)


def _move_operators(dali: Any) -> None:
    ops = dali.ops

    def on_the_cpu(make: Any, owner: Any, *arguments: Any, **named: Any) -> Any:
        device = named.get("device")
        if device not in ("gpu", "mixed"):
            return make(owner, *arguments, **named)
        used()
        name = getattr(owner, "schema_name", "")
        if name in ops.gpu_ops() | ops.mixed_ops() and name not in ops.cpu_ops():
            shown = named.get("_display_name") or name.replace("__", ".")
            raise RuntimeError(f"DALI's operator {shown} has no CPU form, so it needs a GPU")
        made = make(owner, *arguments, **{**named, "device": "cpu"})
        (owner if made is None else made)._device = device  # `__init__` returns nothing
        return made

    around(ops._DaliOperatorMeta, "__call__")(on_the_cpu)  # it makes every operator but the next
    around(ops.ExternalSource, "__init__")(on_the_cpu)

    def as_a_cpu_edge(add: Any, spec: Any, name: str, _: str, *rest: Any, **named: Any) -> Any:
        return add(spec, name, "cpu", *rest, **named)

    around(dali.backend.OpSpec, "AddInput")(as_a_cpu_edge)
    around(dali.backend.OpSpec, "AddOutput")(as_a_cpu_edge)


def _refuse_misplaced(dali: Any) -> None:
    @around(dali.Pipeline, "_init_pipeline_backend")
    def checked(init: Any, pipe: Any) -> None:
        for operator in pipe._ops:
            if cause := _misplacement(operator, dali.ops):
                _note(operators.site(operator), cause)
                raise RuntimeError(f"DALI would refuse this graph on a GPU: {cause}")
        init(pipe)

    # DALI's Python code refuses these two by itself.
    @around(dali.ops, "_process_argument_inputs")
    def noting_named_inputs(process: Any, schema: Any, spec: Any, named: Any, name: str) -> Any:
        for key, value in named.items():
            if isinstance(value, dali.data_node.DataNode) and value.device != "cpu":
                cause = f"`{key}` of `{name}` is on the GPU, and a named input must be on the CPU"
                _note(operators.calling_site(), cause)
        return process(schema, spec, named, name)

    @around(dali.data_node.DataNode, "_check_gpu2cpu")
    def noting_the_way_back(check: Any, node: Any) -> None:
        try:
            check(node)
        except RuntimeError:
            _note(operators.calling_site(), "a node leaves the GPU without `exec_dynamic`")
            raise


def _misplacement(operator: operators.Operator, ops: Any) -> str | None:
    """What DALI's compiled code checks as it adds an operator."""
    device, name = operator._op.device, operators.shown_name(operator)
    schema_name = getattr(operator._op, "schema_name", "")
    forms = {"cpu": ops.cpu_ops, "gpu": ops.gpu_ops, "mixed": ops.mixed_ops}
    if device in forms and schema_name in ops.cpu_ops() and schema_name not in forms[device]():
        return f"`{name}` has no form for the device `{device}`"
    for index, node in enumerate(operators.inputs(operator)):
        wanted = operator._op.schema.GetInputDevice(index, node.device, device)
        if node.device != ("cpu" if wanted == "mixed" else wanted):
            return (
                f"input {index} of the {device} operator `{name}` is on the {node.device.upper()}"
            )
    return None


def _note(site: Site, cause: str) -> None:
    evidence.write(fault("device", site, cause))
