"""The SLAM ops on float64 poses, and as `droid_backends`."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import anyops
from anyops import _hosts
from anyops.dropins import droid_slam
from anyops.dropins.lietorch import SE3

FRAMES, SIZE = 14, (6, 8)
FAR = torch.tensor([500_000.0, 5_400_000, 30], dtype=torch.float64)


def flight(device="cpu"):
    """Poses, depths and intrinsics, then edges between some of the frames, with targets and weights."""
    seeded = torch.Generator().manual_seed(0)
    steps = torch.arange(FRAMES)[:, None] * torch.eye(6)[0] / 20 + torch.randn(FRAMES, 6, generator=seeded) / 50
    keyframes = (
        SE3.exp(steps.double()).data,
        1 + torch.rand(FRAMES, *SIZE, generator=seeded) / 9,
        torch.tensor([7.0, 6, 4, 3]),
    )
    ii, jj = torch.tensor([[3, 8, 9, 10, 8, 9, 10], [8, 9, 10, 9, 6, 9, 8]])
    targets = anyops.reproject(*keyframes, ii, jj, cpu=True)[0].movedim(-1, 1)
    measured = targets + torch.randn(targets.shape, generator=seeded) / 9, torch.rand(targets.shape, generator=seeded)
    return [tensor.to(device) for tensor in (*keyframes, ii, jj, *measured)]


def shifted(poses, by):
    """The same cameras, in a world that has moved."""
    return (SE3(poses) * SE3(torch.cat([-by, torch.tensor([0, 0, 0, 1])])[None].to(poses))).data


@pytest.mark.parametrize("as_kind", [torch.as_tensor, np.asarray])
@pytest.mark.filterwarnings("error")
def test_float64_poses_far_from_the_origin(as_kind):
    near, *rest = flight()
    far, (disps, intrinsics, ii, jj, *measured) = shifted(near, FAR), map(as_kind, rest)
    # A buffer's unused rows stay at the origin.
    far[12:] = near[12:]
    eta = as_kind(torch.full((1, *SIZE), 0.01))

    def results(poses):
        keyframes = as_kind(poses), disps, intrinsics
        adjusted = anyops.bundle_adjust(*keyframes, ii, jj, *measured, eta, t0=8)
        others = anyops.frame_distance(*keyframes, ii, jj), anyops.reproject(*keyframes, ii, jj)[0]
        return [torch.as_tensor(array) for array in (*adjusted, *others)]

    (got, *others), (wanted, *other_wanted) = results(far), results(near)
    assert got[:8].equal(far[:8]) and (wanted - near).abs().max() > 1e-3
    assert_close(shifted(got, -FAR)[:12], wanted[:12], atol=1e-5, rtol=0)
    assert_close(others, other_wanted, atol=1e-4, rtol=0)
    clouds = [anyops.back_project(as_kind(SE3(poses).inv().data), disps[:12], intrinsics) for poses in (far, near)]
    assert_close(torch.as_tensor(clouds[0]) - FAR, torch.as_tensor(clouds[1]), atol=1e-5, rtol=0)


def test_cameras_too_far_apart_are_warned_of(monkeypatch):
    monkeypatch.setattr(_hosts, "warned", set())
    poses, disps, intrinsics, *_ = flight()
    poses[2:4] = shifted(poses[2:4], FAR)
    with pytest.warns(RuntimeWarning, match="cameras lie too far apart"):
        anyops.frame_distance(poses, disps, intrinsics, [0, 2], [1, 3])


@pytest.mark.parametrize("motion_only", [False, True])
def test_ba_works_in_place_on_the_frames_that_it_touches(device, motion_only, monkeypatch):
    poses, disps, intrinsics, ii, jj, *measured = flight(device)
    poses, sensed = poses.float(), torch.where(disps > 1.05, disps + 0.1, 0)
    eta = torch.linspace(0.01, 0.02, 5, device=device)[:, None, None].expand(5, *SIZE)
    settings = dict(t0=8, t1=12, iterations=2, lm=1e-3, ep=0.05, motion_only=motion_only)
    wanted = anyops.bundle_adjust(poses, disps, intrinsics, ii, jj, *measured, eta, sensed, **settings)
    assert not wanted[0].equal(poses) and wanted[1].equal(disps) == motion_only

    lengths, adjust = [], anyops.bundle_adjust
    monkeypatch.setattr(
        anyops.torch, "bundle_adjust", lambda *all, **more: lengths.append(len(all[1])) or adjust(*all, **more)
    )
    steps = droid_slam.ba(poses, disps, intrinsics, sensed, *measured, eta, ii, jj, *settings.values())
    assert_close([poses, disps, *steps], [*wanted[:3], None if motion_only else wanted[3].flatten(1)])
    assert lengths == [6]


def test_a_bad_graph_is_named_and_changes_nothing():
    poses, disps, intrinsics, ii, jj, *measured = flight()
    before = poses.clone()
    for edges, t1, words in [
        ((ii, jj), 10, "ii must be below t1, which is 10, but entry 3 is 10"),
        ((ii, -jj), 11, "jj"),
    ]:
        with pytest.raises(ValueError, match=words):
            droid_slam.ba(poses, disps, intrinsics, disps, *measured, disps[:1], *edges, 8, t1, 2, 0, 0.1, False)
    with pytest.raises(ValueError, match="eta"):
        droid_slam.ba(poses, disps, intrinsics, disps, *measured, disps[:2], ii, jj, 8, 11, 2, 0, 0.1, False)
    with pytest.raises(ValueError, match="jj .* entry 2 is 14"):
        droid_slam.frame_distance(poses, disps, intrinsics, ii, jj + 4, 0.3)
    assert poses.equal(before)


def test_the_other_functions_have_the_originals_forms(device):
    poses, disps, intrinsics, ii, jj, *_ = flight(device)
    keyframes = poses.float(), disps, intrinsics
    coords, valid = anyops.reproject(*keyframes, ii, jj)
    padded, flags = droid_slam.projmap(*keyframes, ii, jj)
    assert_close([padded[..., :2], padded[..., 2], flags[..., 0]], [coords, 0 * coords[..., 0], valid.float()])
    assert_close(
        droid_slam.frame_distance(*keyframes, ii, jj, 0.6), anyops.frame_distance(*keyframes, ii, jj, beta=0.6)
    )
    assert_close(droid_slam.iproj(*keyframes), anyops.back_project(*keyframes))
    frames, thresholds = torch.tensor([4, 3], device=device), torch.tensor([0.1, 0.2], device=device)
    counts = anyops.depth_filter(*keyframes, frames, thresholds)
    assert counts.max() == 6 and droid_slam.depth_filter(*keyframes, frames, thresholds).equal(counts.float())


def test_indices_in_tensors_refuse_to_be_traced():
    keyframes_and_edges = tuple(flight()[:5])
    maps = torch.ones(1, 12, 4, 8, 8)
    for function in (
        anyops.frame_distance,
        lambda *all: droid_slam.frame_distance(*all, 0.3),
        lambda *all: droid_slam.altcorr_forward(maps, maps, torch.zeros(1, 7, 2, 8, 8), *all[3:], 1)[0],
    ):
        with pytest.raises(RuntimeError, match="cannot trace"):
            torch.jit.trace(lambda *all: function(*all), keyframes_and_edges)


@pytest.mark.skipif(not hasattr(torch, "compile"), reason="torch.compile came with PyTorch 2")
def test_compiled_code_follows_its_indices():
    poses, disps, intrinsics, ii, jj, *_ = flight()
    compiled = torch.compile(lambda *edges: anyops.frame_distance(poses, disps, intrinsics, *edges), backend="eager")
    for edges in (ii, jj), (jj - 1, ii):
        assert_close(compiled(*edges), anyops.frame_distance(poses, disps, intrinsics, *edges))
