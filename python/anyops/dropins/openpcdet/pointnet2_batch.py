"""`pointnet2_batch_cuda`: the functions of `dropins.pointnet2`, with sizes before and results after."""

from __future__ import annotations

from torch import Tensor

from .. import pointnet2


def farthest_point_sampling_wrapper(b: int, n: int, m: int, points: Tensor, temp: Tensor, out: Tensor) -> None:
    out.copy_(pointnet2._farthest(points, m, 0.0))


def ball_query_wrapper(
    b: int, n: int, q: int, radius: float, samples: int, queries: Tensor, points: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2.ball_query(queries, points, radius, samples))


def three_nn_wrapper(b: int, q: int, n: int, queries: Tensor, points: Tensor, distances: Tensor, rows: Tensor) -> None:
    for out, found in zip((distances, rows), pointnet2.three_nn(queries, points)):
        out.copy_(found)


def gather_points_wrapper(b: int, c: int, n: int, m: int, features: Tensor, rows: Tensor, out: Tensor) -> None:
    out.copy_(pointnet2.gather_points(features, rows))


def gather_points_grad_wrapper(b: int, c: int, n: int, m: int, grad: Tensor, rows: Tensor, out: Tensor) -> None:
    out.add_(pointnet2.gather_points_grad(grad, rows, n))


def group_points_wrapper(b: int, c: int, n: int, q: int, s: int, features: Tensor, rows: Tensor, out: Tensor) -> None:
    out.copy_(pointnet2.group_points(features, rows))


def group_points_grad_wrapper(b: int, c: int, n: int, q: int, s: int, grad: Tensor, rows: Tensor, out: Tensor) -> None:
    out.add_(pointnet2.group_points_grad(grad, rows, n))


def three_interpolate_wrapper(
    b: int, c: int, n: int, q: int, features: Tensor, rows: Tensor, weights: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2.three_interpolate(features, rows, weights))


def three_interpolate_grad_wrapper(
    b: int, c: int, q: int, n: int, grad: Tensor, rows: Tensor, weights: Tensor, out: Tensor
) -> None:
    out.add_(pointnet2.three_interpolate_grad(grad, rows, weights, n))
