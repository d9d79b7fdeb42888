"""The drop-ins for RAFT and DROID-SLAM, against `grid_sample`."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from anyops.dropins import droid_slam, raft


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def windows(volume, coords, radius, levels=1):
    """`[B,levels·D²,H,W]` from a volume `[B,H,W,h,w]` and `coords [B,2,H,W]`."""
    planes, steps, found = volume.flatten(0, 2)[:, None], torch.arange(-radius, radius + 1.0), []
    for level in range(levels):
        points = coords.movedim(1, -1).reshape(-1, 1, 1, 2) / 2**level + torch.cartesian_prod(steps, steps)
        grid = (2 * points + 1) / torch.tensor(planes.shape[:1:-1]) - 1
        found.append(functional.grid_sample(planes, grid, align_corners=False).view(*volume.shape[:3], -1))
        planes = functional.avg_pool2d(planes, 2)
    return torch.cat(found, dim=-1).movedim(-1, 1)


def products(fmap1, fmap2):
    return torch.einsum("bcij,bckl->bijkl", fmap1, fmap2)


def assert_same_with_gradients(found, expected, leaves):
    grad = torch.randn_like(expected)
    results = [(one, *torch.autograd.grad(one, leaves, grad, retain_graph=True)) for one in (found, expected)]
    assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("block", [raft.CorrBlock, raft.AlternateCorrBlock])
def test_raft(block, device, shaders):
    maps, coords = [torch.randn(2, 9, 8, 11, requires_grad=True) for _ in range(2)], torch.rand(2, 2, 8, 11) * 14 - 2
    volume = products(*maps) / 3
    found = block(*(one.to(device) for one in maps), num_levels=2, radius=2)(coords.to(device))
    assert_same_with_gradients(found.cpu(), windows(volume, coords, 2, 2), maps)
    assert {"correlation", "correlation_backward"} <= set(shaders)
    assert_close(block.corr(*maps), volume[:, :, :, None])
    assert block(*(one.detach().half().to(device) for one in maps), 2)(coords.to(device)).dtype == torch.float32


def edge_windows(fmap1, fmap2, coords):
    volume = products(fmap1.flatten(0, 1), fmap2.flatten(0, 1)) / 16
    return windows(volume, coords.flatten(0, 1).movedim(-1, 1), 3, 2).unflatten(0, coords.shape[:2])


def test_droid_blocks_are_edited_in_place():
    fmap1, fmap2 = (torch.randn(1, 5, 4, 8, 9, requires_grad=True) for _ in range(2))
    coords = torch.rand(1, 5, 8, 9, 2) * 10
    block = droid_slam.CorrBlock(fmap1[:, :2], fmap2[:, :2], num_levels=2)
    assert block.cat(droid_slam.CorrBlock(fmap1[:, 2:], fmap2[:, 2:], num_levels=2)) is block
    edges = torch.arange(5)
    for index in (slice(None), torch.tensor([True, False, True, True, True]), torch.tensor([-1, 0, 2]), slice(1, 3)):
        assert block[index] is block
        edges = edges[index]
        expected = edge_windows(fmap1[:, edges], fmap2[:, edges], coords[:, edges])
        assert_same_with_gradients(block(coords[:, edges]), expected, [fmap1, fmap2])

    emptied = block[torch.zeros(2, dtype=torch.bool)].cat(droid_slam.CorrBlock(fmap1, fmap2, num_levels=2))
    assert_close(emptied(coords), edge_windows(fmap1, fmap2, coords), atol=1e-4, rtol=1e-4)
    assert_close(droid_slam.CorrBlock.corr(fmap1, fmap2)[0], products(fmap1[0], fmap2[0]) / 16)


def test_droid_without_volumes():
    frames, coords = torch.randn(2, 3, 4, 8, 9, requires_grad=True), torch.rand(2, 4, 8, 9, 2) * 10
    ii, jj = torch.tensor([0, 2, 2, 1]), torch.tensor([1, 0, 2, 0])
    expected, block = edge_windows(frames[:, ii], frames[:, jj], coords), droid_slam.AltCorrBlock(frames, 2)
    assert_same_with_gradients(block(coords, ii, jj), expected, [frames])
    assert_close(block(coords[..., None, :], ii, jj)[..., 0], expected, atol=1e-4, rtol=1e-4)
    halved = droid_slam.AltCorrBlock(frames.detach().half(), 2)(coords, ii, jj)
    assert_close(halved, expected.half(), atol=2e-3, rtol=2e-3)
    with pytest.raises(IndexError):
        block(coords, ii + 1, jj)


def test_droid_backends():
    volume, coords = torch.randn(2, 3, 4, 5, 6, requires_grad=True), torch.rand(2, 2, 3, 4) * 6
    expected, grad = windows(volume, coords, 1).view(2, 3, 3, 3, 4), torch.randn(2, 3, 3, 3, 4)
    assert_same_with_gradients(droid_slam.CorrSampler.apply(volume, coords, 1), expected, [volume])
    with torch.no_grad():
        found = droid_slam.corr_index_backward(volume, coords, grad, 1)
    assert_close(found, torch.autograd.grad(expected, volume, grad), atol=1e-4, rtol=1e-4)

    fmap1, fmap2 = torch.randn(2, 5, 3, 4, requires_grad=True), torch.randn(2, 5, 5, 6, requires_grad=True)
    expected = windows(products(fmap1, fmap2), coords, 1)
    grads = torch.autograd.grad(expected, [fmap1, fmap2], grad.flatten(1, 2))

    edges = (torch.arange(2), torch.arange(2), 1)
    arguments = (fmap1[None], fmap2[None], coords[None])
    found = droid_slam.altcorr_forward(*arguments, *edges) + droid_slam.altcorr_backward(*arguments, grad[None], *edges)
    assert_close(found, [one[None] / 16 for one in (expected.view_as(grad), *grads)], atol=1e-4, rtol=1e-4)

    arguments = (fmap1.movedim(1, -1), fmap2.movedim(1, -1), coords.movedim(1, -1)[:, None])
    found = droid_slam.altcorr_forward(*arguments, 1) + droid_slam.altcorr_backward(
        *arguments, grad.view(2, 1, 9, 3, 4), 1
    )
    wanted = [expected[:, None], *(one.movedim(1, -1) for one in grads), torch.zeros_like(arguments[2])]
    assert_close(found, wanted, atol=1e-4, rtol=1e-4)
