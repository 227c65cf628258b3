"""Which shard each device reads, and how the shards become one array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dalisuite.errors import InputError


@dataclass(frozen=True)
class Placement:
    num_shards: int
    shard_of: dict[Any, int]
    """The shard of each device of this process. Devices that hold replicas share one."""
    sharding: NamedSharding | None = None
    device_axis: bool = False

    def assemble(self, parts: Mapping[int, Any]) -> jax.Array:
        """Join this process's shards, given by shard id, into the array that a step takes."""
        if self.device_axis and jax.__version_info__ < (0, 8):
            # The older pmap takes any other kind of array through the host.
            return jax.device_put_sharded([parts[s] for s in sorted(parts)], list(self.shard_of))
        arrays = []
        for device, shard in self.shard_of.items():
            part = parts[shard]
            if self.device_axis:
                # Indexing is far cheaper in NumPy, which reads CPU arrays without a copy.
                part = (np.asarray(part) if device.platform == "cpu" else part)[None]
            if not (isinstance(part, jax.Array) and part.devices() == {device}):
                part = jax.device_put(part, device)
            arrays.append(part)
        if self.sharding is None:
            return arrays[0]
        shape = (arrays[0].shape[0] * self.num_shards, *arrays[0].shape[1:])
        return jax.make_array_from_single_device_arrays(shape, self.sharding, arrays)


def place(devices: Sequence[Any] | None, sharding: NamedSharding | None) -> Placement:
    # DALI's decorator takes these two arguments as well, but it fails with `sharding=` on CPU,
    # divides the batch by all of JAX's devices, and takes a device's id for its shard.
    if devices is not None and sharding is not None:
        raise InputError("give `devices` (for pmap) or `sharding` (for jit), not both")
    if devices is not None:
        if not devices or len(set(devices) & set(jax.local_devices())) != len(devices):
            raise InputError(
                "`devices` must name one or more different devices of this process; "
                "across processes, use `sharding`"
            )
        stacked = over(devices, "device")
        shard_of = {device: shard for shard, device in enumerate(devices)}
        return Placement(len(devices), shard_of, stacked, device_axis=True)
    if sharding is None:
        return Placement(1, {jax.local_devices()[0]: 0})
    if not isinstance(sharding, NamedSharding) or any(tuple(sharding.spec)[1:]):
        raise InputError("`sharding` must be a NamedSharding that splits the batch axis alone")
    sharding = NamedSharding(sharding.mesh, PartitionSpec(*tuple(sharding.spec)[:1]))
    slices = sharding.devices_indices_map((sharding.mesh.size,))
    start_of = {device: index[0].start or 0 for device, index in slices.items()}
    starts = sorted(set(start_of.values()))
    local = [device for device in start_of if device in sharding.addressable_devices]
    return Placement(len(starts), {d: starts.index(start_of[d]) for d in local}, sharding)


def over(devices: Sequence[Any], axis: str) -> NamedSharding:
    """Splits the first axis of an array among the devices."""
    return NamedSharding(Mesh(np.array(devices), axis), PartitionSpec(axis))


def to_host(array: Any) -> np.ndarray:
    """The whole of an array. If it spans processes, all of them must call this."""
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        if array.is_fully_replicated:
            return np.asarray(array.addressable_data(0))
        return np.asarray(process_allgather(array, tiled=True))
    return np.asarray(array)
