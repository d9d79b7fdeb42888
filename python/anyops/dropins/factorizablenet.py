"""The modules that FactorizableNet's branch `0.3.1` builds. Branch `master` has `roi_layers` in their place.

On `master`, `nms` ranks by score and gives a NumPy array of ascending rows. On `0.3.1` it is `nms_gpu`. We lack
`lib.roi_crop`, which nothing uses, and `lib.pycocotools._mask`, which the package pycocotools has.
"""

from __future__ import annotations

import os
import sys

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import anyops
import anyops.torch as ops

from ._crop import Crop
from .cython_boxes import nms_retain_all

__all__ = ["RoIAlign", "RoIAlignAvg", "RoIAlignMax", "RoIPool", "nms", "nms_gpu"]


class RoIAlign(Crop):
    """One bilinear sample for each cell, on a grid that includes both ends of the ROI."""

    _dialect = "faster_rcnn_pytorch"


class RoIAlignAvg(RoIAlign):
    """The means of 2×2 neighbours on a grid with one more row and column."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return nn.functional.avg_pool2d(self._crop(features, rois, 1), 2, stride=1)


class RoIAlignMax(RoIAlign):
    """The maxima of 2×2 neighbours on a grid with one more row and column."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return nn.functional.max_pool2d(self._crop(features, rois, 1), 2, stride=1)


class RoIPool(nn.Module):
    """Pools `[K,5]` ROIs by maxima."""

    def __init__(self, pooled_height: int, pooled_width: int, spatial_scale: float) -> None:
        super().__init__()
        self.pooled_height = int(pooled_height)
        self.pooled_width = int(pooled_width)
        self.spatial_scale = float(spatial_scale)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return ops.roi_pool(features, rois, (self.pooled_height, self.pooled_width), spatial_scale=self.spatial_scale)


def nms_gpu(dets: NDArray | Tensor, thresh: float) -> Tensor:
    """The kept rows of `dets [N,5]`, as int32 on the GPU if there is one. Rows rank in their order, not by score."""
    boxes = torch.as_tensor(dets)[:, :4].to("cuda" if torch.cuda.is_available() else "cpu")
    return ops.nms(boxes, None, float(thresh), offset=1).int()


def nms(dets: NDArray, thresh: float, retain_all: bool = False) -> list[int] | NDArray[np.int64] | Tensor:
    """`lib.fast_rcnn.nms_wrapper.nms` of the branch that is imported as `lib`. Only `master` has `layer_utils`."""
    if len(dets) == 0:
        return []
    if retain_all:
        return nms_retain_all(dets, thresh)
    folders = getattr(sys.modules.get("lib"), "__path__", [])
    if any(os.path.isdir(os.path.join(folder, "layer_utils")) for folder in folders):
        return np.sort(anyops.nms(dets[:, :4], dets[:, 4], float(thresh), offset=1))
    return nms_gpu(dets, thresh)
