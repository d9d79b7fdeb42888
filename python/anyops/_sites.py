"""The occupied cells of a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal

from . import _native
from ._catalog import plain
from ._dispatch import Array
from ._hosts import as_array, is_tensor


class Sites(Generic[Array]):
    """The occupied cells of a batch of grids, which go with the rows of sparse features.

    `coords [N, 1 + D]` are integers: a batch index, then a place on each of the D axes of `spatial_shape`, which has
    one to four. The object works from its own copy of them, and keeps the site maps that layers make from it, so layers
    with the same kernel share one. With tensors as features, `coords` must be a tensor on their device.

    Raises TypeError for sizes that are not integers. The first op to use it raises TypeError for such `coords`, and
    ValueError for a wrong shape, a cell outside the grid or, unless `duplicates` is "first", one listed twice.

    >>> sites = anyops.Sites([[0, 0, 1], [0, 1, 2]], batch_size=1, spatial_shape=[2, 3])
    >>> sites
    Sites(2 in 1 grids of (2, 3))
    >>> anyops.sparse_to_dense(np.float32([[5], [7]]), sites).tolist()
    [[[[0.0, 5.0, 0.0], [0.0, 0.0, 7.0]]]]
    """

    def __init__(
        self,
        coords: Array,
        batch_size: int,
        spatial_shape: Sequence[int],
        duplicates: Literal["error", "first"] = "error",
    ) -> None:
        self._given = coords
        self._coords = coords.clone() if is_tensor(coords) else as_array("coords", coords).copy()
        self._grid = {
            "batch_size": plain("sparse_to_dense", "batch_size", batch_size),
            "spatial_shape": plain("sparse_to_dense", "spatial_shape", spatial_shape),
            "duplicates": duplicates,
        }
        # The native module keeps the site maps here.
        self._memo: dict[int, Any] = {}

    @property
    def coords(self) -> Array:
        return self._given

    @property
    def batch_size(self) -> int:
        return self._grid["batch_size"]

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        return tuple(self._grid["spatial_shape"])

    @property
    def duplicates(self) -> Literal["error", "first"]:
        return self._grid["duplicates"]

    def __reduce__(self) -> tuple[Any, ...]:
        # Site maps are device memory, and stay behind. The caller may have changed its own coordinates since.
        return Sites, (self.coords, self.batch_size, self.spatial_shape, self.duplicates), {"_coords": self._coords}

    def __repr__(self) -> str:
        return f"Sites({len(self._coords)} in {self.batch_size} grids of {self.spatial_shape})"


_AXIS = ("spatial_shape", "kernel_size", "stride", "padding", "dilation", "output_padding")
# Python's own functions, so that PyTorch can trace them.
_SIDES = {kind: eval(f"lambda {', '.join(_AXIS)}: {formula}") for kind, formula in _native.output_sides().items()}


def out_shape(kernel: Mapping[str, Any]) -> list[int]:
    """The grid of the sites that a kernel makes."""
    return [_SIDES[kernel["kind"]](*axis) for axis in zip(*[kernel[name] for name in _AXIS])]
