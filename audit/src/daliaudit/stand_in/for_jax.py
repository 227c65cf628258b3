"""A pipeline's batches go to the JAX device that has the number of its `device_id`."""

from typing import Any

from daliaudit.hooks import around

_device_at: dict[int, int | None] = {}
"""By a batch's address, which DALI uses again and again. Its tensors take no attributes."""


def remember(outputs: Any, device: int | None) -> None:
    for batch in outputs:
        if len(batch):
            _device_at[batch[0].data_ptr()] = device


def place_outputs(dlpack: Any) -> None:
    @around(dlpack, "from_dlpack")
    def on_its_device(convert: Any, tensor: Any, *arguments: Any, **named: Any) -> Any:
        import jax

        array = convert(tensor, *arguments, **named)
        if type(tensor).__name__ != "TensorCPU" or arguments or named.get("device"):
            return array
        if (number := _device_at.get(tensor.data_ptr())) is None:
            return array
        devices = jax.local_devices()  # a rank may see one device, whatever its GPU's number
        return jax.device_put(array, devices[number % len(devices)])


def number_shards(plugin: Any) -> None:
    """The decorator takes a device's id for its shard, and CPU ids leap between processes."""
    import jax

    @around(plugin, "pipeline_def")
    def with_shards_in_a_row(define: Any, function: Any) -> Any:
        def create(*arguments: Any, **named: Any) -> Any:
            if named.get("shard_id", 0) >= named.get("num_shards", 1) and jax.process_count() > 1:
                named["shard_id"] = [device.id for device in jax.devices()].index(named["shard_id"])
            return define(function)(*arguments, **named)

        return create
