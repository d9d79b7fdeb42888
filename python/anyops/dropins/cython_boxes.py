"""The Cython helpers of FactorizableNet and neural-motifs. They run on the CPU and need no PyTorch.

A box is `x1 y1 x2 y2` with both ends included, and `dets` are `[N,5]`: a box, then its score.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import anyops

__all__ = ["bbox_intersections", "bbox_overlaps", "draw_union_boxes", "nms", "nms_new", "nms_retain_all"]


def _areas(boxes: ArrayLike, query_boxes: ArrayLike, dtype: DTypeLike = np.float64) -> tuple[NDArray, NDArray, NDArray]:
    """The common areas `[N,M]`, and those of the boxes `[N,1]` and of the query boxes `[1,M]`."""
    a, b = np.asarray(boxes, dtype)[:, None, :], np.asarray(query_boxes, dtype)[None, :, :]
    width, height = (
        np.maximum(np.minimum(a[..., axis + 2], b[..., axis + 2]) - np.maximum(a[..., axis], b[..., axis]) + 1, 0)
        for axis in (0, 1)
    )
    area_a, area_b = ((box[..., 2] - box[..., 0] + 1) * (box[..., 3] - box[..., 1] + 1) for box in (a, b))
    return width * height, area_a, area_b


def _share(common: NDArray, whole: NDArray) -> NDArray:
    return np.divide(common, whole, out=np.zeros_like(common), where=common > 0)


def bbox_overlaps(boxes: ArrayLike, query_boxes: ArrayLike) -> NDArray[np.float64]:
    """The IoU `[N,M]` of every box with every query box."""
    common, area, query_area = _areas(boxes, query_boxes)
    return _share(common, area + query_area - common)


def bbox_intersections(boxes: ArrayLike, query_boxes: ArrayLike) -> NDArray[np.float64]:
    """The share `[N,M]` of every query box that each box covers."""
    common, _, query_area = _areas(boxes, query_boxes)
    return _share(common, query_area)


def nms(dets: NDArray, thresh: float) -> list[int]:
    """The kept rows, by falling score."""
    return anyops.nms(dets[:, :4], dets[:, 4], float(thresh), offset=1, inclusive=True, cpu=True).tolist()


def nms_retain_all(dets: NDArray, thresh: float) -> NDArray[np.int64]:
    """For each row, the kept row that suppresses it, or itself."""
    return anyops.nms_owner(dets[:, :4], dets[:, 4], float(thresh), offset=1, inclusive=True, cpu=True)


def nms_new(dets: NDArray, thresh: float) -> list[int]:
    """As `nms`, but a box also falls if it and a kept box share more than 95% of either one."""
    keep = []
    rows = np.argsort(-dets[:, 4], kind="stable")
    while len(rows):
        keep.append(int(rows[0]))
        common, area, others = _areas(dets[rows[:1]], dets[rows[1:]], np.float32)
        falls = (_share(common, area + others - common) >= thresh) | (_share(common, np.minimum(area, others)) > 0.95)
        rows = rows[1:][~falls[0]]
    return keep


def draw_union_boxes(bbox_pairs: ArrayLike, pooling_size: int, padding: int = 0) -> NDArray[np.float32]:
    """Masks `[N,2,size,size]` of pairs of boxes `[N,8]`, each pair in the frame of its union."""
    if padding != 0:
        raise ValueError(f"padding must be 0, but is {padding}")
    pairs = np.asarray(bbox_pairs, np.float32)
    corners = pairs.reshape(len(pairs), 2, 2, 2)  # pair, box, corner, axis
    low, high = corners[:, :, :1].min(1, keepdims=True), corners[:, :, 1:].max(1, keepdims=True)
    if (high == low).any():
        raise ZeroDivisionError("the union of a pair in bbox_pairs has no width or no height")
    edges = ((corners - low) * np.float32(pooling_size) / (high - low))[..., None]
    cells = np.arange(pooling_size, dtype=np.float32)
    cover = np.clip(cells + 1 - edges[:, :, 0], 0, 1) * np.clip(edges[:, :, 1] - cells, 0, 1)
    return cover[:, :, 1, :, None] * cover[:, :, 0, None, :]
