"""`roiaware_pool3d_cuda`: the points in boxes, and their features pooled over a grid in each box.

Each cell of `lists [K,x,y,z,L]` has a count, then its first L−1 points. Only those are pooled.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

import anyops

from .._clouds import local, stacked
from ..torch_scatter import scatter_max


def points_in_boxes_gpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    """For points `[B,N,3]`, the lowest of their cloud's boxes `[B,K,7]` that holds each, or −1."""
    (rows, counts), (box_rows, box_counts) = stacked(points), stacked(boxes)
    found = anyops.points_in_boxes(rows, box_rows, counts=counts, box_counts=box_counts)
    out.copy_(local(found.view(points.shape[:2]), boxes.shape[1]).clamp_(min=-1))


def points_in_boxes_cpu(boxes: Tensor, points: Tensor, mask: Tensor) -> None:
    """Marks in `mask [K,N]` the points of each box."""
    members = anyops.box_members(points.detach(), boxes.detach(), margin=0.01, cpu=True).long()
    mask.zero_()[members[:, 0], members[:, 1]] = 1


def _is_mean(method: int) -> bool:
    if method not in (0, 1):
        raise ValueError(f"method must be 0, for the maximum, or 1, for the mean, but is {method}")
    return method == 1


def forward(
    boxes: Tensor, points: Tensor, features: Tensor, argmax: Tensor, lists: Tensor, out: Tensor, method: int
) -> None:
    is_mean, grid, room = _is_mean(method), lists.shape[1:4], lists.shape[4] - 1
    argmax, lists, out = (one.view(math.prod(one.shape[:4]), one.shape[4]) for one in (argmax, lists, out))
    box, point, cell = anyops.box_members(points.detach(), boxes.detach(), grid=tuple(grid)).long().unbind(1)
    cell, order = (box * math.prod(grid) + cell).sort(stable=True)
    point, first = point[order], torch.searchsorted(cell, cell)
    count = (torch.searchsorted(cell, cell, right=True) - first).clamp_(max=room)
    rank = torch.arange(len(cell), device=cell.device) - first
    is_listed = rank < room

    # Selecting the listed points would wait for the device. The others land where the count then goes.
    lists[cell, (rank + 1) * is_listed] = point.to(lists.dtype)
    lists[:, 0][cell] = count.to(lists.dtype)
    values = features.detach()[point]
    if is_mean:
        out.index_add_(0, cell, (values / count[:, None]).masked_fill_(~is_listed[:, None], 0))
        return
    values.masked_fill_(~is_listed[:, None], -math.inf)
    best, winner = (one[first] for one in scatter_max(values, first, 0, dim_size=len(cell)))
    out[cell] = best
    argmax.fill_(-1)[cell] = pad(point, (0, 1), value=-1)[winner].to(argmax.dtype)


def backward(lists: Tensor, argmax: Tensor, grad: Tensor, grad_features: Tensor, method: int) -> None:
    argmax, lists, grad = (one.flatten(0, 3) for one in (argmax, lists, grad))
    counts = lists[:, 0].long()
    cell = torch.repeat_interleave(counts)
    point = lists[cell, torch.arange(1, len(cell) + 1, device=cell.device) - torch.searchsorted(cell, cell)].long()
    if _is_mean(method):
        shares = grad[cell] / counts[cell, None]
    else:
        shares = grad[cell].masked_fill_(argmax[cell] != point[:, None], 0)
    grad_features.index_add_(0, point, shares)
