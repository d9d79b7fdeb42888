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
    """Non-maximum suppression: the boxes that no better-ranked kept box of their group overlaps too much.

    `boxes [N, 4]` are `x1 y1 x2 y2`. They are ranked by `scores [N]` or, with None, by row. `groups [N]` are any
    numbers, such as classes. `offset` is 1 for boxes that include their last pixel. With `inclusive`, an IoU equal to
    the threshold suppresses too. Only scores above `score_threshold` take part, and each `max_` option keeps the best.

    Gives int64 rows `[M]`, best first.

    Raises ValueError for a wrong shape, a threshold that is NaN, a negative limit, or more than 2**21 boxes.

    >>> boxes, scores = [[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]], [0.8, 0.9, 0.7]
    >>> anyops.nms(boxes, scores, 0.5).tolist()
    [1, 2]
    >>> anyops.nms(boxes, scores, 0.5, groups=[0, 1, 1]).tolist()
    [1, 0, 2]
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
    """For each box, the first box that `nms` keeps and that suppresses it.

    It takes what `nms` does: `boxes [N, 4]`, and `scores [N]` or None.

    Gives int64 rows `[N]`. A kept box has its own row, and a box with no owner has -1.

    Raises ValueError as `nms` does.

    >>> boxes, scores = [[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]], [0.8, 0.9, 0.1]
    >>> anyops.nms_owner(boxes, scores, 0.5, score_threshold=0.2).tolist()
    [1, 1, -1]
    """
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
    """`nms` of rotated boxes.

    `boxes [N, 5]` are `cx cy w h angle`. The angle turns +x toward +y, in radians. The rest is as for `nms`.

    Gives int64 rows `[M]`, best first.

    Raises ValueError as `nms` does.

    >>> boxes = [[0, 0, 8, 2, 0], [0, 0, 8, 2, 0.1], [0, 0, 8, 2, np.pi / 2]]
    >>> anyops.nms_rotated(boxes, [0.9, 0.8, 0.7], 0.5).tolist()
    [0, 2]
    """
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
    """Lowers the scores of overlapping boxes, as mmcv does.

    Of `boxes [N, 4]` with `scores [N]`, the best is picked in turn. "linear" multiplies each other score by 1 - IoU if
    the IoU reaches `iou_threshold`, and "gaussian" by exp(-IoU² / sigma). A box that falls below `min_score` goes. With
    `groups [N]`, each group is softened by itself.

    Gives the int64 rows `[M]` that are left, best first, and their new scores `[M]` in the type of `scores`.

    Raises ValueError for a wrong shape, an unknown method, a Gaussian whose `sigma` is not positive, or more than 2**17
    boxes.

    >>> rows, scores = anyops.soft_nms([[0, 0, 4, 4], [0, 0, 4, 2], [8, 8, 9, 9]], [1.0, 0.75, 0.5])
    >>> rows.tolist(), scores.tolist()
    ([0, 2, 1], [1.0, 0.5, 0.375])
    """
    options = dict(method=method, iou_threshold=iou_threshold, sigma=sigma, min_score=min_score, offset=offset)
    found = apply("soft_nms", {"boxes": boxes, "scores": scores, "groups": groups}, options, cpu)
    return found["keep"], found["scores"]


def box_iou(a: Array, b: Array, *, offset: float = 0, cpu: bool = False) -> Array:
    """The intersection over union of every pair of boxes.

    `a [N, 4]` and `b [M, 4]` are `x1 y1 x2 y2`, and both get gradients. `offset` is 1 for boxes that include their last
    pixel.

    Gives `[N, M]` in the type of `a`. Where the IoU is undefined, as for two empty boxes, it is 0.

    Raises ValueError for a wrong shape.

    >>> anyops.box_iou([[0, 0, 4, 4]], [[0, 0, 4, 2], [1, 1, 3, 3], [5, 5, 6, 6]]).tolist()
    [[0.5, 0.25, 0.0]]
    """
    return apply("box_iou", {"a": a, "b": b}, {"offset": offset}, cpu)["iou"]


def box_iou_rotated(a: Array, b: Array, *, common_area: bool = False, cpu: bool = False) -> Array:
    """The intersection over union of every pair of rotated boxes or, with `common_area`, their intersection's area.

    `a [N, 5]` and `b [M, 5]` are `cx cy w h angle`. The angle turns +x toward +y, in radians.

    Gives `[N, M]` in the type of `a`, without gradients.

    Raises ValueError for a wrong shape.

    >>> a, b = [[0, 0, 5, 2, 0]], [[0, 0, 5, 2, np.pi / 2]]
    >>> anyops.box_iou_rotated(a, b).round(3).tolist()
    [[0.25]]
    >>> anyops.box_iou_rotated(a, b, common_area=True).round(3).tolist()
    [[4.0]]
    """
    return apply("box_iou_rotated", {"a": a, "b": b}, {"common_area": common_area}, cpu)["iou"]
