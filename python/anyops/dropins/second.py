"""The NMS and IoU functions of SECOND, the detector inside CLOCs. They take NumPy arrays and need no PyTorch.

Upright `dets` are `[N,5]`: a box with both ends included, then its score. Rotated boxes are `x y w l angle`, the angle
turning +y toward +x, and rotated `dets` have the score after that. NMS returns the kept rows by falling score.
`device_id` is ignored.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

import anyops

from .cython_boxes import nms as nms_cc
from .spconv.utils import _rotated_nms_on_cpu

__all__ = ["nms_cc", "nms_gpu", "rotate_iou_gpu", "rotate_iou_gpu_eval", "rotate_nms_cc", "rotate_nms_gpu"]


def _turned(boxes: NDArray) -> NDArray:
    return np.asarray(boxes)[:, :5] * np.array([1, 1, 1, 1, -1], np.float32)


def nms_gpu(dets: NDArray, nms_overlap_thresh: float, device_id: int = 0) -> list[int]:
    """Suppresses above the threshold."""
    return anyops.nms(dets[:, :4], dets[:, 4], float(nms_overlap_thresh), offset=1).tolist()


def rotate_nms_gpu(dets: NDArray, nms_overlap_thresh: float, device_id: int = 0) -> list[int]:
    """Suppresses above the threshold."""
    return anyops.nms_rotated(_turned(dets), dets[:, 5], float(nms_overlap_thresh)).tolist()


def rotate_nms_cc(dets: NDArray, thresh: float) -> list[int]:
    """Suppresses at the threshold too, and runs on the CPU."""
    return _rotated_nms_on_cpu(_turned(dets), dets[:, 5], thresh).tolist()


def rotate_iou_gpu(boxes: NDArray, query_boxes: NDArray, device_id: int = 0) -> NDArray[np.float32]:
    """The IoU `[N,M]` of every box with every query box."""
    return rotate_iou_gpu_eval(boxes, query_boxes)


def rotate_iou_gpu_eval(
    boxes: NDArray, query_boxes: NDArray, criterion: int = -1, device_id: int = 0
) -> NDArray[np.float32]:
    """The common areas `[N,M]`: over the union (`criterion` −1), the query box (0) or the box (1), or else bare."""
    if len(boxes) == 0 or len(query_boxes) == 0:
        return np.zeros((len(boxes), len(query_boxes)), np.float32)
    a, b = _turned(boxes), _turned(query_boxes)
    table = anyops.box_iou_rotated(a, b, common_area=bool(criterion != -1)).astype(np.float32, copy=False)
    if criterion not in (0, 1):
        return table
    area = b[:, 2] * b[:, 3] if criterion == 0 else (a[:, 2] * a[:, 3])[:, None]
    return np.divide(table, area, out=table, where=table > 0)
