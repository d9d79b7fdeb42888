"""Ops that read maps at learned places. The places get gradients too, and are computed on as float32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._call import Named
from ._dispatch import Array, apply, per_axis
from ._rows import flat_rows

__all__ = ["deform_conv", "deformable_attention"]


def deformable_attention(
    value: Array, level_shapes: Sequence[Sequence[int]] | Array, locations: Array, weights: Array, *, cpu: bool = False
) -> Array:
    """The multi-scale deformable attention of Deformable-DETR: weighted sums of bilinear samples.

    `value [B, S, M, D]` holds floats, and S runs through L levels, each of a `(height, width)` in `level_shapes`. Those
    are read on the host, so PyTorch can trace a call only if they are a list. `locations [B, Q, M, L, P, 2]` are x,
    then y, from 0 to 1. `weights [B, Q, M, L, P]` are used as given. All three arrays get gradients.

    Gives `[B, Q, M * D]` in the type of `value`.

    Raises ValueError if the shapes do not fit each other or the levels do not add up to S, and TypeError for a `value`
    that is not floats.

    >>> value = np.float32([1, 2, 3, 4]).reshape(1, 4, 1, 1)
    >>> locations = np.float32([[0.75, 0.25], [0.5, 0.75]]).reshape(1, 1, 1, 1, 2, 2)  # On 2, and between 3 and 4.
    >>> anyops.deformable_attention(value, [(2, 2)], locations, [[[[[10, 1]]]]]).tolist()
    [[[23.5]]]
    """
    inputs = {"value": value, "locations": locations, "weights": weights}
    return apply("deformable_attention", inputs, _levels(level_shapes), cpu)["output"]


def deform_conv(
    features: Array,
    offsets: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    mask: Array | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    slope_at_minus_one: bool = False,
    cpu: bool = False,
) -> Array:
    """Deformable convolution: version 1 or, with `mask`, version 2.

    `features [N, C, H, W]`, `weight [Cout, C / G, kh, kw]` and `bias [Cout]` are floats, as for `conv2d`. With K taps
    and E groups of offsets, `offsets` are `[N, 2 * E * K, h, w]`, y then x for each tap, and `mask` is
    `[N, E * K, h, w]`. Every array gets gradients. With `slope_at_minus_one`, a sample at exactly -1 gives its offset
    one, as in torchvision.

    Gives `[N, Cout, h, w]` in the type of `features`, or in autocast's.

    Raises ValueError if the shapes do not fit each other or a stride or dilation is below 1, and TypeError for
    features, a weight or a bias that are not floats.

    >>> features, weight = np.float32([[[[2, 4, 8]]]]), np.float32([[[[10]]]])
    >>> offsets = np.float32([[[[0, 0, 0]], [[0.5, 1, 1]]]])  # To the right, where the last sample leaves the map.
    >>> anyops.deform_conv(features, offsets, weight).tolist()
    [[[[30.0, 80.0, 0.0]]]]
    """
    inputs = {"features": features, "offsets": offsets, "weight": weight, "bias": bias, "mask": mask}
    options = _geometry(stride=stride, padding=padding, dilation=dilation)
    return apply("deform_conv", inputs, {**options, "slope_at_minus_one": slope_at_minus_one}, cpu)["output"]


def _geometry(stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Named:
    return {"stride": per_axis(stride, 2), "padding": per_axis(padding, 2), "dilation": per_axis(dilation, 2)}


def _levels(level_shapes: Any) -> Named:
    return {"level_shapes": flat_rows("level_shapes", level_shapes, 2)}
