"""The drop-ins for spconv, against spconv 2.x on the CPU."""

import inspect

import numpy as np
import pytest
import spconv.pytorch as theirs
import spconv.pytorch.utils
import spconv.utils
import torch
from cumm import tensorview
from torch.testing import assert_close

from anyops.dropins.spconv import pytorch as ours
from anyops.dropins.spconv import utils, v1
from programs import run_replaced
from sparse_models import middle_fhd, sample, tensor_on, with_statistics


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
    # spconv's CPU kernels race when they have several threads.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def cpu_kernels(monkeypatch):
    """A CUDA build of spconv would choose kernels that it has only for CUDA."""
    for module in (theirs.conv, theirs.pool):
        monkeypatch.setattr(module, "CPU_ONLY_BUILD", True)


def assert_same(mine, real):
    assert mine.spatial_shape == list(real.spatial_shape)
    assert mine.indices.dtype == torch.int32
    assert sorted(mine.indices.tolist()) == sorted(real.indices.tolist())
    assert_close(mine.dense().cpu(), real.dense(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name[-2].isdigit() or name == "SparseConvTensor"])
def test_signatures(name):
    mine, real = (inspect.signature(getattr(package, name).__init__).parameters for package in (ours, theirs))
    assert [(one.name, one.default) for one in mine.values()] == [(one.name, one.default) for one in real.values()]


MODELS = {
    "submanifold": (3, lambda sp: [sp.SubMConv3d(3, 5, 3, padding=1)]),
    "dilated": (3, lambda sp: [sp.SubMConv3d(3, 5, (3, 1, 5), dilation=(2, 3, 1))]),
    "regular": (3, lambda sp: [sp.SparseConv3d(3, 5, (3, 2, 4), (2, 1, 3), [0, 1, 2], (1, 2, 1))]),
    "transposed": (2, lambda sp: [sp.SparseConvTranspose2d(3, 5, (3, 2), (2, 3), (1, 0), (2, 1))]),
    "one axis": (1, lambda sp: [sp.SparseConv1d(3, 5, 3, 2)]),
    "four axes": (4, lambda sp: [sp.SubMConv4d(3, 2, 3)]),
    "one tap": (3, lambda sp: [sp.SubMConv3d(3, 5, 1, padding=1), sp.SparseConv3d(5, 4, 1)]),
    "one tap, strided": (3, lambda sp: [sp.SparseConv3d(3, 5, 1, 2)]),
    "inverse": (
        3,
        lambda sp: [sp.SparseConv3d(3, 5, (3, 2, 1), 2, indice_key="a"), sp.SparseInverseConv3d(5, 2, (3, 2, 1), "a")],
    ),
    "pool": (3, lambda sp: [sp.SparseMaxPool3d(2, indice_key="a"), sp.SparseInverseConv3d(3, 2, 2, "a")]),
}


@pytest.mark.parametrize("name", MODELS)
def test_layers(name, device, shaders):
    axes, layers = MODELS[name]
    # spconv adds a bias on the CPU only while training.
    real, mine = (package.SparseSequential(*layers(package)) for package in (theirs, ours))
    mine.to(device).load_state_dict(real.state_dict())
    data = sample([9, 8, 7, 4][:axes], count=300)
    with torch.no_grad():
        expected = real(theirs.SparseConvTensor(*data))
        assert_same(mine(tensor_on(device, ours, *data)), expected)
    assert "sparse_conv" in shaders
    assert_same(mine(tensor_on(device, ours, *data)), expected)


@pytest.mark.parametrize("layout", [ours, v1])
def test_max_pool_with_negative_values_and_ties(layout, device):
    features, *grid = sample([9, 8, 7], count=300)
    features, results = features.round().requires_grad_(), []
    for package, place in ((layout, device), (theirs, "cpu")):
        pool = package.SparseMaxPool3d((3, 2, 2), (2, 1, 3), (1, 0, 1), (1, 2, 1))
        dense = pool(tensor_on(place, package, features, *grid)).dense().cpu()
        results.append((dense, *torch.autograd.grad(dense, features, torch.arange(dense.numel()).view_as(dense).sin())))
    assert_close(*results)


