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
    """Reads a bilinear window around each pixel's coordinates, from each level of its own volumes.

    `volumes` is a list of float `[B, H, W, h, w]`, which get gradients. `coords [B, 2, H, W]` are x, then y, in cells
    of level 0, and are halved for each later level. Cells off the plane are 0.

    Gives `[B, levels * (2 * radius + 1)², H, W]` in the type of the first level. In a window, x is the slow index.

    Raises ValueError for no levels, shapes that do not fit each other or a negative radius, and TypeError for volumes
    that are not floats.

    >>> volume = np.float32([[1, 2, 3], [4, 5, 6], [7, 8, 9]]).reshape(1, 1, 1, 3, 3)
    >>> anyops.correlation_lookup([volume], [[[[2]], [[1]]]], radius=1).flatten().tolist()
    [2.0, 5.0, 8.0, 3.0, 6.0, 9.0, 0.0, 0.0, 0.0]
    """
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
    """`correlation_lookup` in the pyramid of two maps' products. For many lookups, see `CorrelationPyramid`.

    `fmap1 [B, C, H, W]` and `fmap2 [B, C, h, w]` are floats, and get gradients. `coords [B, 2, H, W]` are x, then y, in
    `fmap2`. `scale` is 1 / sqrt(C) by default. With `ii` and `jj`, entry `e` of `coords` joins frame `ii[e]` of `fmap1`
    to frame `jj[e]` of `fmap2`. The method "auto" builds volumes if they take at most `volume_budget` bytes, 16 MiB by
    default.

    Gives `[B, levels * (2 * radius + 1)², H, W]` in the type of `fmap1`, or in autocast's.

    Raises ValueError for shapes that do not fit each other, a level without cells, or an edge that names no frame, and
    TypeError for maps that are not floats.

    >>> fmap1, fmap2 = np.float32([[[[10]]]]), np.float32([[[[1, 2], [3, 4]]]])
    >>> anyops.correlation(fmap1, fmap2, np.zeros((1, 2, 1, 1)), radius=0, levels=2).flatten().tolist()
    [10.0, 25.0]
    """
    options = dict(radius=radius, levels=levels, scale=scale, method=method, ii=ii, jj=jj, volume_budget=volume_budget)
    return apply("correlation", {"fmap1": fmap1, "fmap2": fmap2, "coords": coords}, options, cpu)["output"]
