"""Moving rows about in plain PyTorch, with sums that repeat bit for bit."""

from __future__ import annotations

from torch import Tensor


def sum_rows(rows: Tensor, targets: Tensor, count: int) -> Tensor:
    """Adds each row to its target among `count`. Each of these two calls keeps a fixed order on its device alone."""
    sums = rows.new_zeros(count, *rows.shape[1:])
    return sums.index_put_((targets,), rows, accumulate=True) if rows.is_cuda else sums.index_add_(0, targets, rows)
