"""The `roi_layers` package of maskrcnn-benchmark, as STEP and FactorizableNet carry it.

`nms` runs on the CPU for CPU tensors, which is what STEP gives it.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

import anyops.torch as ops

from . import torchvision
from ._tracing import is_recording

__all__ = ["ROIAlign", "ROIPool", "nms", "roi_align", "roi_pool"]


def roi_align(
    input: Tensor, rois: Tensor, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int
) -> Tensor:
    """Pools `[K,5]` ROIs by bilinear means, with no half-pixel shift."""
    return torchvision.roi_align(input, rois, output_size, spatial_scale, sampling_ratio)


def roi_pool(input: Tensor, rois: Tensor, output_size: int | Sequence[int], spatial_scale: float) -> Tensor:
    """Pools `[K,5]` ROIs by maxima."""
    return torchvision.roi_pool(input, rois, output_size, spatial_scale)


def nms(dets: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """The kept rows, ascending. As in the original, an IoU equal to the threshold suppresses only on the CPU."""
    if not is_recording() and dets.numel() == 0:
        return torch.empty(0, dtype=torch.int64, device="cpu")
    on_cpu = dets.device.type == "cpu"
    return ops.nms(dets, scores, float(threshold), offset=1, inclusive=on_cpu, cpu=on_cpu).sort().values


class ROIAlign(torchvision.RoIAlign):
    """`roi_align` as a layer."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio)


class ROIPool(torchvision.RoIPool):
    """`roi_pool` as a layer."""
