"""What the point-cloud functions add to their ops: counts of any kind, types, and wide positions."""

import numpy as np
import pytest
import torch

import anyops

RNG = np.random.default_rng(0)
POINTS, QUERIES = RNG.normal(size=(150, 3)).astype(np.float32), RNG.normal(size=(20, 3)).astype(np.float32)
BOXES = np.hstack([RNG.normal(size=(6, 3)), RNG.uniform(1, 3, (6, 4))]).astype(np.float32)
COUNTS, QUERY_COUNTS, BOX_COUNTS = [100, 0, 50], [12, 1, 7], [4, 0, 2]


def everything(points, queries, boxes, kind=list, **options):
    clouds = dict(counts=kind(COUNTS), **options)
    asking, holding = dict(query_counts=kind(QUERY_COUNTS), **clouds), dict(box_counts=kind(BOX_COUNTS), **clouds)
    return [
        anyops.farthest_points(points, sample_counts=kind([9, 2, 5]), min_square_norm=1e-6, **clouds),
        anyops.ball_query(points, queries, 0.9, 5, **asking),
        anyops.points_in_boxes(points, boxes, **holding),
        anyops.box_members(points, boxes, grid=3, **holding),
        *anyops.nearest_neighbours(points, queries, **asking),
    ]


@pytest.mark.parametrize("cpu", [False, True])
def test_small_examples(cpu):
    points = [[0, 0, 0], [1, 0, 0], [9, 0, 0], [5, 0, 0], [2, 2, 2]]
    assert anyops.farthest_points(points, 2, counts=[4, 0, 1], cpu=cpu).tolist() == [0, 2, -1, -1, 4, 4]
    assert anyops.ball_query(points, [[1, 0, 0]], 4, 4, inclusive=True, cpu=cpu).tolist() == [[0, 1, 3, 4]]
    cells = dict(cells=points, query_cells=[[2, 0, 0]])
    assert anyops.ball_query(points, [[1, 0, 0]], 9, 3, **cells, reach=[3, 1, 1], cpu=cpu).tolist() == [[0, 1, 3]]
    assert anyops.ball_query(points, [[1, 0, 0]], 9, 3, **cells, reach=1, cpu=cpu).tolist() == [[1, -1, -1]]
    indices, distances = anyops.nearest_neighbours(points[:2], [[3, 0, 0]], cpu=cpu)
    assert (indices.tolist(), distances.tolist()) == ([[1, 0, -1]], [[4, 9, np.inf]])
    boxes = [[7, 0, 0, 1, 6, 1, np.pi / 2], [3, 0, 0, 5, 1, 1, 0]]
    assert anyops.points_in_boxes(points, boxes, cpu=cpu).tolist() == [-1, 1, 0, 0, -1]
    members = anyops.box_members(points, boxes, grid=(2, 3, 1), cpu=cpu)
    assert members[:, :2].tolist() == [[0, 2], [0, 3], [1, 1], [1, 3]] and members[2:, 2].tolist() == [1, 4]


@pytest.mark.parametrize("kind", [tuple, np.int32, np.int64, torch.tensor, torch.IntTensor])
def test_counts_may_be_of_any_kind(kind, device):
    wanted = everything(POINTS, QUERIES, BOXES, cpu=True)
    assert [found.dtype for found in wanted] == [np.int64] * 5 + [np.float32]
    tensors = [torch.tensor(array, device=device, requires_grad=True) for array in (POINTS, QUERIES, BOXES)]
    for got, expected in zip(everything(*tensors, kind), wanted):
        assert got.device == device and not got.requires_grad and len(got)
        torch.testing.assert_close(got.cpu(), torch.from_numpy(expected), rtol=0, atol=0)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_float64_clouds_keep_their_answers_far_from_the_origin_and_from_each_other(convert):
    origins = np.array([[5e5, 4e6, 0], [0, 0, 0], [-3e8, 1e7, 2e6]])
    far = [array.astype(np.float64) for array in (POINTS, QUERIES, BOXES)]
    for array, counts in zip(far, (COUNTS, QUERY_COUNTS, BOX_COUNTS)):
        array[:, :3] += np.repeat(origins, counts, 0)
    given = [array.copy() for array in far]
    *rows, distances = everything(*map(convert, given))
    *wanted_rows, wanted_distances = everything(POINTS, QUERIES, BOXES)
    assert [found.tolist() for found in rows] == [found.tolist() for found in wanted_rows]
    assert distances.dtype == convert(far[0]).dtype
    np.testing.assert_allclose(distances, wanted_distances, atol=1e-5)
    assert all((array == before).all() for array, before in zip(given, far))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("padding", [0, np.nan, np.inf])
def test_padding_does_not_hide_where_a_float64_cloud_lies(padding, convert):
    far = np.array([[0.01, 0, 0], [0, 0.05, 0], [0, 0.02, 0]]) + [5e5, 4e6, 0]
    points = np.concatenate([np.full((20, 3), padding), far, np.full((4, 3), padding)])
    counts = dict(counts=[2, 25], query_counts=[0, 1])
    rows, distances = anyops.nearest_neighbours(convert(points), convert(far[:1]), 3, **counts)
    assert rows.tolist() == [[20, 22, 21]]
    np.testing.assert_allclose(distances, [[0, 5e-4, 26e-4]], rtol=1e-5)


def test_float64_positions_that_float32_holds_get_its_answers():
    narrow = [array + np.float32(1000) for array in (POINTS, QUERIES, BOXES)]
    for got, wanted in zip(everything(*(array.astype(np.float64) for array in narrow)), everything(*narrow)):
        np.testing.assert_array_equal(got, wanted)


def test_min_square_norm_is_measured_from_the_true_origin():
    points = np.array([[100.1, 0, 0], [100.2, 0, 0], [100.3, 0, 0], [100.5, 0, 0], [0.01, 0, 0]])
    assert anyops.farthest_points(points, 2, min_square_norm=1).tolist() == [0, 3]
    assert anyops.farthest_points(points[:4], 2, min_square_norm=1).tolist() == [0, 3]


@pytest.mark.parametrize("cpu", [False, True])
@pytest.mark.parametrize(
    "error, words, call",
    [
        (ValueError, "samples or sample_counts", lambda **cpu: anyops.farthest_points(POINTS, **cpu)),
        (ValueError, "samples", lambda **cpu: anyops.farthest_points(POINTS, -1, **cpu)),
        (ValueError, "counts", lambda **cpu: anyops.farthest_points(POINTS, 1, counts=[151, -1], **cpu)),
        (ValueError, "counts", lambda **cpu: anyops.farthest_points(POINTS, 1, counts=np.int32([151, -1]), **cpu)),
        (ValueError, "add up", lambda **cpu: anyops.farthest_points(POINTS.astype(float), 1, counts=[3], **cpu)),
        (TypeError, "counts", lambda **cpu: anyops.farthest_points(POINTS, 1, counts=np.array([150.0]), **cpu)),
        (ValueError, "query_counts", lambda **cpu: anyops.nearest_neighbours(POINTS, QUERIES, counts=COUNTS, **cpu)),
        (ValueError, "reach", lambda **cpu: anyops.ball_query(POINTS, QUERIES, 1, 1, reach=[1, -1, 1], **cpu)),
        (ValueError, "grid", lambda **cpu: anyops.box_members(POINTS, BOXES, grid=(2, 2), **cpu)),
    ],
)
def test_bad_arguments_are_named(error, words, call, cpu):
    with pytest.raises(error, match=words):
        call(cpu=cpu)
