"""Moving rows about in plain PyTorch, with sums that repeat bit for bit."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def sum_rows(rows: Tensor, targets: Tensor, count: int) -> Tensor:
    """Adds each row to its target among `count`. Each of these two calls keeps a fixed order on its device alone."""
    sums = rows.new_zeros(count, *rows.shape[1:])
    return sums.index_put_((targets,), rows, accumulate=True) if rows.is_cuda else sums.index_add_(0, targets, rows)


def take_rows(rows: Tensor, sources: Tensor) -> Tensor:
    """`rows[sources]`, whose gradient is summed as in `sum_rows`."""
    return rows[sources] if rows.is_cuda else rows.index_select(0, sources)


def cell_numbers(coords: Tensor, shape: Sequence[int]) -> Tensor:
    """Each row's place in a grid. `shape` leaves out the first axis."""
    strides = [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]
    return (coords * coords.new_tensor(strides, dtype=torch.int64)).sum(1)


def first_rows(keys: Tensor) -> Tensor:
    """For each key, the first row that has it."""
    ranked, rows = keys.sort(stable=True)
    return rows[torch.searchsorted(ranked, keys)]
