"""Pointcept's `pointops`. Clouds are ragged `[N,3]`, and an `offset` has the end of each. Rows are int32, or −1.

`random_ball_query` needs a `min_radius` of 0. `query_and_group` gives zeros for a missing neighbour, as `grouping`
does, where the original reads the last row. The tests compare with tables of all distances.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

import anyops

from ._clouds import starts_of

# The original's square distance to a missing neighbour.
_FAR = 1e10


def _counts(offset: Tensor, points: Tensor) -> Tensor:
    offset = offset.to(points.device)
    return offset.diff(prepend=offset.new_zeros(1))


def offset2batch(offset: Tensor) -> Tensor:
    return torch.repeat_interleave(_counts(offset, offset).long())


def batch2offset(batch: Tensor) -> Tensor:
    return batch.bincount().cumsum(0).int()


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    counts, sample_counts = _counts(offset, xyz), _counts(new_offset, xyz)
    return anyops.farthest_points(xyz.detach(), counts=counts, sample_counts=sample_counts).int()


def _clouds_and_queries(
    xyz: Tensor, offset: Tensor, new_xyz: Tensor | None, new_offset: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    if new_xyz is None or new_offset is None:
        new_xyz, new_offset = xyz, offset
    return xyz.detach(), _counts(offset, xyz), new_xyz.detach(), _counts(new_offset, xyz)


def _with_distances(rows: Tensor, squares: Tensor) -> tuple[Tensor, Tensor]:
    return rows.int(), squares.float().masked_fill(rows < 0, _FAR).sqrt()


def knn_query(
    nsample: int, xyz: Tensor, offset: Tensor, new_xyz: Tensor | None = None, new_offset: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The nearest rows and their distances, both `[Q,nsample]`."""
    points, counts, queries, query_counts = _clouds_and_queries(xyz, offset, new_xyz, new_offset)
    found = anyops.nearest_neighbours(points, queries, nsample, counts=counts, query_counts=query_counts)
    return _with_distances(*found)


def random_ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """As `knn_query`, for the first rows within `max_radius` once each cloud is shuffled."""
    if min_radius != 0:
        raise NotImplementedError(f"anyops has random_ball_query only for a min_radius of 0, but it is {min_radius}")
    points, counts, queries, query_counts = _clouds_and_queries(xyz, offset, new_xyz, new_offset)
    order = torch.randperm(len(points), device=points.device)
    order = order[starts_of(counts, counts, len(points))[order].sort(stable=True).indices]
    found = anyops.ball_query(points[order], queries, max_radius, nsample, counts=counts, query_counts=query_counts)
    rows = pad(order, (0, 1), value=-1)[found.long()]
    return _with_distances(rows, (grouping2(points, rows) - queries[:, None]).square().sum(2))


def grouping2(input: Tensor, idx: Tensor) -> Tensor:
    """`[Q,S,C]`, with zeros for missing rows."""
    return pad(input, (0, 0, 0, 1))[idx.long()]


def grouping(idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False) -> Tensor:
    """`with_xyz` puts each point's offset from its query before its features."""
    # The original's zeros are float32, and promote half precision.
    grouped = grouping2(feat.to(torch.promote_types(feat.dtype, torch.float32)), idx)
    if not with_xyz:
        return grouped
    offsets = grouping2(xyz, idx) - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([offsets.masked_fill(idx[..., None] < 0, 0), grouped], 2)


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    if idx is None:
        if nsample is None or offset is None:
            raise ValueError("without idx, both nsample and offset are needed")
        idx = knn_query(nsample, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def query_and_group(
    nsample: int,
    xyz: Tensor,
    new_xyz: Tensor,
    feat: Tensor,
    idx: Tensor | None,
    offset: Tensor,
    new_offset: Tensor,
    dilation: int = 0,
    with_feat: bool = True,
    with_xyz: bool = True,
) -> Tensor | tuple[Tensor, Tensor]:
    """Takes one in `dilation + 1` of the nearest rows, or spreads over all that a smaller cloud has."""
    if idx is None:
        reach = 1 + (nsample - 1) * (dilation + 1)
        nearest = knn_query(reach, xyz, offset, new_xyz, new_offset)[0].split(_counts(new_offset, xyz).tolist())
        parts = []
        for rows, count in zip(nearest, _counts(offset, xyz).tolist()):
            gap = (count - 1) / max(nsample - 1, 1) - 1 if count < reach else dilation
            parts.append(rows[:, [int((gap + 1) * place) for place in range(nsample)]])
        idx = torch.cat(parts)
    return (grouping(idx, feat, xyz, new_xyz, with_xyz), idx) if with_feat else idx


def interpolation(xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3) -> Tensor:
    """The features at `new_xyz`: those of the `k` nearest points, weighted by inverse distance."""
    rows, distances = knn_query(k, xyz, offset, new_xyz, new_offset)
    weights = 1 / (distances + 1e-8)
    return (feat[rows.long()] * (weights / weights.sum(1, keepdim=True))[..., None]).sum(1)


interpolation2 = interpolation
