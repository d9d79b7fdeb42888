"""`ingroup_inds_cuda`."""

from __future__ import annotations

import torch
from torch import Tensor


def forward(groups: Tensor, out: Tensor) -> None:
    """Numbers each group's members from 0, by row."""
    ranked, rows = groups.sort(stable=True)
    out[rows] = torch.arange(len(rows), device=rows.device) - torch.searchsorted(ranked, ranked)
