"""The voxel generators on NumPy arrays. They run on the CPU, so they work in forked data loaders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

import anyops


def cells_along_axes(voxel_size: ArrayLike, bounds: ArrayLike) -> NDArray[np.int64]:
    """The grid's size as `x y z`, halves rounded up."""
    low, high = np.split(np.asarray(bounds, np.float32), 2)
    return np.floor(((high - low) / np.asarray(voxel_size, np.float32)).astype(np.float64) + 0.5).astype(np.int64)


def _voxelize(
    points: NDArray,
    voxel_size: ArrayLike,
    bounds: ArrayLike,
    max_points: int,
    max_voxels: int,
    at_capacity: Literal["skip", "stop"],
    fill_with_mean: bool = False,
) -> tuple[NDArray, NDArray, NDArray]:
    grid = (np.asarray(voxel_size).tolist(), np.asarray(bounds).tolist(), int(max_points), int(max_voxels))
    voxels, coords, counts, means = anyops.voxelize(points, *grid, at_capacity=at_capacity, cpu=True)
    if fill_with_mean:
        voxels = np.where(_stored(counts, max_points), voxels, means[:, None])
    return voxels.astype(points.dtype, copy=False), coords, counts


def _stored(counts: NDArray, max_points: int) -> NDArray[np.bool_]:
    return (np.arange(max_points) < counts[:, None])[..., None]


def points_to_voxel(
    points: NDArray,
    voxel_size: ArrayLike,
    coors_range: ArrayLike,
    coor_to_voxelidx: object,
    max_points: int = 35,
    max_voxels: int = 20000,
) -> tuple[NDArray, NDArray, NDArray]:
    """`VoxelGenerator.generate` as a function. The scratch grid `coor_to_voxelidx` is not used."""
    return _voxelize(points, voxel_size, coors_range, max_points, max_voxels, "stop")


class VoxelGenerator:
    """The generator of spconv 1.0, which stops reading at the first point that needs a voxel too many."""

    _at_capacity: Literal["skip", "stop"] = "stop"

    def __init__(
        self,
        voxel_size: ArrayLike,
        point_cloud_range: ArrayLike,
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = False,
    ) -> None:
        self._voxel_size = np.array(voxel_size, np.float32)
        self._point_cloud_range = np.array(point_cloud_range, np.float32)
        self._grid_size = cells_along_axes(voxel_size, point_cloud_range)
        self._max_num_points = max_num_points
        self._max_voxels = max_voxels
        self._full_mean = full_mean

    voxel_size = property(lambda self: self._voxel_size)
    point_cloud_range = property(lambda self: self._point_cloud_range)
    grid_size = property(lambda self: self._grid_size)
    max_num_points_per_voxel = property(lambda self: self._max_num_points)

    def generate(self, points: NDArray, max_voxels: int | None = None) -> Any:
        """The voxels `[V,max_num_points,F]`, their `z y x` coordinates, and how many points each stores."""
        grid = (self._voxel_size, self._point_cloud_range, self._max_num_points, max_voxels or self._max_voxels)
        return _voxelize(points, *grid, self._at_capacity, self._full_mean)


class VoxelGeneratorV2(VoxelGenerator):
    """The generator of spconv 1.2, which skips the points of further voxels and returns a dictionary."""

    _at_capacity = "skip"

    def __init__(
        self,
        voxel_size: ArrayLike,
        point_cloud_range: ArrayLike,
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = False,
        block_filtering: bool = False,
        block_factor: int = 8,
        block_size: int = 3,
        height_threshold: float = 0.1,
        height_high_threshold: float = 2.0,
    ) -> None:
        if block_filtering:
            raise NotImplementedError("anyops has no block_filtering")
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels, full_mean)

    def generate(self, points: NDArray, max_voxels: int | None = None) -> dict[str, Any]:
        voxels, coords, counts = super().generate(points, max_voxels)
        mask = _stored(counts, self._max_num_points).astype(voxels.dtype)
        arrays = {"voxels": voxels, "coordinates": coords, "num_points_per_voxel": counts, "voxel_point_mask": mask}
        return {**arrays, "voxel_num": len(voxels)}

    def generate_multi_gpu(self, points: NDArray, max_voxels: int | None = None) -> dict[str, Any]:
        """As `generate`, with zeros up to `max_voxels` rows."""
        found = self.generate(points, max_voxels)
        count = found.pop("voxel_num")
        spare = (0, (max_voxels or self._max_voxels) - count)
        padded = {name: np.pad(array, [spare] + [(0, 0)] * (array.ndim - 1)) for name, array in found.items()}
        return {**padded, "voxel_num": count}


class TensorView:
    """As much of `cumm.tensorview.Tensor` as users of `Point2VoxelCPU3d` need."""

    def __init__(self, array: NDArray) -> None:
        self._array = array

    shape = property(lambda self: list(self._array.shape))

    def dim(self, axis: int) -> int:
        return self._array.shape[axis]

    def cpu(self) -> TensorView:
        return self

    def numpy(self) -> NDArray:
        return self._array.copy()

    def numpy_view(self) -> NDArray:
        return self._array


class Point2VoxelCPU3d:
    """The generator of spconv 2.x. It takes a `cumm.tensorview` tensor, and its three results have `.numpy()`."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        self._grid = (vsize_xyz, coors_range_xyz, max_num_points_per_voxel, max_num_voxels)
        self.grid_size = cells_along_axes(vsize_xyz, coors_range_xyz)[::-1].tolist()

    def _generate(self, points: Any, fill_with_mean: bool) -> tuple[TensorView, ...]:
        array = points if isinstance(points, np.ndarray) else points.numpy()
        voxels, coords, counts = _voxelize(array, *self._grid, "skip", fill_with_mean)
        return TensorView(voxels.astype(np.float32, copy=False)), TensorView(coords), TensorView(counts)

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[TensorView, ...]:
        return self._generate(points, False)

    def point_to_voxel_empty_mean(self, points: Any, clear_voxels: bool = True) -> tuple[TensorView, ...]:
        return self._generate(points, True)
