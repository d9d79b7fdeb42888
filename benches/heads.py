"""A one-stage detector's last steps in torchvision, as Ultralytics takes them."""

import torch
from torchvision.ops import batched_nms, box_convert


def detect_in_torchvision(
    head: torch.Tensor, score_threshold: float = 0.25, iou_threshold: float = 0.45, max_output: int = 300
) -> dict[str, torch.Tensor]:
    best_scores, best_classes = head[:, 4:].max(1)
    all_boxes = box_convert(head[:, :4].mT, "cxcywh", "xyxy")
    found = []
    for boxes, scores, classes in zip(all_boxes, best_scores, best_classes):
        rows = (scores > score_threshold).nonzero()[:, 0]
        rows = rows[batched_nms(boxes[rows], scores[rows], classes[rows], iou_threshold)[:max_output]]
        found.append((boxes[rows], scores[rows], classes[rows]))
    return dict(zip(("boxes", "scores", "classes"), map(torch.cat, zip(*found))))
