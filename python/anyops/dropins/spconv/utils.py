"""`spconv.utils` of 1.x and 2.x: voxel generators, NMS and rotated IoU on NumPy arrays.

Rotated boxes come as the corners `[N,4,2]` of rectangles, in order around each.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

import anyops

from ._voxels import Point2VoxelCPU3d, VoxelGenerator, VoxelGeneratorV2, points_to_voxel

__all__ = [
    "Point2VoxelCPU3d",
    "VoxelGenerator",
    "VoxelGeneratorV2",
    "non_max_suppression",
    "non_max_suppression_cpu",
    "points_to_voxel",
    "rbbox_intersection",
    "rbbox_iou",
    "rotate_non_max_suppression_cpu",
]


def non_max_suppression(boxes: NDArray, keep_out: NDArray, nms_overlap_thresh: float, device_id: int = 0) -> int:
    """Writes the kept rows of sorted `boxes [N,5]` to the start of `keep_out`, and returns how many they are."""
    keep = anyops.nms(boxes[:, :4], None, float(nms_overlap_thresh), offset=1)
    keep_out[: len(keep)] = keep
    return len(keep)


def non_max_suppression_cpu(boxes: NDArray, order: NDArray, thresh: float, eps: float = 0.0) -> list[int]:
    """The kept rows, ranked as in `order`. Each side of a box counts as `eps` longer."""
    ranked = np.asarray(boxes[order, :4], np.result_type(boxes, np.float32))
    if eps != 1:
        ranked[:, 2:] += eps
    keep = anyops.nms(ranked, None, max(float(thresh), 0), offset=int(eps == 1), inclusive=bool(thresh > 0), cpu=True)
    return np.asarray(order)[keep].tolist()


def _from_corners(corners: NDArray) -> NDArray:
    dtype, corners = np.result_type(corners, np.float32), np.asarray(corners, np.float64)
    along, across = corners[:, 3] - corners[:, 0], corners[:, 1] - corners[:, 0]
    sides = np.hypot(*along.T), np.hypot(*across.T)
    return np.column_stack([corners.mean(1), *sides, np.arctan2(along[:, 1], along[:, 0])]).astype(dtype)


def _rotated_nms_on_cpu(boxes: NDArray, scores: NDArray | None, thresh: float) -> NDArray[np.int64]:
    # The original suppresses at the threshold, but never between boxes that do not meet.
    return anyops.nms_rotated(boxes, scores, max(float(thresh), 0), inclusive=bool(thresh > 0), cpu=True)


def rotate_non_max_suppression_cpu(boxes: NDArray, order: NDArray, standup_iou: NDArray, thresh: float) -> list[int]:
    """The kept rows, ranked as in `order`. `standup_iou` only spares the original some work, and is not read."""
    return np.asarray(order)[_rotated_nms_on_cpu(_from_corners(boxes[order]), None, thresh)].tolist()


def _overlaps(a: NDArray, b: NDArray, wanted: NDArray, common_area: bool) -> NDArray:
    table = anyops.box_iou_rotated(_from_corners(a), _from_corners(b), common_area=common_area, cpu=True)
    return np.where(wanted, table, 0).astype(a.dtype)


def rbbox_iou(box_corners: NDArray, qbox_corners: NDArray, standup_iou: NDArray, standup_thresh: float) -> NDArray:
    """The IoU `[N,M]` of the pairs whose `standup_iou` is above `standup_thresh`, and 0 for the others."""
    return _overlaps(box_corners, qbox_corners, standup_iou > standup_thresh, False)


def rbbox_intersection(
    box_corners: NDArray, qbox_corners: NDArray, standup_iou: NDArray, standup_thresh: float
) -> NDArray:
    """As `rbbox_iou`, but the common areas."""
    return _overlaps(box_corners, qbox_corners, standup_iou > standup_thresh, True)
