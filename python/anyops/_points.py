"""Sampling and searching point clouds. None of it has gradients.

`counts` cut the rows of `points [N, 3]` into consecutive clouds, which may be empty and never meet. Left out, they mean
one cloud. The host reads them, so they may be lists, or arrays or tensors on any device. Results are int64 rows of the
whole input, padded with -1. A point, query or box that is not finite matches nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from ._dispatch import Array, apply, on_host, per_axis

__all__ = ["ball_query", "box_members", "farthest_points", "nearest_neighbours", "points_in_boxes"]


def farthest_points(
    points: Array,
    samples: int | None = None,
    *,
    counts: Sequence[int] | Array | None = None,
    sample_counts: Sequence[int] | Array | None = None,
    min_square_norm: float = 0.0,
    cpu: bool = False,
) -> Array:
    """Farthest point sampling.

    `counts [B]` cut `points [N, 3]` into consecutive clouds; by default there is one. Each gives `samples` picks or, if
    that is given, its entry of `sample_counts [B]`. The first is its first finite row, and each later one is the point
    farthest from those before, the lowest row among equals. After the first pick, points whose square distance to the
    origin is below `min_square_norm` are passed over.

    Gives int64 rows `[M]`, cloud after cloud. A cloud with too few points repeats one, and an empty one gives -1.

    Raises ValueError for a wrong shape, for counts that are negative, do not add up or differ in length, and if neither
    `samples` nor `sample_counts` is given.

    >>> points = [[0, 0, 0], [1, 0, 0], [4, 0, 0], [9, 0, 0]]
    >>> anyops.farthest_points(points, 3).tolist()
    [0, 3, 2]
    >>> anyops.farthest_points(points, 2, counts=[3, 1]).tolist()
    [0, 2, 3, 3]
    """
    options = dict(samples=samples, counts=counts, sample_counts=sample_counts, min_square_norm=min_square_norm)
    return apply("farthest_points", {"points": points}, on_host(options), cpu)["indices"]


def ball_query(
    points: Array,
    queries: Array,
    radius: float,
    max_points: int,
    *,
    counts: Sequence[int] | Array | None = None,
    query_counts: Sequence[int] | Array | None = None,
    inclusive: bool = False,
    cells: Array | None = None,
    query_cells: Array | None = None,
    reach: int | Sequence[int] | None = None,
    cpu: bool = False,
) -> Array:
    """For each query, the first points within `radius`: the lowest rows of its cloud, and not the nearest.

    `counts [B]` and `query_counts [B]` cut `points [N, 3]` and `queries [Q, 3]` into clouds; by default there is one. A
    point exactly at the radius counts only if `inclusive`. With integer `cells [N, 3]` and `query_cells [Q, 3]`, its
    cell must also be within `reach` of the query's on each axis.

    Gives int64 rows `[Q, max_points]`, ascending, and then -1.

    Raises ValueError for a wrong shape, for counts that are negative, do not add up or differ in length, for a radius
    that is negative or NaN, and if only some of `cells`, `query_cells` and `reach` are given.

    >>> points = [[0, 0, 0], [1, 0, 0], [2, 0, 0], [9, 0, 0]]
    >>> anyops.ball_query(points, [[2, 0, 0], [8, 0, 0]], radius=2.5, max_points=2).tolist()
    [[0, 1], [3, -1]]
    """
    options = dict(radius=radius, max_points=max_points, counts=counts, query_counts=query_counts, inclusive=inclusive)
    inputs = dict(points=points, queries=queries, cells=cells, query_cells=query_cells)
    reach = None if reach is None else per_axis(reach, 3)
    return apply("ball_query", inputs, on_host({**options, "reach": reach}), cpu)["indices"]


def nearest_neighbours(
    points: Array,
    queries: Array,
    k: int = 3,
    *,
    counts: Sequence[int] | Array | None = None,
    query_counts: Sequence[int] | Array | None = None,
    cpu: bool = False,
) -> tuple[Array, Array]:
    """For each query, the `k` nearest points of its cloud: the nearest first, and the lower row among equals.

    `counts [B]` and `query_counts [B]` cut `points [N, 3]` and `queries [Q, 3]` into clouds; by default there is one.

    Gives int64 rows `[Q, k]`, and square distances `[Q, k]` in the type of `points`, without gradients. Missing
    neighbours are -1, at infinity.

    Raises ValueError for a wrong shape, and for counts that are negative, do not add up or differ in length.

    >>> rows, square_distances = anyops.nearest_neighbours([[0, 0, 0], [5, 0, 0]], [[3, 0, 0]], k=3)
    >>> rows.tolist(), square_distances.tolist()
    ([[1, 0, -1]], [[4.0, 9.0, inf]])
    """
    options = on_host(dict(k=k, counts=counts, query_counts=query_counts))
    found = apply("nearest_neighbours", {"points": points, "queries": queries}, options, cpu)
    return found["indices"], found["square_distances"]


def points_in_boxes(
    points: Array,
    boxes: Array,
    *,
    counts: Sequence[int] | Array | None = None,
    box_counts: Sequence[int] | Array | None = None,
    margin: float = 1e-5,
    cpu: bool = False,
) -> Array:
    """For each point, the first box that holds it.

    `boxes [K, 7]` are `cx cy cz length width height angle`, and turn from +x toward +y. `margin` moves their four
    upright sides out. `counts [B]` and `box_counts [B]` cut `points [N, 3]` and the boxes into clouds; by default there
    is one.

    Gives int64 rows of the boxes `[N]`, with -1 for a point in none.

    Raises ValueError for a wrong shape, for counts that are negative, do not add up or differ in length, and for a
    margin that is not finite.

    >>> boxes = [[0, 0, 0, 8, 2, 2, 0], [0, 0, 0, 8, 2, 2, np.pi / 2]]
    >>> anyops.points_in_boxes([[0, 0, 0], [0, 3, 0], [3, 3, 0]], boxes).tolist()
    [0, 1, -1]
    """
    options = on_host(dict(counts=counts, box_counts=box_counts, margin=margin))
    return apply("points_in_boxes", {"points": points, "boxes": boxes}, options, cpu)["box"]


def box_members(
    points: Array,
    boxes: Array,
    *,
    counts: Sequence[int] | Array | None = None,
    box_counts: Sequence[int] | Array | None = None,
    margin: float = 1e-5,
    grid: int | Sequence[int] = (1, 1, 1),
    cpu: bool = False,
) -> Array:
    """Every pair of a box and a point in it.

    `points [N, 3]`, `boxes [K, 7]` and their counts are those of `points_in_boxes`. `grid` cuts each box along its
    length, width and height, and the cell `i j k` has the number `(i * grid[1] + j) * grid[2] + k`.

    Gives int64 `[P, 3]`: rows of `box point cell`, sorted by box and then by point.

    Raises ValueError as `points_in_boxes` does, for a grid without cells, and for more than 2**27 members.

    >>> points = [[3, 0, 0], [9, 0, 0], [-3, 0, 0]]
    >>> anyops.box_members(points, [[0, 0, 0, 8, 2, 2, 0]], grid=(2, 1, 1)).tolist()
    [[0, 0, 1], [0, 2, 0]]
    """
    options = on_host(dict(counts=counts, box_counts=box_counts, margin=margin, grid=per_axis(grid, 3)))
    return apply("box_members", {"points": points, "boxes": boxes}, options, cpu)["members"]
