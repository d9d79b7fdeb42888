"""mmcv's ROIAlign, upright and rotated."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import anyops.torch as ops

from .._extension import pooling_gradient

__all__ = ["roi_align_backward", "roi_align_forward", "roi_align_rotated_backward", "roi_align_rotated_forward"]


def _upright(
    aligned_height: int, aligned_width: int, spatial_scale: float, sampling_ratio: int, pool_mode: int, aligned: bool
) -> dict[str, Any]:
    options = dict(spatial_scale=spatial_scale, sampling_ratio=sampling_ratio, aligned=bool(aligned))
    return dict(options, output_size=(aligned_height, aligned_width), mode="avg" if pool_mode else "max")


def roi_align_forward(
    input: Tensor, rois: Tensor, output: Tensor, argmax_y: Tensor, argmax_x: Tensor, *sizes: Any, **named: Any
) -> None:
    """`pool_mode` 0 is the maximum, and 1 the mean."""
    options = _upright(*sizes, **named)
    output.copy_(ops.roi_align(input, rois, **options))
    if options["mode"] == "max":
        # Callers only hand the winners' places back. Our backward pass needs the features instead.
        argmax_y.resize_(input.shape).copy_(input.detach())


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, grad_input: Tensor, *sizes: Any, **named: Any
) -> None:
    """The gradient of the input."""
    options = _upright(*sizes, **named)
    features = argmax_y if options["mode"] == "max" else grad_input.shape
    grad_input.copy_(pooling_gradient("roi_align", grad_output, features, rois, **options))


def _rotated(
    rois: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> dict[str, Any]:
    options = dict(spatial_scale=spatial_scale, sampling_ratio=sampling_ratio, aligned=bool(aligned))
    rois = rois if clockwise else torch.cat([rois[:, :-1], -rois[:, -1:]], 1)
    return dict(options, rois=rois, output_size=(pooled_height, pooled_width))


def roi_align_rotated_forward(input: Tensor, rois: Tensor, output: Tensor, *sizes: Any, **named: Any) -> None:
    """`roi_align_rotated`, whose angles are mmcv's `clockwise` ones."""
    output.copy_(ops.roi_align_rotated(input, **_rotated(rois, *sizes, **named)))


def roi_align_rotated_backward(
    grad_output: Tensor, rois: Tensor, grad_input: Tensor, *sizes: Any, **named: Any
) -> None:
    """The gradient of the input."""
    options = _rotated(rois, *sizes, **named)
    grad_input.copy_(pooling_gradient("roi_align_rotated", grad_output, grad_input.shape, **options))