@pytest.mark.parametrize("has_cumm", [True, False])
def test_a_whole_pickled_model_loads(has_cumm, tmp_path):
    layers = theirs.SubMConv3d(3, 4, 3), theirs.SparseBatchNorm(4), theirs.SparseReLU(), theirs.SparseMaxPool3d(2)
    model, data = theirs.SparseSequential(*layers, theirs.SparseConv3d(4, 2, 1), theirs.ToDense()), sample([6, 8, 4])
    expected = model(theirs.SparseConvTensor(*data)).detach()
    torch.save((model, data, expected, tensorview.gemm.Activation.Sigmoid), tmp_path / "model.pt")
    program = """
        import torch
        import spconv.pytorch as spconv
        from cumm import tensorview

        model, data, expected, sigmoid = torch.load("model.pt", weights_only=False)
        model.load_state_dict(model.state_dict())
        torch.testing.assert_close(model(spconv.SparseConvTensor(*data)), expected)
        assert "sparse_conv" in ran and sigmoid == tensorview.gemm.Activation.Sigmoid != model[0].act_type
    """
    run_replaced(tmp_path, "spconv", program, {} if has_cumm else {"cumm/__init__.py": ""})


def test_a_seed_gives_the_same_weights():
    states = []
    for package in (ours, theirs):
        torch.manual_seed(1)
        states.append(package.SparseConv3d(3, 4, (3, 1, 2), record_voxel_count=True).state_dict())
    assert_close(*states)


@pytest.mark.parametrize("layout", [ours, v1])
def test_spmiddlefhd_gives_the_same_map(layout, device, shaders):
    real, mine = with_statistics(middle_fhd(theirs)), middle_fhd(layout).to(device).eval()
    state = real.state_dict()
    if layout is v1:
        state = {name: value.movedim(0, -1) if value.dim() == 5 else value for name, value in state.items()}
    mine.load_state_dict(state)
    data = sample([41, 32, 24], channels=4, count=150)
    with torch.no_grad():
        expected = real(theirs.SparseConvTensor(*data))
        assert_same(mine(tensor_on(device, layout, *data)), expected)
    assert expected.dense().shape == (2, 64, 2, 4, 3) and expected.features.std() > 0.01
    assert (shaders.count("sparse_conv"), shaders.count("site_map")) == (14, 8)


@pytest.mark.parametrize("subm, transpose", [(True, False), (False, False), (False, True)])
def test_indice_pairs(subm, transpose, device):
    _, coords, shape, batch_size = sample([7, 6, 5])
    kernel = ([3, 1, 5], [1] * 3 if subm else [2, 1, 3], [1, 0, 2], [2, 1, 1], [1, 0, 2], subm, transpose)

    def links(out_coords, pairs, counts):
        return [
            sorted((source, *out_coords[target].tolist()) for source, target in pairs[:, offset, :count].T.tolist())
            for offset, count in enumerate(counts)
        ]

    real = theirs.ops.get_indice_pairs(coords, batch_size, shape, theirs.ConvAlgo.Native, *kernel)
    mine = ours.get_indice_pairs(coords.to(device), batch_size, shape, ours.ConvAlgo.Native, *kernel)
    assert [(one.shape, one.dtype) for one in mine] == [(one.shape, one.dtype) for one in real]
    assert links(*mine) == links(*real)

    out_coords, pairs, counts = v1.get_indice_pairs(coords.to(device), batch_size, shape, *kernel)
    assert pairs.shape == (15, 2, len(coords)) and counts.tolist() == (pairs[:, 0] >= 0).sum(1).tolist()
    assert links(out_coords, pairs.transpose(0, 1), counts)[:7] == links(*real)[:7]


def test_output_sizes():
    kernel = ([9, 8, 7], [3, 2, 4], [2, 1, 3], [0, 1, 2], [1, 2, 1])
    assert ours.get_deconv_output_size(*kernel, [1, 0, 2]) == theirs.ops.get_deconv_output_size(*kernel, [1, 0, 2])
    kernel[1][0] = -1
    assert ours.get_conv_output_size(*kernel) == theirs.ops.get_conv_output_size(*kernel)


def test_dense_both_ways():
    data = sample([5, 4])
    mine, real = ours.SparseConvTensor(*data), theirs.SparseConvTensor(*data)
    assert_close(mine.dense(channels_first=False), real.dense(channels_first=False))
    assert mine.dense().is_contiguous()
    mine, real = (package.SparseConvTensor.from_dense(real.dense(False)) for package in (ours, theirs))
    assert_close((mine.features, mine.indices, mine.batch_size), (real.features, real.indices, real.batch_size))


GRID = ([0.5, 0.4, 1.0], [0, -2, -1, 4, 2, 1])


