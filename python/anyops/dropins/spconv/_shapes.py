"""The size of a layer's output grid."""

from __future__ import annotations

from collections.abc import Sequence

from anyops._sites import out_shape

Axes = Sequence[int]

_NAMES = ("kind", "spatial_shape", "kernel_size", "stride", "padding", "dilation", "output_padding")


def get_conv_output_size(input_size: Axes, kernel_size: Axes, stride: Axes, padding: Axes, dilation: Axes) -> list[int]:
    """That of a regular kernel. A kernel size of −1 spans its axis."""
    kernel = ("regular", input_size, kernel_size, stride, padding, dilation, [0] * len(input_size))
    return [1 if taps == -1 else size for taps, size in zip(kernel_size, out_shape(dict(zip(_NAMES, kernel))))]


def get_deconv_output_size(
    input_size: Axes, kernel_size: Axes, stride: Axes, padding: Axes, dilation: Axes, output_padding: Axes
) -> list[int]:
    """That of a transposed kernel. As in spconv, the dilation plays no part."""
    kernel = ("transposed", input_size, kernel_size, stride, padding, dilation, output_padding)
    return out_shape(dict(zip(_NAMES, kernel)))
