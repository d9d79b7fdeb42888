"""The ops that pool regions of `[N, C, H, W]` features into `[K, C, h, w]`.

`rois` are `[K, 5]`: a batch index, then `x1 y1 x2 y2` in the pixels that `spatial_scale` turns into the features'.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Union

from ._dispatch import Array, apply, levels, per_axis

__all__ = ["crop_and_resize", "multi_scale_roi_align", "roi_align", "roi_align_rotated", "roi_pool"]

Size = Union[int, Sequence[int]]


def _pool(op: str, features: Any, rois: Any, output_size: Size, cpu: bool, **options: Any) -> Any:
    options["output_size"] = per_axis(output_size, 2)
    return apply(op, {"features": features, "rois": rois}, options, cpu)["output"]


def roi_align(
    features: Array,
    rois: Array,
    output_size: Size,
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = False,
    mode: Literal["avg", "max"] = "avg",
    cpu: bool = False,
) -> Array:
    """Each cell is the mean, or the largest, of its bilinear samples, as in torchvision.

    A cell has `sampling_ratio` samples along each axis, or one for each pixel if that is not positive.
    """
    options = {"spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio, "aligned": aligned, "mode": mode}
    return _pool("roi_align", features, rois, output_size, cpu, **options)


def multi_scale_roi_align(
    features: Sequence[Array],
    rois: Array,
    output_size: Size,
    spatial_scales: Sequence[float],
    *,
    sampling_ratio: int = 0,
    aligned: bool = False,
    canonical_size: float = 224,
    canonical_level: int = 4,
    cpu: bool = False,
) -> Array:
    """`roi_align` on the level that each ROI's area chooses. Levels go from fine to coarse."""
    options = {"spatial_scales": spatial_scales, "sampling_ratio": sampling_ratio, "aligned": aligned}
    options.update(canonical_size=canonical_size, canonical_level=canonical_level)
    return _pool("multi_scale_roi_align", levels("features", features), rois, output_size, cpu, **options)


def roi_align_rotated(
    features: Array,
    rois: Array,
    output_size: Size,
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
    cpu: bool = False,
) -> Array:
    """`roi_align` of `[K, 6]` ROIs: a batch index, then `cx cy w h angle`. The angle turns +x toward +y, in radians."""
    options = {"spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio, "aligned": aligned}
    return _pool("roi_align_rotated", features, rois, output_size, cpu, **options)


def roi_pool(
    features: Array, rois: Array, output_size: Size, *, spatial_scale: float = 1.0, cpu: bool = False
) -> Array:
    """Each cell is the largest pixel that it covers, as in torchvision."""
    return _pool("roi_pool", features, rois, output_size, cpu, spatial_scale=spatial_scale)


def crop_and_resize(
    features: Array,
    rois: Array,
    output_size: Size,
    *,
    dialect: Literal["neural_motifs", "faster_rcnn_pytorch"],
    spatial_scale: float = 1.0,
    cpu: bool = False,
) -> Array:
    """Each cell is one bilinear sample, on a grid that includes both ends of the ROI."""
    return _pool("crop_and_resize", features, rois, output_size, cpu, dialect=dialect, spatial_scale=spatial_scale)
