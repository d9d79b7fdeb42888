"""`pointnet2_ops._ext`. Clouds are `[B,N,3]`, features are `[B,C,N]`, and rows count from their cloud's start.

Of equally far points, sampling takes the lowest row, where the original's choice follows its threads. The tests replay
a recorded call of the original for each function. At commit b5ceb6d, without a GPU, the repository's
`PointnetSAModuleMSG` and `PointnetFPModule` took three steps of SGD on random points.
"""

from __future__ import annotations

from torch import Tensor

import anyops

from ._clouds import local, padded_with_first, stacked

__all__ = [
    "ball_query",
    "furthest_point_sampling",
    "gather_points",
    "gather_points_grad",
    "group_points",
    "group_points_grad",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
]


def _in_clouds(found: Tensor, shape: tuple[int, ...], points: Tensor) -> Tensor:
    return local(found.view(shape), points.shape[1]).clamp_(min=0).int()


def _farthest(points: Tensor, samples: int, min_square_norm: float) -> Tensor:
    rows, counts = stacked(points)
    found = anyops.farthest_points(rows, samples, counts=counts, min_square_norm=min_square_norm)
    return _in_clouds(found, (len(points), samples), points)


def furthest_point_sampling(points: Tensor, samples: int) -> Tensor:
    """`[B,samples]` rows. Points at the origin are taken for padding."""
    return _farthest(points, samples, 0.001)


def ball_query(queries: Tensor, points: Tensor, radius: float, samples: int) -> Tensor:
    """`[B,Q,samples]` rows, padded with the first. An empty ball has zeros."""
    (rows, counts), (centres, query_counts) = stacked(points), stacked(queries)
    found = anyops.ball_query(rows, centres, radius, samples, counts=counts, query_counts=query_counts)
    return _in_clouds(padded_with_first(found), (*queries.shape[:2], samples), points)


def three_nn(queries: Tensor, points: Tensor) -> list[Tensor]:
    """Square distances and rows, both `[B,Q,3]`. A missing neighbour is row 0, at infinity."""
    (rows, counts), (centres, query_counts) = stacked(points), stacked(queries)
    found, distances = anyops.nearest_neighbours(rows, centres, 3, counts=counts, query_counts=query_counts)
    return [distances.view(queries.shape), _in_clouds(found, queries.shape, points)]


def _for_each_channel(rows: Tensor, channels: int) -> Tensor:
    return rows.long().unsqueeze(1).expand(-1, channels, *rows.shape[1:])


def gather_points(features: Tensor, rows: Tensor) -> Tensor:
    """`[B,C,M]`, for rows `[B,M]`."""
    return features.gather(2, _for_each_channel(rows, features.shape[1]))


def group_points(features: Tensor, rows: Tensor) -> Tensor:
    """`[B,C,Q,S]`, for rows `[B,Q,S]`."""
    # Callers write into the result, which autograd refuses if it is a view.
    repeated = features.unsqueeze(2).expand(-1, -1, rows.shape[1], -1)
    return repeated.gather(3, _for_each_channel(rows, features.shape[1]))


def gather_points_grad(grad: Tensor, rows: Tensor, size: int) -> Tensor:
    """The gradient `[B,C,size]` of the features, for `group_points` too."""
    sums = grad.new_zeros(*grad.shape[:2], size)
    return sums.scatter_add_(2, _for_each_channel(rows.flatten(1), grad.shape[1]), grad.flatten(2))


group_points_grad = gather_points_grad


def three_interpolate(features: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """The weighted sums `[B,C,Q]`, for rows and weights `[B,Q,3]`."""
    return (group_points(features, rows) * weights.unsqueeze(1)).sum(3)


def three_interpolate_grad(grad: Tensor, rows: Tensor, weights: Tensor, size: int) -> Tensor:
    return group_points_grad(grad.unsqueeze(3) * weights.unsqueeze(1), rows, size)
