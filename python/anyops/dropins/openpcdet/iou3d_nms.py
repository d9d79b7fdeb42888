"""`iou3d_nms_cuda`: overlaps and NMS of boxes as seen from above."""

from __future__ import annotations

import torch
from torch import Tensor

import anyops

# Aligned pairs are the diagonals of tables with this side, so that the work grows as the pairs do.
_TABLE_SIDE = 256


def _from_above(boxes: Tensor) -> Tensor:
    # A list of columns would be copied to the device, which waits for it.
    return torch.cat([boxes[:, :2], boxes[:, 3:5], boxes[:, 6:7]], 1).detach()


def _kept(rows: Tensor, keep: Tensor) -> int:
    keep[: len(rows)].copy_(rows)
    return len(rows)


def nms_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """Writes the kept rows of sorted boxes to the start of `keep`, and returns how many they are."""
    return _kept(anyops.nms_rotated(_from_above(boxes), None, float(threshold)), keep)


def nms_normal_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """As `nms_gpu`, but ignores the angles."""
    centres, halves = boxes.detach()[:, :2], boxes.detach()[:, 3:5] / 2
    return _kept(anyops.nms(torch.cat([centres - halves, centres + halves], 1), None, float(threshold)), keep)


def _table(a: Tensor, b: Tensor, out: Tensor, **options: bool) -> None:
    out.copy_(anyops.box_iou_rotated(_from_above(a), _from_above(b), **options))


def _diagonal(a: Tensor, b: Tensor, out: Tensor, **options: bool) -> None:
    if len(a) != len(b):
        raise ValueError(f"aligned boxes must be equally many, but are {len(a)} and {len(b)}")
    for ours, theirs, part in zip(*(one.split(_TABLE_SIDE) for one in (_from_above(a), _from_above(b), out.view(-1)))):
        part.copy_(anyops.box_iou_rotated(ours, theirs, **options).diagonal())


def boxes_iou_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    _table(a, b, out)


def boxes_iou_bev_cpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    _table(a, b, out, cpu=True)


def boxes_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    _table(a, b, out, common_area=True)


def boxes_aligned_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    _diagonal(a, b, out, common_area=True)


def boxes_aligned_iou_bev_cpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    _diagonal(a, b, out, cpu=True)


paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu
