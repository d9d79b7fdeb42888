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
    """Pools regions into cells, each the mean or the largest of its bilinear samples, as torchvision does.

    `features [N, C, H, W]` are floats, and get gradients. `rois [K, 5]` are a batch index, then `x1 y1 x2 y2` in the
    pixels that `spatial_scale` turns into the features'. `output_size` is `(h, w)`, or one number for both. A cell has
    `sampling_ratio` samples along each axis, or one for each pixel if that is not positive. With `aligned`, pixels'
    centres lie at halves.

    Gives `[K, C, h, w]` in the type of `features`.

    Raises ValueError for a wrong shape, a ROI that names no image, or a side of `output_size` outside 1 to 8,192, and
    TypeError for features that are not floats.

    >>> features = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    >>> anyops.roi_align(features, [[0, 0, 0, 4, 4]], 2, aligned=True).tolist()
    [[[[2.5, 4.5], [10.5, 12.5]]]]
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
    """`roi_align` on the level of a feature pyramid that each ROI's area chooses.

    `features` is a list of float `[N, C, H, W]` from fine to coarse, each with its entry of `spatial_scales`. Of
    `rois [K, 5]`, a square of side `canonical_size` reads the level whose scale is `2 ** -canonical_level`, and one of
    twice that side reads the next.

    Gives `[K, C, h, w]` in the type of the first level.

    Raises what `roi_align` does, and ValueError if there are no levels, or not as many as scales.

    >>> fine, coarse = np.full((1, 1, 32, 32), 1, np.float32), np.full((1, 1, 16, 16), 2, np.float32)
    >>> rois = [[0, 0, 0, 256, 256], [0, 0, 0, 512, 512]]
    >>> anyops.multi_scale_roi_align([fine, coarse], rois, 1, [1 / 16, 1 / 32]).round(3).tolist()
    [[[[1.0]]], [[[2.0]]]]
    """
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
    """`roi_align` of rotated regions, along their own axes.

    `features [N, C, H, W]` are floats, and get gradients. `rois [K, 6]` are a batch index, then `cx cy w h angle`. The
    angle turns +x toward +y, in radians.

    Gives `[K, C, h, w]` in the type of `features`.

    Raises what `roi_align` does.

    >>> features = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    >>> anyops.roi_align_rotated(features, [[0, 2, 2, 4, 4, np.pi / 2]], 2).round(2).tolist()
    [[[[4.5, 12.5], [2.5, 10.5]]]]
    """
    options = {"spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio, "aligned": aligned}
    return _pool("roi_align_rotated", features, rois, output_size, cpu, **options)


def roi_pool(
    features: Array, rois: Array, output_size: Size, *, spatial_scale: float = 1.0, cpu: bool = False
) -> Array:
    """Pools regions into cells, each the largest pixel that it covers, as torchvision does.

    `features [N, C, H, W]` are floats, and get gradients. `rois [K, 5]` are a batch index, then `x1 y1 x2 y2`, which
    are scaled and rounded to the first and the last pixel.

    Gives `[K, C, h, w]` in the type of `features`.

    Raises what `roi_align` does.

    >>> features = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    >>> anyops.roi_pool(features, [[0, 0, 0, 3, 3]], 2).tolist()
    [[[[5.0, 7.0], [13.0, 15.0]]]]
    """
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
    """Resizes regions: each cell is one bilinear sample, on a grid that includes both ends of the ROI.

    `features [N, C, H, W]` are floats, and get gradients. `rois [K, 5]` are a batch index, then `x1 y1 x2 y2`.
    `dialect` names the codebase whose grid and borders to follow.

    Gives `[K, C, h, w]` in the type of `features`.

    Raises what `roi_align` does, and ValueError for an unknown dialect.

    >>> features = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    >>> anyops.crop_and_resize(features, [[0, 1, 1, 2, 2]], (2, 3), dialect="neural_motifs").round(2).tolist()
    [[[[5.0, 5.5, 6.0], [9.0, 9.5, 10.0]]]]
    """
    return _pool("crop_and_resize", features, rois, output_size, cpu, dialect=dialect, spatial_scale=spatial_scale)
