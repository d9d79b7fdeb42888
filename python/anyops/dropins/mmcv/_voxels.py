"""mmcv's voxelization. The voxel's size and the range are tensors on the CPU."""

from __future__ import annotations

import torch
from torch import Tensor

import anyops.torch as ops

from ..torchvision import _is_in_worker

__all__ = ["dynamic_voxelize_forward", "hard_voxelize_forward"]


def _require_three(axes: int) -> None:
    if axes != 3:
        raise ValueError(f"NDim must be 3, but is {axes}")


def hard_voxelize_forward(
    points: Tensor,
    voxel_size: Tensor,
    coors_range: Tensor,
    voxels: Tensor,
    coors: Tensor,
    counts: Tensor,
    voxel_num: Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int,
    deterministic: bool,
) -> None:
    """Fills the first rows of `voxels`, `coors` and `counts`, and says how many in `voxel_num`."""
    _require_three(NDim)
    grid = voxel_size.tolist(), coors_range.tolist()
    found = ops.voxelize(points, *grid, max_points, max_voxels, cpu=_is_in_worker(points))
    for target, rows in zip((voxels, coors, counts), found):
        target[: len(rows)] = rows
    voxel_num.fill_(len(found.counts))


def dynamic_voxelize_forward(points: Tensor, voxel_size: Tensor, coors_range: Tensor, coors: Tensor, NDim: int) -> None:
    """Each point's cell as `z y x`, or three times -1 outside the grid. This is plain PyTorch."""
    _require_three(NDim)
    low, high = coors_range.view(2, 3)
    grid = (((high - low) / voxel_size).double() + 0.5).floor().float()
    low, size, grid = torch.stack([low, voxel_size, grid]).to(points.device, non_blocking=True)
    cells = ((points[:, :3] - low) / size).floor()
    is_inside = ((cells >= 0) & (cells < grid)).all(1, keepdim=True)
    coors.copy_(cells.masked_fill(~is_inside, -1).flip(1))
