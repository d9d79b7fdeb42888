"""The drop-ins for `pointops` and `torch_cluster`, against tables of all distances."""

import math

import pytest
import torch
from torch.testing import assert_close

from anyops.dropins import pointops, torch_cluster
from programs import python, write_tree

COUNTS, QUERY_COUNTS = [20, 2, 15], [4, 3, 5]


def clouds(counts, seed, device):
    """Points, the end of each cloud, and each point's cloud."""
    counts = torch.tensor(counts)
    points = torch.rand(int(counts.sum()), 3, generator=torch.Generator().manual_seed(seed))
    return points.to(device), counts.cumsum(0).to(device), torch.repeat_interleave(counts).to(device)


def distances(queries, query_batch, points, batch):
    return (queries[:, None] - points).norm(dim=2).masked_fill(query_batch[:, None] != batch, math.inf)


def farthest(points, first, count):
    rows = [first]
    while len(rows) < count:
        rows.append(int(torch.cdist(points, points[rows]).amin(1).argmax()))
    return rows


def test_pointops_neighbours_and_their_features(device):
    (points, ends, batch), (queries, query_ends, query_batch) = (
        clouds(COUNTS, 0, device),
        clouds(QUERY_COUNTS, 1, device),
    )
    nearest, wanted = distances(queries, query_batch, points, batch).topk(3, largest=False)
    is_missing = nearest.isinf()
    rows, found = pointops.knn_query(3, points, ends, queries, query_ends)
    assert_close(rows, wanted.masked_fill(is_missing, -1).int())
    assert_close(found, nearest.masked_fill(is_missing, 1e5))
    assert pointops.knn_query(1, points, ends)[0].flatten().tolist() == list(range(len(points)))

    features = points[:, :2].square().requires_grad_()
    grouped, same = pointops.knn_query_and_group(features, points, ends, queries, query_ends, nsample=3, with_xyz=True)
    both = torch.cat([points[wanted] - queries[:, None], features[wanted]], 2)
    assert_close((grouped, same), (both * ~is_missing[..., None], rows))
    (grad,) = torch.autograd.grad(grouped.sum(), features)
    assert grad[:, 0].tolist() == wanted[~is_missing].bincount(minlength=len(points)).tolist()

    means = (features[wanted] / nearest[..., None]).sum(1) / (1 / nearest).sum(1, keepdim=True)
    assert_close(pointops.interpolation(points, queries, features, ends, query_ends), means)
    assert_close((pointops.offset2batch(ends), pointops.batch2offset(batch)), (batch, ends.int()))


def test_pointops_dilated_neighbours(device):
    points, ends, batch = clouds([20, 4], 0, device)
    ranked = distances(points, batch, points, batch).argsort(1)
    grouped, rows = pointops.query_and_group(3, points, points, points, None, ends, ends, dilation=1)
    assert_close(rows.long(), torch.cat([ranked[:20, [0, 2, 4]], ranked[20:, [0, 1, 3]]]))
    assert_close(grouped, torch.cat([points[rows.long()] - points[:, None], points[rows.long()]], 2))


def test_pointops_random_balls(device):
    points, ends, batch = clouds(COUNTS, 0, device)
    table = distances(points, batch, points, batch)
    (rows, found), (others, _) = (pointops.random_ball_query(4, 0.6, 0, points, ends) for _ in range(2))
    assert not torch.equal(rows, others)
    for row, lengths, every in zip(rows.long(), found, table):
        inside = row[row >= 0]
        assert len(inside.unique()) == min(4, (every < 0.6).sum()) and (every[inside] < 0.6).all()
        assert_close(lengths[: len(inside)], every[inside])
    with pytest.raises(NotImplementedError, match="min_radius"):
        pointops.random_ball_query(4, 0.6, 0.1, points, ends)


