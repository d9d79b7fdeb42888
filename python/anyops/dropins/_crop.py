"""The layer that FactorizableNet and neural-motifs both call "RoIAlign"."""

from __future__ import annotations

from typing import Literal

from torch import Tensor, nn

import anyops.torch as ops


class Crop(nn.Module):
    _dialect: Literal["neural_motifs", "faster_rcnn_pytorch"]

    def __init__(self, aligned_height: int, aligned_width: int, spatial_scale: float) -> None:
        super().__init__()
        self.aligned_height = int(aligned_height)
        self.aligned_width = int(aligned_width)
        self.spatial_scale = float(spatial_scale)

    def _crop(self, features: Tensor, rois: Tensor, extra: int) -> Tensor:
        size = (self.aligned_height + extra, self.aligned_width + extra)
        return ops.crop_and_resize(features, rois, size, dialect=self._dialect, spatial_scale=self.spatial_scale)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return self._crop(features, rois, 0)
