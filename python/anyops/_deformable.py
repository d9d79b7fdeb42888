"""Ops that read maps at learned places. The places get gradients too, and are computed on as float32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._call import Named
from ._dispatch import Array, apply, per_axis

__all__ = ["deform_conv", "deformable_attention"]


def deformable_attention(
    value: Array, level_shapes: Sequence[Sequence[int]] | Array, locations: Array, weights: Array, *, cpu: bool = False
) -> Array:
    """The multi-scale deformable attention of Deformable-DETR. It gives `[B, Q, M * D]`.

    `value` is `[B, S, M, D]`, where S runs through the levels, each of a `(height, width)` in `level_shapes`. Those are
    read on the host, so PyTorch can trace a call only if they are a list. `locations` are `[B, Q, M, L, P, 2]`: x, then
    y, from 0 to 1. `weights` are `[B, Q, M, L, P]`, and are used as given.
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
    """Deformable convolution of `[N, C, H, W]` features: version 1 or, with `mask`, version 2.

    `weight` is `[Cout, C / G, kh, kw]`, as for `conv2d`. With K taps and E groups of offsets, `offsets` are
    `[N, 2 * E * K, h, w]`, y then x for each tap, and `mask` is `[N, E * K, h, w]`. With `slope_at_minus_one`, a sample
    at exactly -1 gives its offset a gradient, as in torchvision.
    """
    inputs = {"features": features, "offsets": offsets, "weight": weight, "bias": bias, "mask": mask}
    options = _geometry(stride=stride, padding=padding, dilation=dilation)
    return apply("deform_conv", inputs, {**options, "slope_at_minus_one": slope_at_minus_one}, cpu)["output"]


def _geometry(stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Named:
    return {"stride": per_axis(stride, 2), "padding": per_axis(padding, 2), "dilation": per_axis(dilation, 2)}


def _levels(level_shapes: Any) -> Named:
    pairs = level_shapes.tolist() if hasattr(level_shapes, "tolist") else level_shapes
    try:
        return {"level_shapes": [side for height, width in pairs for side in (height, width)]}
    except (TypeError, ValueError) as error:
        raise type(error)(f"level_shapes must be a list of (height, width), but is {pairs!r}") from None
