"""`MultiScaleDeformableAttention` of Deformable-DETR and Mask2Former, which is also `groundingdino._C`.

Half precision and CPU tensors work, and the gradients repeat to the bit. `im2col_step` is ignored, and the levels'
starts must be the running sum of their areas.

The levels' shapes are read back from the GPU once for each pair of tensors `shapes` and `starts`, so once a step. Under
`torch.inference_mode` they are read in every call.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

import anyops.torch as ops

from ._extension import attention_gradients
from ._tracing import is_exporting

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward", "multi_scale_deformable_attn_pytorch"]

# The last two tensors that were read back from a GPU, their versions, and the levels.
_last: tuple[Any, ...] = (None, None, None, None)


def _read_levels(shapes: Tensor, starts: Tensor) -> list[list[int]]:
    if shapes.dim() != 2 or shapes.shape[1] != 2 or starts.shape != shapes.shape[:1]:
        raise ValueError(f"shapes and starts must be [L, 2] and [L], but are {[*shapes.shape]} and {[*starts.shape]}")
    rows = torch.cat([shapes, starts.to(shapes.device)[:, None]], 1).tolist()
    expected = [0, *accumulate(height * width for height, width, _ in rows)][:-1]
    if [start for _, _, start in rows] != expected:
        raise ValueError(f"starts must be the running sum of the levels' areas, {expected}, but is {starts.tolist()}")
    return [row[:2] for row in rows]


def _levels(shapes: Tensor, starts: Tensor) -> list[list[int]]:
    """A model gives the same two tensors to every layer, in both passes, so only the first call waits for them."""
    global _last
    if shapes.device.type == "cpu" or shapes.is_inference() or starts.is_inference():
        return _read_levels(shapes, starts)
    last, versions = _last, (shapes._version, starts._version)
    if last[0] is not shapes or last[1] is not starts or last[2] != versions:
        _last = last = shapes, starts, versions, _read_levels(shapes, starts)
    return last[3]


def ms_deform_attn_forward(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, im2col_step: int
) -> Tensor:
    """`deformable_attention`. `shapes [L,2]` has the levels' sizes, and `starts [L]` their first rows in `value`."""
    return ops.deformable_attention(value, _levels(shapes, starts), locations, weights)


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    im2col_step: int,
) -> list[Tensor]:
    """The gradients of `value`, `locations` and `weights`."""
    found = attention_gradients(grad_output, value, _levels(shapes, starts), locations, weights)
    return [found[name] for name in ("value", "locations", "weights")]


def multi_scale_deformable_attn_pytorch(
    value: Tensor, value_spatial_shapes: Tensor, sampling_locations: Tensor, attention_weights: Tensor
) -> Tensor:
    """What GroundingDINO and mmcv call off CUDA. The original still serves exporters, and float64."""
    theirs = getattr(multi_scale_deformable_attn_pytorch, "__original_fn", None)
    if theirs and (value.dtype == torch.float64 or torch.jit.is_tracing() or is_exporting()):
        return theirs(value, value_spatial_shapes, sampling_locations, attention_weights)
    return ops.deformable_attention(value, value_spatial_shapes, sampling_locations, attention_weights)
