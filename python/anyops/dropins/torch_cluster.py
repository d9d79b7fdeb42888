"""The searches of `torch_cluster` 1.6, for points of up to three coordinates, and its voxel grid.

A `batch` has each point's cloud, ascending. A search gives pairs `[2,P]`: a row of `y`, then one of `x`.

There is no `cosine`. The 47 tests that torch_cluster (3d1d9e3) has for these functions pass on the CPU, with their uses
of TorchScript taken out: it cannot compile ours. From version 2.8, PyG's `voxel_grid`, which Point Transformer V2
calls, ignores `torch_cluster` and needs the compiled pyg-lib.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

import anyops

from ._clouds import checked_counts_of, starts_of

__version__ = "1.6.3"


def _in_space(points: Tensor) -> Tensor:
    points = points.detach()[:, None] if points.dim() == 1 else points.detach().flatten(1)
    if points.shape[1] > 3:
        raise NotImplementedError(f"anyops searches points of up to 3 coordinates, but these have {points.shape[1]}")
    return points if points.shape[1] == 3 else pad(points, (0, 3 - points.shape[1]))


def _counts(batch_size: int | None, **batches: Tensor | None) -> dict[str, Any]:
    """By the ops' names for them. A batch that is left out is all the first cloud."""
    given = {name: batch for name, batch in batches.items() if batch is not None}
    if batch_size is None and given:
        batch_size = int(pad(torch.cat(list(given.values())), (0, 1)).max()) + 1
    if batch_size in (None, 1):
        return {name: [len(batch)] for name, batch in given.items()}
    if len(given) < len(batches):
        raise ValueError(f"with {batch_size} clouds, all points need a batch")
    return {name: checked_counts_of(batch, batch_size) for name, batch in given.items()}


def _pairs(rows: Tensor, wanted: Tensor) -> Tensor:
    query, place = wanted.nonzero().unbind(1)
    return torch.stack([query, rows[query, place].long()])


def _directed(pairs: Tensor, flow: str) -> Tensor:
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"flow must be 'source_to_target' or 'target_to_source', but is {flow!r}")
    return pairs.flip(0) if flow == "source_to_target" else pairs


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The `k` nearest of `x` to each of `y`. Giving `batch_size` spares a wait for the device."""
    # PyG looks for that argument's name in this docstring.
    if cosine:
        raise NotImplementedError("anyops has no knn by cosine")
    counts = _counts(batch_size, counts=batch_x, query_counts=batch_y)
    rows = anyops.nearest_neighbours(_in_space(x), _in_space(y), k, **counts)[0]
    return _pairs(rows, rows >= 0)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    pairs = knn(x, x, k if loop else k + 1, batch, batch, cosine, num_workers, batch_size)
    return _directed(pairs if loop else pairs[:, pairs[0] != pairs[1]], flow)


def nearest(x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None) -> Tensor:
    """For each of `x`, the nearest row of `y`."""
    rows = knn(y, x, 1, batch_y, batch_x)[1]
    if len(rows) < len(x):
        raise ValueError("some points of x are not finite, or have no point of y in their batch")
    return rows


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """The first rows of `x` that are nearer than `r` to each of `y`."""
    counts = _counts(batch_size, counts=batch_x, query_counts=batch_y)
    # A huge `max_num_neighbors` stands for no limit, and must not size the lists.
    most = min(max_num_neighbors + ignore_same_index, max(counts.get("counts") or [len(x)]))
    rows = anyops.ball_query(_in_space(x), _in_space(y), r, most, **counts)
    wanted = rows >= 0
    if ignore_same_index:
        wanted &= rows != torch.arange(len(rows), device=rows.device)[:, None]
        wanted &= wanted.cumsum(1) <= max_num_neighbors
    return _pairs(rows, wanted)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    return _directed(radius(x, x, r, batch, batch, max_num_neighbors, num_workers, batch_size, not loop), flow)


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | Sequence[int] | None = None,
) -> Tensor:
    """The farthest points: a share `ratio` of each cloud, rounded up, and by default half."""
    points, device = _in_space(src), src.device
    if ptr is not None:
        counts = torch.as_tensor(ptr, device=device).diff()
    else:
        counts = torch.tensor(_counts(batch_size, counts=batch).get("counts", [len(src)]), device=device)
    if not isinstance(ratio, Tensor):
        ratio = points.new_full([], 0.5 if ratio is None else ratio, dtype=torch.promote_types(src.dtype, torch.float))
    sample_counts = (counts * ratio.to(device)).ceil().long()
    if not random_start:
        return anyops.farthest_points(points, counts=counts, sample_counts=sample_counts).long()
    # The op starts at a cloud's first row, so each cloud is turned by a random number of rows.
    shifts = torch.randint(2**31, counts.shape, device=device)
    size, shift = torch.stack([counts, shifts]).repeat_interleave(counts.long(), 1, output_size=len(src))
    start = starts_of(counts, counts, len(src))
    order = start + (torch.arange(len(src), device=device) + shift) % size
    return order[anyops.farthest_points(points[order], counts=counts, sample_counts=sample_counts).long()]


def grid_cluster(pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None) -> Tensor:
    """The number of each point's voxel, along the first axis first."""
    pos = pos.detach()[:, None] if pos.dim() == 1 else pos.detach()
    start, end = pos.amin(0) if start is None else start, pos.amax(0) if end is None else end
    strides = pad((((end - start) / size).long() + 1).cumprod(0)[:-1], (1, 0), value=1)
    return (((pos - start) / size).long() * strides).sum(1)
