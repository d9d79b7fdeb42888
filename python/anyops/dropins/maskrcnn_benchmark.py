"""`maskrcnn_benchmark._C`, of which faster-rcnn.pytorch's `model._C` is a part. `deform_conv` has the rest.

`nms` is that of `roi_layers`. Off CUDA the repository's models reach neither the extension's convolutions nor its focal
loss, which our tests compare with torchvision's and mmcv's.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

import anyops.torch as ops

from ._convolving import check_groups, convolve
from ._extension import pooling_gradient
from .roi_layers import nms

__all__ = [
    "deform_conv",
    "modulated_deform_conv",
    "nms",
    "roi_align_backward",
    "roi_align_forward",
    "roi_pool_backward",
    "roi_pool_forward",
    "sigmoid_focalloss_backward",
    "sigmoid_focalloss_forward",
]


def roi_align_forward(input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int) -> Tensor:
    """`roi_align`, with no half-pixel shift."""
    return ops.roi_align(input, rois, (height, width), spatial_scale=scale, sampling_ratio=ratio)


def roi_align_backward(
    grad: Tensor, rois: Tensor, scale: float, height: int, width: int, *shape_and_ratio: int
) -> Tensor:
    """The gradient of an input whose shape is given as four numbers."""
    *shape, ratio = shape_and_ratio
    options = dict(output_size=(height, width), spatial_scale=scale, sampling_ratio=ratio)
    return pooling_gradient("roi_align", grad, shape, rois, **options)


def roi_pool_forward(input: Tensor, rois: Tensor, scale: float, height: int, width: int) -> tuple[Tensor, Tensor]:
    """`roi_pool`, and no winners: callers only hand them back, and our backward pass finds its own."""
    return ops.roi_pool(input, rois, (height, width), spatial_scale=scale), rois.new_empty(0, dtype=torch.int32)


def roi_pool_backward(
    grad: Tensor, input: Tensor, rois: Tensor, argmax: Tensor, scale: float, height: int, width: int, *shape: int
) -> Tensor:
    """The gradient of the input."""
    return pooling_gradient("roi_pool", grad, input, rois, output_size=(height, width), spatial_scale=scale)


def _focal_terms(logits: Tensor, targets: Tensor, classes: int, alpha: float) -> tuple[Tensor, Tensor, Tensor]:
    """The logits of the right answers, the signs that made them, and their weights."""
    if logits.shape[1:] != (classes,) or targets.shape != logits.shape[:1]:
        shapes = f"{[*logits.shape]} and {[*targets.shape]}"
        raise ValueError(f"logits and targets must be [N, {classes}] and [N], but are {shapes}")
    is_target = (targets[:, None] == torch.arange(1, classes + 1, device=logits.device)).to(logits.dtype)
    signs = 2 * is_target - 1
    return signs * logits, signs, (is_target * alpha + (1 - is_target) * (1 - alpha)) * (targets[:, None] >= 0)


def sigmoid_focalloss_forward(logits: Tensor, targets: Tensor, classes: int, gamma: float, alpha: float) -> Tensor:
    """The focal loss `[N,C]`, in plain PyTorch. Target 0 is the background, and a negative one is ignored."""
    right, _, weights = _focal_terms(logits, targets, classes, alpha)
    return -weights * (-right).sigmoid() ** gamma * logsigmoid(right)


def sigmoid_focalloss_backward(
    logits: Tensor, targets: Tensor, grad: Tensor, classes: int, gamma: float, alpha: float
) -> Tensor:
    """The gradient of the logits."""
    right, signs, weights = _focal_terms(logits, targets, classes, alpha)
    wrong = (-right).sigmoid()
    return grad * signs * weights * wrong**gamma * (gamma * right.sigmoid() * logsigmoid(right) - wrong)


def modulated_deform_conv(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deformable_groups: int = 1,
) -> Tensor:
    """Version 2, with autograd. The repository's own function refuses tensors that are not CUDA's."""
    check_groups(input, offset, weight, groups, deformable_groups)
    return convolve(input, offset, weight, bias, mask=mask, stride=stride, padding=padding, dilation=dilation)


def deform_conv(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deformable_groups: int = 1,
    im2col_step: int = 64,
) -> Tensor:
    """Version 1, likewise."""
    return modulated_deform_conv(
        input, offset, None, weight, None, stride, padding, dilation, groups, deformable_groups
    )
