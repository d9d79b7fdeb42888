"""What the point-cloud drop-ins share: counts of rows, and results as rows of one cloud."""

from __future__ import annotations

import torch
from torch import Tensor


def stacked(clouds: Tensor) -> tuple[Tensor, list[int]]:
    """The rows of `[B,N,F]`, and their counts."""
    if clouds.dim() != 3:
        raise ValueError(f"a batch of points or boxes must have 3 axes, but has the shape {list(clouds.shape)}")
    return clouds.detach().flatten(0, 1), [clouds.shape[1]] * len(clouds)


def local(rows: Tensor, size: int) -> Tensor:
    """Rows `[B,...]` of stacked clouds of one size, from their own cloud's start. Padding stays negative."""
    starts = torch.arange(len(rows), device=rows.device) * size
    return rows - starts.view(-1, *[1] * (rows.dim() - 1))


def counts_of(batch: Tensor, clouds: int) -> Tensor:
    """How often each cloud's number is in an ascending `batch`. `bincount` would wait for the device."""
    return torch.searchsorted(batch.contiguous(), torch.arange(clouds + 1, device=batch.device)).diff()


def checked_counts_of(batch: Tensor, clouds: int) -> list[int]:
    """The same on the host, for a `batch` from the caller."""
    *counts, descents = torch.cat([counts_of(batch, clouds), (batch[1:] < batch[:-1]).sum()[None]]).tolist()
    if descents or sum(counts) != len(batch):
        raise ValueError(f"batch indices must be ascending, and from 0 to {clouds - 1}")
    return counts


def starts_of(counts: Tensor, query_counts: Tensor, queries: int) -> Tensor:
    """For each query, the first row of its cloud."""
    return (counts.cumsum(0) - counts).repeat_interleave(query_counts.long(), output_size=queries)


def padded_with_first(rows: Tensor) -> Tensor:
    return torch.where(rows < 0, rows[..., :1], rows)
