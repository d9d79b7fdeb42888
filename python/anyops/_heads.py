"""Whole jobs of a detector: from a network's raw output to its results, in one call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._dispatch import Array, apply, levels
from ._rows import flat_rows

__all__ = ["detect", "instance_masks", "letterbox", "propose"]


class Detections(NamedTuple):
    """The detections of the first image, best first, then those of the next."""

    boxes: Any
    scores: Any
    classes: Any
    counts: Any
    rois: Any
    coefficients: Any


class Proposals(NamedTuple):
    """The proposals of the first image, best first, then those of the next."""

    rois: Any
    scores: Any
    counts: Any


def _sides(name: str, size: Any) -> list[Any]:
    sides = flat_rows(name, size, 2)
    if len(sides) != 2 or not all(isinstance(side, (int, float)) and 0 < side < math.inf for side in sides):
        raise ValueError(f"{name} must be a positive height and width, but is {size!r}")
    return sides


def letterbox(picture: Sequence[int], input: Sequence[int]) -> tuple[float, float, float, float, float]:
    """How Ultralytics fits a picture into the middle of a network's input, for `detect`.

    `picture` and `input` are each a height and a width.

    Gives Python's own numbers: the scale, the left and top margins, and the picture's width and height.

    Raises ValueError unless each has two positive sides, and TypeError for what is no list.

    >>> anyops.letterbox((720, 1280), (640, 640))
    (0.5, 0, 140, 1280, 720)
    """
    picture, input = _sides("picture", picture), _sides("input", input)
    scale = min(input[0] / picture[0], input[1] / picture[1])
    top, left = ((room - round(side * scale)) // 2 for side, room in zip(picture, input))
    return scale, left, top, picture[1], picture[0]


def detect(
    head: Array,
    *,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.45,
    max_output: int = 300,
    by_class: bool = True,
    classes: int | None = None,
    masks: int = 0,
    transposed: bool = False,
    letterboxes: Sequence[Sequence[float]] | Sequence[float] | None = None,
    cpu: bool = False,
) -> Detections:
    """Takes the raw output of a one-stage detector, such as YOLOv8 or YOLO11, to each image's detections.

    `head` is float `[B, 4 + classes + masks, N]`, or `[B, N, 4 + classes + masks]` if `transposed`. An anchor has
    `cx cy w h`, a score for each class, and any mask coefficients. It takes its best class, and is dropped unless that
    score is above the threshold. NMS then keeps at most `max_output` in each image. `letterboxes`, one for all images
    or one for each, map the boxes back to the pictures.

    Gives a named tuple, image after image and best first: float32 `boxes [K, 4]` and `scores [K]`, int64 `classes [K]`,
    int32 `counts [B]`, and for `instance_masks`, float32 `rois [K, 5]` in the network's input and
    `coefficients [K, masks]`.

    Raises ValueError for a wrong shape, for another number of classes than `classes`, or of letterboxes than images,
    and TypeError unless `head` holds floats.

    >>> head = np.float32([[[320, 322], [320, 320], [100, 100], [50, 50], [0.1, 0.0], [0.8, 0.9]]])
    >>> found = anyops.detect(head, letterboxes=anyops.letterbox((720, 1280), (640, 640)))
    >>> found.boxes.tolist(), found.classes.tolist()
    ([[544.0, 310.0, 744.0, 410.0]], [1])
    """
    options: dict[str, Any] = dict(score_threshold=score_threshold, iou_threshold=iou_threshold, max_output=max_output)
    options.update(by_class=by_class, classes=classes, masks=masks, transposed=transposed)
    options["letterboxes"] = None if letterboxes is None else flat_rows("letterboxes", letterboxes, 5)
    return Detections(**apply("detect", {"head": head}, options, cpu))


def instance_masks(
    prototypes: Array, coefficients: Array, rois: Array, spatial_scale: float, *, cpu: bool = False
) -> Array:
    """Each detection's mask, from float `prototypes [B, M, H, W]`, `coefficients [K, M]` and `rois [K, 5]`.

    Inside the ROI times `spatial_scale`, a pixel is the sigmoid of the weighted sum of its image's prototypes. Outside,
    it is 0.

    Gives `[K, H, W]` in the type of `prototypes`, without gradients.

    Raises ValueError if the shapes do not fit each other or a ROI names no image, and TypeError for prototypes that are
    not floats.

    >>> anyops.instance_masks(np.float32([[[[9, -9, 9]]]]), [[1]], [[0, 0, 0, 8, 4]], 0.25).round().tolist()
    [[[1.0, 0.0, 0.0]]]
    """
    inputs = {"prototypes": prototypes, "coefficients": coefficients, "rois": rois}
    return apply("instance_masks", inputs, {"spatial_scale": spatial_scale}, cpu)["masks"]


def propose(
    scores: Sequence[Array],
    deltas: Sequence[Array],
    anchors: Sequence[Array],
    image_sizes: Sequence[Sequence[int]] | Sequence[int],
    *,
    max_candidates_per_level: int = 1000,
    max_output: int = 1000,
    iou_threshold: float = 0.7,
    min_size: float = 0.001,
    score_threshold: float | None = None,
    weights: Sequence[float] | None = None,
    cpu: bool = False,
) -> Proposals:
    """Takes the raw output of a region proposal network to each image's ROIs, as torchvision's does.

    The lists have an entry for each level: `[B, A, H, W]`, `[B, 4·A, H, W]` and `[H·W·A, 4]`, or else `[B, N]`,
    `[B, N, 4]` and `[N, 4]`. The best anchors of each level are moved by their deltas over `weights`, and clipped to
    `image_sizes`: one (height, width) for all images, or one for each. Small boxes go, and NMS by level keeps the best.

    Gives a named tuple, image after image and best first: float32 `rois [K, 5]` and `scores [K]`, and int32
    `counts [B]`.

    Raises ValueError if the shapes do not fit each other, and TypeError for scores or deltas that are not floats.

    >>> scores, deltas = np.float32([[2, 3]]), np.float32([[[0.5, 0, 0, 0], [0, 0, 0, 0]]])
    >>> anchors = [[0, 0, 16, 16], [8, 0, 24, 16]]  # The first moves onto the second.
    >>> anyops.propose([scores], [deltas], [anchors], (16, 32)).rois.round().tolist()
    [[0.0, 8.0, 0.0, 24.0, 16.0]]
    """
    inputs = {"scores": levels("scores", scores), "deltas": levels("deltas", deltas)}
    inputs["anchors"] = levels("anchors", anchors)
    options: dict[str, Any] = dict(max_candidates_per_level=max_candidates_per_level, max_output=max_output)
    options.update(iou_threshold=iou_threshold, min_size=min_size, score_threshold=score_threshold, weights=weights)
    options["image_sizes"] = flat_rows("image_sizes", image_sizes, 2)
    return Proposals(**apply("propose", inputs, options, cpu))
