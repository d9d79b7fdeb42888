"""The ops on boxes `x1 y1 x2 y2`, and on rotated boxes `cx cy w h angle`, whose angle turns +x toward +y."""

from __future__ import annotations

from typing import Any, Literal

from ._dispatch import Array, apply

__all__ = ["box_iou", "box_iou_rotated", "nms", "nms_owner", "nms_rotated", "soft_nms"]


def _suppress(op: str, output: str, boxes: Any, scores: Any, groups: Any, cpu: bool, **options: Any) -> Any:
    return apply(op, {"boxes": boxes, "scores": scores, "groups": groups}, options, cpu, (output,))[output]


def nms(
    boxes: Array,
    scores: Array | None,
    iou_threshold: float,
    *,
    groups: Array | None = None,
    offset: float = 0,
    inclusive: bool = False,
    score_threshold: float | None = None,
    max_candidates_per_group: int | None = None,
    max_output_per_group: int | None = None,
    max_output: int | None = None,
    cpu: bool = False,
) -> Array:
    """The int64 rows of the boxes that no better-ranked kept box of their group overlaps too much, best first.

    Without `scores`, the row is the rank. `offset` is 1 for boxes that include their last pixel. With `inclusive`, an
    IoU equal to the threshold suppresses too.
    """
    return _suppress(
        "nms",
        "keep",
        boxes,
        scores,
        groups,
        cpu,
        iou_threshold=iou_threshold,
        offset=offset,
        inclusive=inclusive,
        score_threshold=score_threshold,
        max_candidates_per_group=max_candidates_per_group,
        max_output_per_group=max_output_per_group,
        max_output=max_output,
    )


def nms_owner(
    boxes: Array,
    scores: Array | None,
    iou_threshold: float,
    *,
    groups: Array | None = None,
    offset: float = 0,
    inclusive: bool = False,
    score_threshold: float | None = None,
    max_candidates_per_group: int | None = None,
    max_output_per_group: int | None = None,
    max_output: int | None = None,
    cpu: bool = False,
) -> Array:
    """For each box, the first box that `nms` keeps and that suppresses it: itself if it is kept, and else -1."""
    return _suppress(
        "nms",
        "owner",
        boxes,
        scores,
        groups,
        cpu,
        iou_threshold=iou_threshold,
        offset=offset,
        inclusive=inclusive,
        score_threshold=score_threshold,
        max_candidates_per_group=max_candidates_per_group,
        max_output_per_group=max_output_per_group,
        max_output=max_output,
    )


def nms_rotated(
    boxes: Array,
    scores: Array | None,
    iou_threshold: float,
    *,
    groups: Array | None = None,
    inclusive: bool = False,
    score_threshold: float | None = None,
    max_candidates_per_group: int | None = None,
    max_output_per_group: int | None = None,
    max_output: int | None = None,
    cpu: bool = False,
) -> Array:
    """`nms` of `[N, 5]` rotated boxes."""
    return _suppress(
        "nms_rotated",
        "keep",
        boxes,
        scores,
        groups,
        cpu,
        iou_threshold=iou_threshold,
        inclusive=inclusive,
        score_threshold=score_threshold,
        max_candidates_per_group=max_candidates_per_group,
        max_output_per_group=max_output_per_group,
        max_output=max_output,
    )


def soft_nms(
    boxes: Array,
    scores: Array,
    *,
    method: Literal["linear", "gaussian"] = "linear",
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 0.001,
    offset: float = 0,
    cpu: bool = False,
    groups: Array | None = None,
) -> tuple[Array, Array]:
    """Lowers the scores of overlapping boxes, as mmcv does. Gives the rows that are left, and their new scores.

    With `groups`, each group is softened by itself, and all are listed together by their falling scores.
    """
    options = dict(method=method, iou_threshold=iou_threshold, sigma=sigma, min_score=min_score, offset=offset)
    found = apply("soft_nms", {"boxes": boxes, "scores": scores, "groups": groups}, options, cpu)
    return found["keep"], found["scores"]


def box_iou(a: Array, b: Array, *, offset: float = 0, cpu: bool = False) -> Array:
    """The `[N, M]` IoU of every pair. Where it is undefined, as for two empty boxes, it is 0."""
    return apply("box_iou", {"a": a, "b": b}, {"offset": offset}, cpu)["iou"]


def box_iou_rotated(a: Array, b: Array, *, common_area: bool = False, cpu: bool = False) -> Array:
    """The `[N, M]` IoU of every pair of rotated boxes, or the area that they have in common."""
    return apply("box_iou_rotated", {"a": a, "b": b}, {"common_area": common_area}, cpu)["iou"]
