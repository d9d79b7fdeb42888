"""`bev_pool_ext`: sums of rows over a grid. `coords` are `h w d b`, and make `lengths` and `starts` needless."""

from __future__ import annotations

from torch import Tensor


def _sites(coords: Tensor, d: int, h: int, w: int) -> Tensor:
    row, column, depth, batch = coords.long().unbind(1)
    return ((batch * d + depth) * h + row) * w + column


def bev_pool_forward(
    x: Tensor, coords: Tensor, lengths: Tensor, starts: Tensor, b: int, d: int, h: int, w: int
) -> Tensor:
    # BEVFusion gives the sizes as tensors.
    b, d, h, w = map(int, (b, d, h, w))
    out = x.new_zeros(b, d, h, w, x.shape[1])
    out.flatten(0, 3).index_add_(0, _sites(coords, d, h, w), x)
    return out


def bev_pool_backward(
    grad: Tensor, coords: Tensor, lengths: Tensor, starts: Tensor, b: int, d: int, h: int, w: int
) -> Tensor:
    return grad.flatten(0, 3).index_select(0, _sites(coords, *grad.shape[1:4]))