def test_voxel_generators():
    points = torch.rand(300, 4) * 5 - torch.tensor([0.5, 2.5, 2.5, 0])
    real, mine = (make(*GRID, 4, 40, 2) for make in (spconv.pytorch.utils.PointToVoxel, ours.PointToVoxel))
    expected = real.generate_voxel_with_id(points)
    assert len(expected[0]) == 40
    assert_close(mine.generate_voxel_with_id(points), expected, atol=0, rtol=0)
    assert (mine.grid_size, mine.vsize, mine.coors_range) == (real.grid_size, real.vsize, real.coors_range)
    gather = (spconv.pytorch.utils.gather_features_by_pc_voxel_id, ours.gather_features_by_pc_voxel_id)
    assert_close(*(function(expected[0][:, 0], expected[3], -2) for function in gather))
    filled = mine(points, empty_mean=True)[0]
    assert_close(filled.mean(1), expected[0].sum(1) / expected[2][:, None])

    found = utils.Point2VoxelCPU3d(*GRID, 4, 40, 2).point_to_voxel(tensorview.from_numpy(points.numpy()))
    assert_close([torch.from_numpy(one.numpy()) for one in found], list(expected[:3]))
    named = utils.VoxelGeneratorV2(*GRID, 2, 40).generate(points.numpy())
    assert_close(
        [named[key] for key in ("voxels", "coordinates", "num_points_per_voxel")], [one.numpy() for one in expected[:3]]
    )
    padded = utils.VoxelGeneratorV2(*GRID, 2, 40).generate_multi_gpu(points.numpy()[:20])
    assert len(padded["voxels"]) == 40 and padded["voxel_num"] == np.count_nonzero(padded["num_points_per_voxel"])

    # 1.0 reads no further than the point that would open voxel 41.
    last = int(
        (spconv.pytorch.utils.PointToVoxel(*GRID, 4, 41, 2).generate_voxel_with_id(points)[3] == 40).nonzero()[0]
    )
    generator = utils.VoxelGenerator(*GRID, 2, 99)
    assert_close(list(generator.generate(points.numpy(), 40)), [one.numpy() for one in real(points[:last])])
    assert generator.grid_size.tolist() == [8, 10, 2]


@pytest.mark.parametrize("count", [0, 300])
def test_voxels_of_distant_float64_points(count, device):
    grid = ([0.1, 0.2, 0.5], [500_000, 5_400_000, -1, 500_004, 5_400_002, 1], 4, 200, 2)
    points = torch.rand(count, 4, dtype=torch.float64) * 3 + torch.tensor([499_999.5, 5_399_999.5, -1.5, 0])
    points = torch.cat([points, -points.new_ones(1, 4)])
    # Only float64 tells on which side of a border a rounded point lies.
    for given in (points.round(decimals=1), points):
        expected = spconv.pytorch.utils.PointToVoxel(*grid).generate_voxel_with_id(given)
        found = ours.PointToVoxel(*grid, device).generate_voxel_with_id(given.to(device))
        assert_close(found, expected, atol=0, rtol=0, check_device=False)
    found = utils.Point2VoxelCPU3d(*grid).point_to_voxel(tensorview.from_numpy(points.numpy()))
    assert_close([torch.from_numpy(one.numpy()) for one in found], list(expected[:3]))


def test_overlaps_from_corners():
    random = np.random.default_rng(0)
    turns = np.exp(1j * random.uniform(-4, 4, (20, 1)))
    sides = random.uniform(1, 3, (2, 20, 1))
    points = (sides[0] * [-1, -1, 1, 1] + 1j * sides[1] * [-1, 1, 1, -1]) * turns + random.uniform(-4, 4, (20, 2)).view(
        complex
    )
    corners = np.stack([points.real, points.imag], axis=-1).astype(np.float32)
    arguments = (corners[:12], corners[12:], random.uniform(size=(12, 8)).astype(np.float32), 0.2)
    for name in ("rbbox_iou", "rbbox_intersection"):
        assert_close(getattr(utils, name)(*arguments), getattr(spconv.utils, name)(*arguments), atol=1e-4, rtol=1e-4)

    order, everywhere = random.permutation(20).astype(np.int32), np.ones((20, 20), np.float32)
    for threshold in (0.0, 0.3):
        # 2.x puts a zero for each box before its answer.
        expected = spconv.utils.rotate_non_max_suppression_cpu(corners, order, everywhere, threshold)[20:]
        assert utils.rotate_non_max_suppression_cpu(corners, order, everywhere, threshold) == expected


@pytest.mark.parametrize(("indices", "spatial_shape"), [([[0, 1], [0, 2]], [3]), ([[0, 1]], [3, 2])])
def test_dense_does_not_broadcast(indices, spatial_shape):
    with pytest.raises(ValueError, match="indices must have the shape"):
        ours.SparseConvTensor(torch.ones(1, 1), torch.tensor(indices), spatial_shape, 1).dense()
