"""The ROI and box ops of `torchvision.ops`. Nothing here needs torchvision, except box formats other than `xyxy`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.utils import _pair
from torch.utils.data import get_worker_info

import anyops.torch as ops
from anyops.torch._tensors import is_compiling

__all__ = ["MultiScaleRoIAlign", "RoIAlign", "RoIPool", "batched_nms", "box_iou", "nms", "roi_align", "roi_pool"]


def _rois(boxes: Tensor | Sequence[Tensor]) -> Tensor:
    if isinstance(boxes, Tensor):
        return boxes
    return torch.cat([nn.functional.pad(part.float(), (1, 0), value=image) for image, part in enumerate(boxes)])


def _is_in_worker(boxes: Tensor) -> bool:
    """Augmentations call box ops in data loaders' workers, which cannot use an adapter once forked."""
    return boxes.device.type == "cpu" and not is_compiling() and get_worker_info() is not None


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Pools `[K,5]` ROIs, or a list with `[L,4]` boxes for each image, to `[K,C,*output_size]` by bilinear means."""
    return ops.roi_align(
        input,
        _rois(boxes),
        output_size,
        spatial_scale=float(spatial_scale),
        sampling_ratio=max(int(sampling_ratio), 0),
        aligned=bool(aligned),
    )


def roi_pool(
    input: Tensor, boxes: Tensor | Sequence[Tensor], output_size: int | Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    """Pools `[K,5]` ROIs, or a list with `[L,4]` boxes for each image, to `[K,C,*output_size]` by maxima."""
    return ops.roi_pool(input, _rois(boxes), output_size, spatial_scale=float(spatial_scale))


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The rows of the kept boxes, by falling score."""
    return ops.nms(boxes, scores, float(iou_threshold), cpu=_is_in_worker(boxes))


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """As `nms`, but boxes with different `idxs` never suppress each other."""
    if boxes.numel() == 0:
        return boxes.new_empty(0, dtype=torch.int64)
    return ops.nms(boxes, scores, float(iou_threshold), groups=idxs.to(boxes.device), cpu=_is_in_worker(boxes))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The IoU `[...,N,M]` of boxes `[...,N,4]` and `[...,M,4]`."""
    dtype = torch.float64 if torch.float64 in (boxes1.dtype, boxes2.dtype) else torch.float32
    a, b = boxes1.to(dtype), boxes2.to(dtype)
    if fmt != "xyxy":
        from torchvision.ops import box_convert  # type: ignore[import-untyped]

        common = "xyxy" if a.shape[-1] == 4 else "cxcywhr"
        a, b = box_convert(a, fmt, common), box_convert(b, fmt, common)
        if common == "cxcywhr":
            to_clockwise_radians = a.new_tensor([1, 1, 1, 1, -math.pi / 180])
            return ops.box_iou_rotated(a * to_clockwise_radians, b * to_clockwise_radians, cpu=_is_in_worker(a))
    if a.dim() <= 2 and b.dim() <= 2:
        return ops.box_iou(a, b, cpu=_is_in_worker(a))
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (boxes.expand(*batch, -1, -1).flatten(0, -3) for boxes in (a, b))
    tables = [box_iou(*pair) for pair in zip(a, b)]
    return (torch.stack(tables) if tables else a.new_empty(0)).view(*batch, a.shape[1], b.shape[1])


class RoIAlign(nn.Module):
    """`roi_align` as a layer."""

    def __init__(
        self, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = ("output_size", "spatial_scale", "sampling_ratio", "aligned")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class RoIPool(nn.Module):
    """`roi_pool` as a layer."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


class MultiScaleRoIAlign(nn.Module):
    """`roi_align` on the level of a pyramid that each box's area chooses. The first call fixes the levels' scales."""

    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: int | Sequence[int],
        sampling_ratio: int,
        *,
        canonical_scale: int = 224,
        canonical_level: int = 4,
    ) -> None:
        super().__init__()
        self.featmap_names = featmap_names
        self.output_size = _pair(output_size)
        self.sampling_ratio = sampling_ratio
        self.canonical_scale = canonical_scale
        self.canonical_level = canonical_level
        self.scales: list[float] | None = None

    def forward(
        self, x: Mapping[str, Tensor], boxes: Sequence[Tensor], image_shapes: Sequence[Sequence[int]]
    ) -> Tensor:
        maps = [level for name, level in x.items() if name in self.featmap_names]
        if self.scales is None:
            if len(image_shapes) == 0:
                raise ValueError("image_shapes must not be empty")
            height = max(int(shape[0]) for shape in image_shapes)
            self.scales = [2.0 ** round(math.log2(level.shape[-2] / height)) for level in maps]
        return _pool_pyramid(
            maps, boxes, self.output_size, self.sampling_ratio, self.scales, self.canonical_scale, self.canonical_level
        )

    def extra_repr(self) -> str:
        names = ("featmap_names", "output_size", "sampling_ratio")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _pool_pyramid(
    maps: Sequence[Tensor],
    boxes: Sequence[Tensor],
    output_size: Sequence[int],
    sampling_ratio: int,
    scales: Sequence[float],
    canonical_size: int,
    canonical_level: int,
) -> Tensor:
    rois = _rois(boxes)
    if all(coarse == fine / 2 for fine, coarse in zip(scales, scales[1:])):
        return ops.multi_scale_roi_align(
            [level.to(maps[0].dtype) for level in maps],
            rois,
            output_size,
            scales,
            sampling_ratio=max(sampling_ratio, 0),
            canonical_size=canonical_size,
            canonical_level=canonical_level,
        )

    # The single call needs scales that halve. Others, such as MobileNet's two equal ones, take a call for each map.
    first, last = (int(-math.log2(scale)) for scale in (scales[0], scales[-1]))
    sides = (rois[:, 3:] - rois[:, 1:3]).prod(1).sqrt()
    chosen = (canonical_level + (sides / canonical_size).log2() + 1e-6).floor().clamp(first, last) - first
    pooled = maps[0].new_zeros(len(rois), maps[0].shape[1], *output_size)
    for index, (level, scale) in enumerate(zip(maps, scales)):
        rows = (chosen == index).nonzero()[:, 0]
        pooled[rows] = roi_align(level, rois[rows], output_size, scale, sampling_ratio).to(pooled.dtype)
    return pooled


def _multiscale_roi_align(
    x_filtered: Sequence[Tensor],
    boxes: Sequence[Tensor],
    output_size: Sequence[int],
    sampling_ratio: int,
    scales: Sequence[float],
    mapper: Any,
) -> Tensor:
    """What torchvision's own `MultiScaleRoIAlign` calls. Replacing this keeps its class and its instances."""
    return _pool_pyramid(x_filtered, boxes, output_size, sampling_ratio, scales, mapper.s0, mapper.lvl0)
