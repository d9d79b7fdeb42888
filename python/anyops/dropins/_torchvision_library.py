"""Stands in for torchvision's compiled library, where that does not match PyTorch.

Our ops then serve `torch.ops.torchvision` too, and `ps_roi_align` and `ps_roi_pool` raise `NotImplementedError`.
"""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

import anyops.torch as ops

from ._convolving import convolve
from .torchvision import box_iou

_LACKING = ("ps_roi_align", "ps_roi_pool", "qroi_align")
_POOLING = "Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width"
_CONVOLVING = (
    "Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, int stride_h, int stride_w, int pad_h, "
    "int pad_w, int dilation_h, int dilation_w, int groups, int offset_groups, bool use_mask"
)

# The definitions last as long as this does.
_library = torch.library.Library("torchvision", "FRAGMENT" if torch.__version__ >= "2.1" else "DEF")


def _roi_align(input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool) -> Tensor:
    return ops.roi_align(input, rois, (height, width), spatial_scale=scale, sampling_ratio=ratio, aligned=aligned)


def _roi_pool(input: Tensor, rois: Tensor, scale: float, height: int, width: int) -> tuple[Tensor, Tensor]:
    # The winners serve only torchvision's own backward pass.
    return ops.roi_pool(input, rois, (height, width), spatial_scale=scale), rois.new_empty(0, dtype=torch.int32)


def _deform_conv2d(input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *sizes: int) -> Tensor:
    options = dict(mask=mask if sizes[8] else None, stride=sizes[0:2], padding=sizes[2:4], dilation=sizes[4:6])
    return convolve(input, offset, weight, bias, slope_at_minus_one=True, **options)


def _lacking(name: str, *arguments: Any) -> None:
    raise NotImplementedError(f"anyops has no torchvision::{name}, and torchvision's library does not match PyTorch")


def _define(schema: str, kernel: Any, key: str = "CompositeExplicitAutograd") -> None:
    _library.impl(_library.define(schema), kernel, key)


def _assert_has_ops() -> None:
    pass


def define(extension: ModuleType) -> list[tuple[str, object, object]]:
    """Defines the ops that torchvision's import, TorchScript and the ONNX exporters look for."""
    for name in ("nms", "qnms"):
        _define(f"{name}(Tensor dets, Tensor scores, float iou_threshold) -> Tensor", ops.nms)
    _define("box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor", partial(box_iou, fmt="cxcywhr"))
    # With this key, gradients and shapes are those of the ops inside.
    key = "CompositeImplicitAutograd"
    _define(f"roi_align({_POOLING}, int sampling_ratio, bool aligned) -> Tensor", _roi_align, key)
    _define(f"roi_pool({_POOLING}) -> (Tensor, Tensor)", _roi_pool, key)
    _define(f"deform_conv2d({_CONVOLVING}) -> Tensor", _deform_conv2d, key)
    for name in _LACKING:
        setattr(torch.ops.torchvision, name, partial(_lacking, name))
    theirs = extension._assert_has_ops
    extension._assert_has_ops = _assert_has_ops  # type: ignore[attr-defined]
    return [("_assert_has_ops", theirs, _assert_has_ops)]
