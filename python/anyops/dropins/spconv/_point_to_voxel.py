"""The voxel generator on tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

import anyops.torch as ops

from ._rows import cell_numbers
from ._voxels import cells_along_axes


class PointToVoxel:
    """Groups points by cell, on their own device. CPU tensors stay on the CPU, so it works in forked data loaders."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device = torch.device("cpu:0"),
    ) -> None:
        self.ndim = len(vsize_xyz)
        self.device = device
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        # spconv reports these three as `z y x`.
        self.vsize = np.asarray(vsize_xyz, np.float32)[::-1].tolist()
        self.coors_range = np.asarray(coors_range_xyz, np.float32).reshape(2, -1)[:, ::-1].ravel().tolist()
        self.grid_size = cells_along_axes(vsize_xyz, coors_range_xyz)[::-1].tolist()

    def _cells(self, pc: Tensor) -> Tensor:
        """Each point's cell as `z y x`, found in float64 if the points are."""
        zyx = pc.detach()[:, :3].flip(1).to(torch.promote_types(pc.dtype, torch.float32))
        return ((zyx - zyx.new_tensor(self.coors_range[:3])) / zyx.new_tensor(self.vsize)).floor()

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The float32 voxels `[V,max_points,F]`, their `z y x` coordinates, and how many points each stores."""
        points, max_points, size = pc.detach().float(), int(self.max_num_points_per_voxel), self.vsize[::-1]
        bounds = self.coors_range[: self.ndim][::-1] + self.coors_range[self.ndim :][::-1]
        is_wide = pc.dtype == torch.float64
        if is_wide:
            # spconv narrows only what it stores, so the op groups these points by their cells' numbers.
            points = torch.cat([self._cells(pc).flip(1).float(), points], dim=1)
            size, bounds = [1, 1, 1], [0, 0, 0, *self.grid_size[::-1]]
        grid = (size, bounds, max_points, int(self.max_num_voxels))
        voxels, coords, counts, means = ops.voxelize(points, *grid, cpu=points.device.type == "cpu")
        if empty_mean:
            stored = torch.arange(max_points, device=counts.device) < counts[:, None]
            voxels = torch.where(stored[..., None], voxels, means[:, None])
        return voxels[..., 3:].contiguous() if is_wide else voxels, coords, counts

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Also gives each point's voxel, or −1."""
        voxels, coords, counts = self(pc, clear_voxels, empty_mean)
        cells = self._cells(pc)
        # The last key ends every search.
        last = coords.new_full([1], 2**63 - 1, dtype=torch.int64)
        keys, rows = torch.cat([cell_numbers(coords, self.grid_size[1:]), last]).sort()
        inside = ((cells >= 0) & (cells < cells.new_tensor(self.grid_size))).all(1)
        wanted = cell_numbers(cells.long(), self.grid_size[1:]).masked_fill(~inside, -1)
        places = torch.searchsorted(keys, wanted)
        return voxels, coords, counts, rows[places].masked_fill(keys[places] != wanted, -1)


def gather_features_by_pc_voxel_id(seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0) -> Tensor:
    """For each point the row of its voxel, or `invalid_value` where its id is −1."""
    last_row = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, last_row])[pc_voxel_id.to(seg_res_features.device)]
