"""The correlation of RAFT and DROID-SLAM.

`coords` are `[B, 2, H, W]`: x, then y, in cells of level 0. The output is `[B, levels * (2 * radius + 1)², H, W]`,
and within a window the x offset is the slow index.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ._dispatch import Array, apply

Method = Literal["auto", "volume", "on_demand"]


def correlation_lookup(volumes: Sequence[Array], coords: Array, radius: int, *, cpu: bool = False) -> Array:
    """Reads a bilinear window around each pixel's coordinates from each level's `[B, H, W, h, w]` volume."""
    return apply("correlation_lookup", {"volume": volumes, "coords": coords}, {"radius": radius}, cpu)["output"]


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
) -> Array:
    """`correlation_lookup` in the pyramid of the products of `[B, C, H, W]` and `[B, C, h, w]` maps.

    `scale` is 1 / sqrt(C) by default. With `ii` and `jj`, entry `e` of `coords` joins frame `ii[e]` of `fmap1` to
    frame `jj[e]` of `fmap2`. For many lookups in the same maps, see `CorrelationPyramid`.
    """
    options = dict(radius=radius, levels=levels, scale=scale, method=method, ii=ii, jj=jj)
    return apply("correlation", {"fmap1": fmap1, "fmap2": fmap2, "coords": coords}, options, cpu)["output"]
