"""The correlation of RAFT and DROID-SLAM.

`coords` are `[B, 2, H, W]`: x, then y, in cells of level 0. The output is `[B, levels * (2 * radius + 1)², H, W]`,
and within a window the x offset is the slow index.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ._dispatch import Array, apply
from ._dispatch import levels as _levels

__all__ = ["correlation", "correlation_lookup"]

Method = Literal["auto", "volume", "on_demand"]


def correlation_lookup(volumes: Sequence[Array], coords: Array, radius: int, *, cpu: bool = False) -> Array:
    """Reads a bilinear window around each pixel's coordinates from each level's `[B, H, W, h, w]` volume."""
    inputs = {"volume": _levels("volume", volumes), "coords": coords}
    return apply("correlation_lookup", inputs, {"radius": radius}, cpu)["output"]


def correlation(
    fmap1: Array,
    fmap2: Array,
    coords: Array,
    radius: int,
    levels: int,
    *,
    scale: float | None = None,
    method: Method = "auto",
    ii: Sequence[int] | Array | None = None,
    jj: Sequence[int] | Array | None = None,
    cpu: bool = False,
    volume_budget: int | None = None,
) -> Array:
    """`correlation_lookup` in the pyramid of the products of `[B, C, H, W]` and `[B, C, h, w]` maps.

    `scale` is 1 / sqrt(C) by default. With `ii` and `jj`, entry `e` of `coords` joins frame `ii[e]` of `fmap1` to
    frame `jj[e]` of `fmap2`. The method "auto" builds volumes if they take at most `volume_budget` bytes, 16 MiB by
    default. For many lookups in the same maps, see `CorrelationPyramid`.
    """
    options = dict(radius=radius, levels=levels, scale=scale, method=method, ii=ii, jj=jj, volume_budget=volume_budget)
    return apply("correlation", {"fmap1": fmap1, "fmap2": fmap2, "coords": coords}, options, cpu)["output"]
