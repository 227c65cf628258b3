"""JAX and CUDA work on while the host waits. A draw costs only the time in which they are idle."""

import _thread
import sys
import time
from typing import Any

_LOOK_EVERY_S = 0.001


class Work:
    """What the devices have been given and have not finished. Nothing here waits for it."""

    def __init__(self) -> None:
        self._arrays = _jax_arrays()
        self._stream = _cuda_stream()
        self._seen_busy = 0.0
        self._is_watched = self._is_under_way()
        if self._is_watched:
            _thread.start_new_thread(self._watch, ())  # `Thread.start` would wait for it

    def idle_s(self, began: float, ended: float) -> float:
        """Call it once, as the draw ends."""
        self._is_watched = False
        return 0.0 if self._is_under_way() else max(0.0, ended - max(began, self._seen_busy))

    def _watch(self) -> None:
        while self._is_watched and self._is_under_way():
            self._seen_busy = time.perf_counter()
            time.sleep(_LOOK_EVERY_S)

    def _is_under_way(self) -> bool:
        if self._stream is not None and not self._stream.query():
            return True
        return any(map(_is_pending, self._arrays))


def _jax_arrays() -> list[Any]:
    bridge = sys.modules.get("jax._src.xla_bridge")
    if not getattr(bridge, "_backends", None):  # asking for its arrays would start JAX
        return []
    return [array for array in sys.modules["jax"].live_arrays() if _is_pending(array)]


def _is_pending(array: Any) -> bool:
    try:
        return not array.is_deleted() and not array.is_ready()
    except RuntimeError:  # it was donated meanwhile, or its computation failed
        return False


def _cuda_stream() -> Any:
    cuda = sys.modules.get("torch.cuda")
    return cuda.current_stream() if cuda and cuda.is_initialized() else None
