"""How tensors reach a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from .. import _native
from .._hosts import Host
from ._cuda import cuda_host
from ._tensors import output_type


class ThroughHost(Host):
    """Tensors on any device, copied by way of NumPy."""

    def __init__(self, device: torch.device, cpu: bool) -> None:
        super().__init__(cpu)
        self.device = device

    def is_half(self, array: Any) -> bool:
        return bool(array.dtype == torch.float16)

    def put(self, call: _native.Call, name: str, array: Any, dtype: str, are_maps: bool) -> _native.Value:
        # NumPy has no bfloat16.
        tensor = array.float() if array.dtype == torch.bfloat16 else array
        return super().put(call, name, tensor.numpy(force=True), dtype, are_maps)

    def fetch(self, value: _native.Value, like: Any) -> Any:
        return torch.from_numpy(value.numpy()).to(self.device, output_type(like))


def host_of(inputs: Mapping[str, torch.Tensor], cpu: bool) -> Host:
    device = next(iter(inputs.values())).device
    # ROCm's tensors call themselves `cuda` too.
    is_nvidia = device.type == "cuda" and torch.version.hip is None
    return (is_nvidia and not cpu and cuda_host(device)) or ThroughHost(device, cpu)
