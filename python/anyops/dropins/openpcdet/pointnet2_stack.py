"""`pointnet2_stack_cuda`: PointNet++ on ragged clouds `[N,3]`, with features `[N,C]`."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

import anyops

from .._clouds import checked_counts_of, counts_of, padded_with_first, starts_of
from .pointnet2_batch import farthest_point_sampling_wrapper as farthest_point_sampling_wrapper


def stack_farthest_point_sampling_wrapper(
    points: Tensor, temp: Tensor, counts: Tensor, out: Tensor, sample_counts: Tensor
) -> None:
    out.copy_(anyops.farthest_points(points.detach(), counts=counts, sample_counts=sample_counts))


def _write_balls(rows: Tensor, out: Tensor) -> None:
    """An empty ball is a −1, then zeros."""
    out.copy_(padded_with_first(rows).clamp_(min=0))
    out[:, :1].masked_fill_(rows[:, :1] < 0, -1)


def ball_query_wrapper(
    b: int,
    q: int,
    radius: float,
    samples: int,
    queries: Tensor,
    query_counts: Tensor,
    points: Tensor,
    counts: Tensor,
    out: Tensor,
) -> None:
    """Rows count from their cloud's start."""
    rows = anyops.ball_query(
        points.detach(), queries.detach(), radius, samples, counts=counts, query_counts=query_counts
    )
    _write_balls(rows - starts_of(counts, query_counts, len(rows))[:, None], out)


def voxel_query_wrapper(
    q: int,
    z: int,
    y: int,
    x: int,
    samples: int,
    radius: float,
    reach_z: int,
    reach_y: int,
    reach_x: int,
    queries: Tensor,
    points: Tensor,
    query_coords: Tensor,
    table: Tensor,
    out: Tensor,
) -> None:
    """`table [B,Z,Y,X]` has each voxel's point, or −1. `query_coords` are an ascending batch index, then `z y x`."""
    voxels = (table >= 0).nonzero()
    rows = table[voxels.unbind(1)].long()
    found = anyops.ball_query(
        points.detach()[rows],
        queries.detach(),
        radius,
        samples,
        counts=counts_of(voxels[:, 0], len(table)),
        query_counts=checked_counts_of(query_coords[:, 0], len(table)),
        inclusive=True,
        cells=voxels[:, 1:].int(),
        query_cells=query_coords[:, 1:],
        reach=(reach_z, reach_y, reach_x),
    )
    _write_balls(pad(rows, (0, 1), value=-1)[found.long()], out)


def three_nn_wrapper(
    queries: Tensor, query_counts: Tensor, points: Tensor, counts: Tensor, distances: Tensor, rows: Tensor
) -> None:
    """A missing neighbour is its cloud's first row, at infinity."""
    found, squares = anyops.nearest_neighbours(
        points.detach(), queries.detach(), 3, counts=counts, query_counts=query_counts
    )
    distances.copy_(squares)
    rows.copy_(torch.maximum(found, starts_of(counts, query_counts, len(found))[:, None]))


def _in_whole(rows: Tensor, counts: Tensor, query_counts: Tensor, points: int) -> Tensor:
    """Callers ask an empty cloud for its row 0, and mask the answer. That row must exist, even for the last cloud."""
    return rows + starts_of(counts, query_counts, len(rows)).clamp_(max=points - 1)[:, None]


def group_points_wrapper(
    b: int, q: int, c: int, s: int, features: Tensor, counts: Tensor, rows: Tensor, query_counts: Tensor, out: Tensor
) -> None:
    """`[Q,C,S]`, for rows `[Q,S]` that count from their cloud's start."""
    if len(features) == 0:
        out.zero_()
        return
    out.copy_(features[_in_whole(rows, counts, query_counts, len(features))].transpose(1, 2))


def group_points_grad_wrapper(
    b: int,
    q: int,
    c: int,
    n: int,
    s: int,
    grad: Tensor,
    rows: Tensor,
    query_counts: Tensor,
    counts: Tensor,
    out: Tensor,
) -> None:
    if len(out):
        _add_rows(out, _in_whole(rows, counts, query_counts, len(out)), grad.transpose(1, 2))


def three_interpolate_wrapper(features: Tensor, rows: Tensor, weights: Tensor, out: Tensor) -> None:
    out.copy_((features[rows.long()] * weights[..., None]).sum(1))


def three_interpolate_grad_wrapper(grad: Tensor, rows: Tensor, weights: Tensor, out: Tensor) -> None:
    _add_rows(out, rows, grad[:, None] * weights[..., None])


def _add_rows(out: Tensor, rows: Tensor, values: Tensor) -> None:
    out.index_add_(0, rows.flatten(), values.flatten(0, 1).to(out.dtype))
