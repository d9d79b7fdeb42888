"""The CUDA extensions of neural-motifs. Its Cython helpers are in `cython_boxes`.

A ROI's batch index that is out of range is an error, where the original gives zeros.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

import anyops.torch as ops

from ._crop import Crop
from ._highway_lstm import AlternatingHighwayLSTM, block_orthogonal
from ._tracing import refuse_tracing

__all__ = ["AlternatingHighwayLSTM", "RoIAlignFunction", "apply_nms", "block_orthogonal", "nms_apply"]


class RoIAlignFunction(Crop):
    """TensorFlow's `crop_and_resize`, on `[K,5]` ROIs in image pixels."""

    _dialect = "neural_motifs"


def nms_apply(keep: Tensor, boxes_sorted: Tensor, thresh: float) -> int:
    """Writes the kept rows to the start of `keep`, and returns how many they are."""
    refuse_tracing("the count that nms_apply returns")
    rows = ops.nms(boxes_sorted, None, float(thresh), offset=1)
    keep[: len(rows)] = rows
    return len(rows)


def apply_nms(
    scores: Tensor,
    boxes: Tensor,
    pre_nms_topn: int = 12000,
    post_nms_topn: int = 2000,
    boxes_per_im: Sequence[int] | None = None,
    nms_thresh: float = 0.7,
) -> Tensor | tuple[Tensor, list[int]]:
    """The kept rows, image after image, each by falling score. With `boxes_per_im`, also how many each image kept."""
    images = None
    if boxes_per_im is not None:
        refuse_tracing("the counts that apply_nms returns")
        counts = torch.tensor([int(count) for count in boxes_per_im], dtype=torch.int64)
        images = torch.repeat_interleave(counts).to(boxes.device)
        boxes, scores = boxes[: len(images)], scores[: len(images)]
    keep = ops.nms(
        boxes,
        scores,
        float(nms_thresh),
        groups=images,
        offset=1,
        max_candidates_per_group=int(pre_nms_topn),
        max_output_per_group=int(post_nms_topn),
    )
    if images is None:
        return keep
    kept_images, order = images[keep].sort(stable=True)
    return keep[order], kept_images.bincount(minlength=len(counts)).tolist()
