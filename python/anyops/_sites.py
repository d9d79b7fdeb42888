"""The occupied cells of a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal

from . import _native
from ._catalog import plain
from ._dispatch import Array
from ._hosts import as_array, is_tensor


class Sites(Generic[Array]):
    """Coordinates `[N, 1 + D]` (a batch index, then the axes) and their grid.

    A cell that is listed twice is an error, unless `duplicates` is "first". The object works from its own copy of
    `coords`, and keeps the site maps that layers make from it, so layers with the same kernel share one.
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
        # Site maps are device memory, and stay behind.
        return Sites, (self.coords, self.batch_size, self.spatial_shape, self.duplicates)

    def __repr__(self) -> str:
        return f"Sites({len(self._coords)} in {self.batch_size} grids of {self.spatial_shape})"


_AXIS = ("spatial_shape", "kernel_size", "stride", "padding", "dilation", "output_padding")
# Python's own functions, so that PyTorch can trace them.
_SIDES = {kind: eval(f"lambda {', '.join(_AXIS)}: {formula}") for kind, formula in _native.output_sides().items()}


def out_shape(kernel: Mapping[str, Any]) -> list[int]:
    """The grid of the sites that a kernel makes."""
    return [_SIDES[kernel["kind"]](*axis) for axis in zip(*[kernel[name] for name in _AXIS])]