def test_farthest_points(device):
    points, ends, batch = clouds(COUNTS, 0, device)
    parts = list(zip([0, 20, 22], points.split(COUNTS), [5, 1, 4]))
    wanted = [start + row for start, part, count in parts for row in farthest(part, 0, count)]
    assert pointops.farthest_point_sampling(points, ends, ends.new_tensor([5, 6, 10])).tolist() == wanted
    assert torch_cluster.fps(points, batch, 0.25, False).tolist() == wanted
    assert torch_cluster.fps(points, ratio=0.25, random_start=False, ptr=[0, 20, 22, 37]).tolist() == wanted
    assert torch_cluster.fps(points, random_start=False).tolist() == farthest(points, 0, 19)

    torch.manual_seed(0)
    rows = torch_cluster.fps(points, batch, 0.25)
    assert rows.tolist() != wanted
    for (start, part, count), found in zip(parts, rows.split([5, 1, 4])):
        assert (found - start).tolist() == farthest(part, int(found[0]) - start, count)


@pytest.mark.parametrize("axes", [2, 3])
def test_clusters_searches(axes, device):
    (x, _, batch_x), (y, _, batch_y) = clouds(COUNTS, 0, device), clouds(QUERY_COUNTS, 1, device)
    x, y = x[:, :axes], y[:, :axes]
    between, within = distances(y, batch_y, x, batch_x), distances(x, batch_x, x, batch_x).fill_diagonal_(math.inf)

    def nearest(table):
        return [[i, int(j)] for i, row in enumerate(table) for j in row.argsort()[:3] if row[j] < math.inf]

    def first(table):
        return [[i, int(j)] for i, row in enumerate(table) for j in (row < 0.5).nonzero()[:3]]

    assert torch_cluster.knn(x, y, 3, batch_x, batch_y).T.tolist() == nearest(between)
    assert torch_cluster.knn_graph(x, 3, batch_x).flip(0).T.tolist() == nearest(within)
    assert torch_cluster.radius(x, y, 0.5, batch_x, batch_y, 3, batch_size=4).T.tolist() == first(between)
    assert torch_cluster.radius_graph(x, 0.5, batch_x, False, 3, "target_to_source").T.tolist() == first(within)
    assert_close(torch_cluster.nearest(y, x, batch_y, batch_x), between.argmin(1))
    assert torch_cluster.knn(x, y[:0], 3, batch_x, batch_y[:0]).shape == (2, 0)
    assert torch_cluster.radius(x, y, 99.0, max_num_neighbors=2**40).shape == (2, len(x) * len(y))


def test_clusters_refusals():
    x, batch = torch.zeros(2, 3), torch.arange(2)
    with pytest.raises(NotImplementedError, match="these have 4"):
        torch_cluster.knn_graph(torch.zeros(2, 4), 1)
    with pytest.raises(NotImplementedError, match="cosine"):
        torch_cluster.knn_graph(x, 1, cosine=True)
    with pytest.raises(ValueError, match="all points need a batch"):
        torch_cluster.knn(x, x, 1, batch)
    with pytest.raises(ValueError, match="must be ascending"):
        torch_cluster.knn_graph(x, 1, batch.flip(0))
    with pytest.raises(ValueError, match="no point of y"):
        torch_cluster.nearest(x, x, batch, batch * 0)
    with pytest.raises(ValueError, match="add up"):
        torch_cluster.knn_graph(x, 1, batch[:1] * 0)


def test_clusters_voxel_grid():
    points, size = torch.tensor([[1.0, 1], [4, 2], [12, 1], [2, 7]]), torch.tensor([5.0, 5])
    assert torch_cluster.grid_cluster(points, size).tolist() == [0, 0, 2, 3]
    assert torch_cluster.grid_cluster(points, size, size * 0, size * 4).tolist() == [0, 0, 2, 5]


def test_a_checkout_of_pointcept(tmp_path):
    program = """
        import pytest
        import pointcept.engines, pointops, spconv.pytorch, torch_scatter
        from torch_cluster import graclus_cluster, knn

        assert "batch_size" in knn.__doc__ and pointops.knn_query
        pytest.raises(NotImplementedError, graclus_cluster).match("torch_cluster.graclus_cluster")
        pytest.raises(NotImplementedError, pointops.aggregation).match("pointops.aggregation")
    """
    write_tree(tmp_path, {"pointcept/engines/__init__.py": "", "tools/train.py": program})
    python(tmp_path, "-m", "anyops", "run", "tools/train.py")
