"""Run DALI's GPU pipelines on the CPU. A pipeline's batches go to the JAX device of its number."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

from dalisuite.programs.wrapping import around

_SAID = "DALISUITE_STAND_IN_SAID"
on_use: Callable[[], None] | None = None


@functools.cache
def used() -> None:
    if on_use:
        on_use()
    if not os.environ.get(_SAID):
        os.environ[_SAID] = "1"  # nor will its children say it
        print("dalisuite: there is no GPU, so the CPU stands in for DALI's", file=sys.stderr)


def for_pipelines(dali: Any) -> None:
    ops = dali.ops
    gpu_only = functools.cache(lambda: (ops.gpu_ops() | ops.mixed_ops()) - ops.cpu_ops())

    @around(dali.Pipeline, "__init__")
    def without_a_device(init: Any, *arguments: Any, **named: Any) -> None:
        given = inspect.signature(init).bind(*arguments, **named)
        number = given.arguments.get("device_id")
        if number is not None and number >= 0:
            used()
            given.arguments["device_id"], arguments[0]._stands_in_for = None, number
        init(*given.args, **given.kwargs)

    @around(dali.data_node.DataNode, "gpu")
    def staying(_: Any, node: Any) -> Any:
        used()
        return node

    def on_the_cpu(make: Any, operator: Any, *arguments: Any, **named: Any) -> Any:
        if named.get("device") in ("gpu", "mixed"):
            used()
            if (name := getattr(operator, "schema_name", "")) in gpu_only():
                shown = named.get("_display_name") or name.replace("__", ".")
                raise RuntimeError(f"DALI's operator {shown} has no CPU form, so it needs a GPU")
            named["device"] = "cpu"
        return make(operator, *arguments, **named)

    around(ops._DaliOperatorMeta, "__call__")(on_the_cpu)  # it makes every operator but this one
    for method in ("__init__", "__call__"):
        around(ops.ExternalSource, method)(on_the_cpu)


def for_iterators(plugin: Any) -> None:
    import jax

    @around(plugin.DALIGenericIterator, "_gather_outputs_for_category")
    def on_their_devices(gather: Any, iterator: Any, *arguments: Any) -> list[Any]:
        parts = zip(gather(iterator, *arguments), iterator._pipes, strict=True)
        return [placed(part, getattr(pipe, "_stands_in_for", None)) for part, pipe in parts]

    def placed(array: Any, number: int | None) -> Any:
        if number is None:
            return array
        if number >= len(devices := jax.local_devices()):
            raise RuntimeError(
                f"a pipeline has device_id={number}, and JAX has {len(devices)} device(s); "
                "raise the experiment's `devices`"
            )
        return jax.device_put(array, devices[number])

    @around(plugin, "pipeline_def")
    def with_shards_in_a_row(define: Any, function: Any) -> Any:
        """The decorator takes a device's id for its shard, and CPU ids leap between processes."""

        def create(*arguments: Any, **named: Any) -> Any:
            if named.get("shard_id", 0) >= named.get("num_shards", 1) and jax.process_count() > 1:
                named["shard_id"] = [device.id for device in jax.devices()].index(named["shard_id"])
            return define(function)(*arguments, **named)

        return create
