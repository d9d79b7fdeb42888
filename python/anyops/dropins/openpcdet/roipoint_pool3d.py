"""`roipoint_pool3d_cuda`: a fixed number of points from each box."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

import anyops

from .._clouds import counts_of, stacked


def forward(points: Tensor, boxes: Tensor, features: Tensor, out: Tensor, empty: Tensor) -> None:
    """Fills `out [B,K,S,3+C]` with each box's first S points, cycling through fewer. A box with none gets zeros."""
    (rows, counts), (box_rows, box_counts) = stacked(points), stacked(boxes)
    box, point, _ = anyops.box_members(rows, box_rows, counts=counts, box_counts=box_counts).long().unbind(1)
    sizes = counts_of(box, len(box_rows))[:, None]
    places = sizes.cumsum(0) - sizes + torch.arange(out.shape[2], device=box.device) % sizes.clamp(min=1)
    # One more member, for the empty boxes, is one more point, of zeros.
    chosen = pad(point, (0, 1), value=len(rows))[places.masked_fill_(sizes == 0, len(point))]
    table = pad(torch.cat([rows, features.detach().flatten(0, 1)], 1).to(out.dtype), (0, 0, 0, 1))
    torch.index_select(table, 0, chosen.flatten(), out=out.view(-1, out.shape[3]))
    empty.masked_fill_((sizes == 0).view(empty.shape), 1)
