"""The occupied cells of a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal

from ._call import Links
from ._dispatch import Array
from ._hosts import as_array, is_tensor
from ._table import convert_option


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
            "batch_size": convert_option("batch_size", "int", batch_size),
            "spatial_shape": convert_option("spatial_shape", "int[]", spatial_shape),
            "duplicates": duplicates,
        }
        self._links: Links = {}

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


def out_shape(kernel: Mapping[str, Any]) -> list[int]:
    """The grid of the sites that a regular or transposed kernel makes."""
    names = ["spatial_shape", "kernel_size", "stride", "padding", "dilation", "output_padding"]
    axes = list(zip(*(kernel[name] for name in names)))
    if kernel["kind"] == "transposed":
        return [(n - 1) * s - 2 * p + k + extra for n, k, s, p, _, extra in axes]
    return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d, _ in axes]
