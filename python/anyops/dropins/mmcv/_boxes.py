"""mmcv's NMS and IoU."""

from __future__ import annotations

import torch
from torch import Tensor

import anyops.torch as ops

from ..torchvision import _is_in_worker, _widened

__all__ = [
    "bbox_overlaps",
    "box_iou_rotated",
    "iou3d_boxes_overlap_bev_forward",
    "iou3d_nms3d_forward",
    "iou3d_nms3d_normal_forward",
    "nms",
    "nms_match",
    "nms_rotated",
    "softnms",
]

# Rows that are paired with rows are the diagonals of blocks of this size.
_BLOCK = 256


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """The kept rows, best first."""
    return ops.nms(boxes, scores, iou_threshold, offset=offset, cpu=_is_in_worker(boxes))


def _naive(boxes: Tensor, scores: Tensor, iou_threshold: float, min_score: float, offset: int) -> tuple[Tensor, Tensor]:
    """Soft-NMS whose weight is 0 from the threshold up."""
    keep = ops.nms(boxes, scores, iou_threshold, offset=offset, inclusive=True, cpu=True)
    if min_score > 0:
        keep = torch.cat([keep[:1], keep[1:][~(scores[keep[1:]] < min_score)]])
        return keep, scores[keep]
    if (scores < 0).any():
        raise NotImplementedError("anyops has no naive soft_nms of negative scores, unless min_score is positive")
    # The suppressed boxes stay, with no score.
    rest = torch.ones_like(scores).index_fill_(0, keep, 0).nonzero()[:, 0]
    return torch.cat([keep, rest]), torch.cat([scores[keep], scores.new_zeros(len(rest))])


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """The remaining rows. The first rows of `dets` get their boxes and new scores. It runs on the CPU, as mmcv's."""
    if method == 0:
        keep, scores = _naive(boxes, scores, iou_threshold, min_score, offset)
    else:
        keep, scores = ops.soft_nms(
            boxes,
            scores,
            method="linear" if method == 1 else "gaussian",
            iou_threshold=iou_threshold,
            sigma=sigma,
            min_score=min_score,
            offset=offset,
            cpu=True,
        )
    dets[: len(keep), :4], dets[: len(keep), 4] = boxes[keep], scores
    return keep


def nms_match(dets: Tensor, iou_threshold: float) -> list[list[int]]:
    """Each kept row of `dets [N,5]` with those that it suppresses, all best first. It runs on the CPU, as mmcv's."""
    owners = ops.nms_owner(dets[:, :4], dets[:, 4], iou_threshold, inclusive=True, cpu=True).tolist()
    groups: dict[int, list[int]] = {}
    for row in dets[:, 4].sort(descending=True, stable=True).indices.tolist():
        groups.setdefault(owners[row], []).append(row)
    return list(groups.values())


def nms_rotated(
    dets: Tensor,
    scores: Tensor,
    order: Tensor,
    dets_sorted: Tensor,
    labels: Tensor,
    iou_threshold: float,
    multi_label: bool,
) -> Tensor:
    """The kept rows, best first. As in mmcv, labels play no part, and an IoU at the threshold suppresses on the CPU."""
    on_cpu = dets.device.type == "cpu"
    return ops.nms_rotated(dets[:, :5], scores, iou_threshold, inclusive=on_cpu, cpu=_is_in_worker(dets))


def bbox_overlaps(a: Tensor, b: Tensor, ious: Tensor, mode: int, aligned: bool, offset: int) -> None:
    """The IoU or, in mode 1, the part of `a` that `b` covers. `aligned` pairs row with row."""
    # mmcv's GPU kernel divides by at least the offset.
    is_clamped = offset != 0 and a.device.type != "cpu"
    if mode == 0 and not aligned and not is_clamped:
        ious.copy_(ops.box_iou(a, b, offset=offset, cpu=_is_in_worker(a)))
        return
    a, b = _widened(a if aligned else a[:, None]), _widened(b)
    common = (torch.min(a[..., 2:], b[..., 2:]) - torch.max(a[..., :2], b[..., :2]) + offset).clamp(min=0).prod(-1)
    area_a, area_b = ((box[..., 2:] - box[..., :2] + offset).prod(-1) for box in (a, b))
    whole = area_a + area_b - common if mode == 0 else area_a
    found = common / (whole.clamp(min=offset) if is_clamped else whole)
    ious.copy_(found.masked_fill(found.isnan(), 0))


def box_iou_rotated(a: Tensor, b: Tensor, ious: Tensor, mode_flag: int, aligned: bool) -> None:
    """As `bbox_overlaps`, into a flat `ious`."""

    def overlaps(a: Tensor, b: Tensor) -> Tensor:
        found = ops.box_iou_rotated(a[:, :5], b[:, :5], common_area=mode_flag == 1, cpu=_is_in_worker(a))
        if mode_flag == 0:
            return found
        return (found / _widened(a[:, 2:4].detach()).prod(1, keepdim=True)).masked_fill(found == 0, 0)

    if ious.numel() == 0:
        return
    if not aligned:
        ious.copy_(overlaps(a, b).view(ious.shape))
    elif len(a) != len(b):
        raise ValueError(f"aligned boxes must be equally many, but are {len(a)} and {len(b)}")
    else:
        ious.copy_(torch.cat([overlaps(*blocks).diagonal() for blocks in zip(a.split(_BLOCK), b.split(_BLOCK))]))


def _from_above(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[:, :2], boxes[:, 3:5], boxes[:, 6:7]], 1)


def _fill_rows(found: Tensor, keep: Tensor, count: Tensor) -> None:
    keep[: len(found)] = found
    count.fill_(len(found))


def iou3d_boxes_overlap_bev_forward(a: Tensor, b: Tensor, areas: Tensor) -> None:
    """The area that boxes `x y z dx dy dz heading` have in common, seen from above."""
    areas.copy_(ops.box_iou_rotated(_from_above(a), _from_above(b), common_area=True, cpu=_is_in_worker(a)))


def iou3d_nms3d_forward(boxes: Tensor, keep: Tensor, count: Tensor, nms_overlap_thresh: float) -> None:
    """NMS of such boxes, which are in rank order."""
    _fill_rows(ops.nms_rotated(_from_above(boxes), None, nms_overlap_thresh, cpu=_is_in_worker(boxes)), keep, count)


def iou3d_nms3d_normal_forward(boxes: Tensor, keep: Tensor, count: Tensor, nms_overlap_thresh: float) -> None:
    """The same, without their headings."""
    corners = torch.cat([boxes[:, :2] - boxes[:, 3:5] / 2, boxes[:, :2] + boxes[:, 3:5] / 2], 1)
    _fill_rows(ops.nms(corners, None, nms_overlap_thresh, cpu=_is_in_worker(boxes)), keep, count)
