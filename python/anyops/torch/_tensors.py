"""Checking and casting tensors before an op takes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from .._hosts import wrong_type
from .._table import FEATURES, Op, list_name

HAS_CUSTOM_OPS = hasattr(torch.library, "custom_op")

# Like PyTorch's own matrix products, these run in autocast's type. The others sum in float32 whatever they are given.
PRODUCTS = ("sparse_conv", "correlation")


def is_compiling() -> bool:
    return HAS_CUSTOM_OPS and torch.compiler.is_compiling()


def check(op: Op, inputs: Mapping[str, Any]) -> torch.device:
    """The device that all the inputs are on."""
    first = next(name for name, value in inputs.items() if isinstance(value, torch.Tensor))
    device = inputs[first].device
    for name, tensor in inputs.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} must be a tensor, as {first} is, but is a {type(tensor).__name__}")
        if tensor.device != device:
            raise ValueError(f"{name} must be on {device}, as {first} is, but is on {tensor.device}")
        are_features = op.takes_features(name)
        if tensor.is_complex() or (are_features and not tensor.is_floating_point()):
            raise wrong_type(name, tensor.dtype, are_features)
    return device


def prepare(op: Op, inputs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    device = check(op, inputs)
    lowered = _autocast_type(device.type) if op.name in PRODUCTS else None
    prepared = {}
    for name, tensor in inputs.items():
        has_gradient = list_name(name) in op.gradients
        if has_gradient and unpack_dual(tensor).tangent is not None:
            # A custom op would drop it, which reads as a derivative of 0.
            raise NotImplementedError(f"{name} has a tangent, but anyops has no forward-mode derivatives")
        if lowered is not None and op.role(name) == FEATURES and tensor.dtype != torch.float64:
            tensor = tensor.to(lowered)
        prepared[name] = tensor.detach() if tensor.requires_grad and not has_gradient else tensor
    return prepared


def _autocast_type(device_type: str) -> torch.dtype | None:
    if HAS_CUSTOM_OPS:
        is_on = device_type != "meta" and torch.is_autocast_enabled(device_type)
        return torch.get_autocast_dtype(device_type) if is_on else None
    if device_type == "cpu":
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if device_type == "cuda" and torch.is_autocast_enabled() else None


def output_type(like: str | torch.Tensor) -> torch.dtype:
    """`like` is an integer type's name, or the input whose type a float output takes."""
    if isinstance(like, str):
        return getattr(torch, like)
    return like.dtype if like.is_floating_point() else torch.float32
