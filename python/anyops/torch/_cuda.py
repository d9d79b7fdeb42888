"""CUDA tensors, which are copied to and from the device's buffers without leaving their GPU.

Every copy is on the current stream. The host waits for that stream before the shaders start, and for the shaders
before it queues the copies of their results. So a buffer that the last call's copies still read is not written again
until they are done.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from .. import _native
from .._doctor import CUDA_ADVICE
from .._hosts import ENGINES, INT32, Host, not_int32
from .._table import LABELS
from ._tensors import output_type

_hosts: dict[torch.device, CudaHost | None] = {}
_opening = threading.Lock()


def cuda_host(device: torch.device) -> CudaHost | None:
    """None if the tensors must go through the host, of which the first call warns."""
    if device not in _hosts:
        with _opening:
            if device not in _hosts:
                _hosts[device] = _open(device)
    return _hosts[device]


def _open(device: torch.device) -> CudaHost | None:
    try:
        if sys.platform != "linux":
            raise RuntimeError("this is not Linux")
        return CudaHost(device)
    except RuntimeError as error:
        if None not in _hosts.values():
            adapter = _native.Engine.best().adapter
            warnings.warn(
                f"anyops copies tensors on {device} through the host to {adapter}, which is slow, as {error}. "
                f"{CUDA_ADVICE} `python -m anyops doctor` shows what was found.",
                RuntimeWarning,
            )
        return None


class CudaHost(Host):
    def __init__(self, device: torch.device) -> None:
        self._gpu = _native.CudaGpu(device.index)
        self.engine, self.key = self._gpu.engine, device
        ENGINES[device] = self._gpu.engine
        self._device = device
        self._lock = threading.RLock()
        self._stream = torch.cuda.current_stream(device)

    @contextmanager
    def turn(self) -> Iterator[None]:
        stream = torch.cuda.current_stream(self._device)
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("anyops runs through Vulkan, so a CUDA graph cannot capture it")
        with self._lock:
            if stream != self._stream:
                stream.wait_stream(self._stream)
                self._stream = stream
            yield

    def make_room(self) -> bool:
        torch.cuda.empty_cache()
        return True

    def is_half(self, array: Any) -> bool:
        return bool(array.dtype == torch.float16)

    def put(self, call: _native.Call, name: str, array: Any, dtype: str, are_maps: bool) -> _native.Value:
        if dtype in ("int32", LABELS):
            array, dtype = _within_int32(name, array, dtype == LABELS), "int32"
        tensor = array.detach().to(getattr(torch, dtype)).resolve_neg()
        channels_last = are_maps and not tensor.is_contiguous()
        channels_last = channels_last and tensor.is_contiguous(memory_format=torch.channels_last)
        tensor = tensor if channels_last else tensor.contiguous()
        value = self._gpu.copy_in(tensor.data_ptr(), tensor.shape, dtype, channels_last, self._stream.cuda_stream)
        return value or self.put(call, name, tensor, dtype, are_maps=False)

    def wait_for_inputs(self) -> None:
        self._stream.synchronize()

    def fetch(self, value: _native.Value, like: Any) -> Any:
        allocate = partial(torch.empty, value.shape, dtype=getattr(torch, str(value.dtype)), device=self._device)
        try:
            tensor = allocate()
        except torch.cuda.OutOfMemoryError:
            self._gpu.engine.release_idle_memory()
            tensor = allocate()
        self._gpu.copy_out(value, tensor.data_ptr(), self._stream.cuda_stream)
        return tensor.to(output_type(like))


def _within_int32(name: str, tensor: torch.Tensor, are_labels: bool) -> torch.Tensor:
    if tensor.numel() == 0 or tensor.dtype == torch.int32:
        return tensor
    if not tensor.is_floating_point():
        lowest, highest = torch.stack(torch.aminmax(tensor.long())).tolist()
        if INT32.min <= lowest and highest <= INT32.max:
            return tensor
    if are_labels:
        return torch.unique(tensor, return_inverse=True)[1]
    raise not_int32(name, tensor.dtype, not tensor.is_floating_point())
