"""The five calls for deformable convolution that `maskrcnn_benchmark._C` and `mmcv._ext` share.

Each fills tensors that its caller has made. After those come `columns` or `ones`, which we do not need, and the sizes.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor

from ._convolving import convolve, options_for
from ._extension import conv_gradients

__all__ = [
    "deform_conv_backward_input",
    "deform_conv_backward_parameters",
    "deform_conv_forward",
    "modulated_deform_conv_backward",
    "modulated_deform_conv_forward",
]


def _version_1(
    tensors: tuple[Tensor, Tensor, Tensor],
    kW: int,
    kH: int,
    dW: int,
    dH: int,
    padW: int,
    padH: int,
    dilationW: int,
    dilationH: int,
    group: int,
    deformable_group: int,
    im2col_step: int,
) -> dict[str, Any]:
    return options_for(tensors, kH, kW, dH, dW, padH, padW, dilationH, dilationW, group, deformable_group, False)[0]


def deform_conv_forward(
    input: Tensor, weight: Tensor, offset: Tensor, output: Tensor, columns: Any, ones: Any, *sizes: int, **named: int
) -> None:
    """Version 1. Its sizes put the width first."""
    output.copy_(convolve(input, offset, weight, None, **_version_1((input, offset, weight), *sizes, **named)))


def deform_conv_backward_input(
    input: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_input: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    columns: Any,
    *sizes: int,
    **named: int,
) -> None:
    """The gradients of the input and the offset."""
    options = _version_1((input, offset, weight), *sizes, **named)
    found = conv_gradients(grad_output, input, offset, weight, wanted=("features", "offsets"), **options)
    grad_input.copy_(found["features"])
    grad_offset.copy_(found["offsets"])


def deform_conv_backward_parameters(
    input: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_weight: Tensor,
    columns: Any,
    ones: Any,
    *sizes: Any,
    **named: Any,
) -> None:
    """Adds the weight's gradient, times `scale`, which comes just before `im2col_step`."""
    scale = named.pop("scale") if "scale" in named else sizes[10]
    options = _version_1((input, offset, grad_weight), *sizes[:10], *sizes[11:], **named)
    found = conv_gradients(grad_output, input, offset, grad_weight, wanted=("weight",), **options)
    grad_weight.add_(found["weight"], alpha=scale)


def modulated_deform_conv_forward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Any,
    offset: Tensor,
    mask: Tensor,
    output: Tensor,
    columns: Any,
    *sizes: Any,
    **named: Any,
) -> None:
    """Version 2. Its sizes put the height first, and end in `with_bias`."""
    options, with_bias = options_for((input, offset, weight), *sizes, **named)
    output.copy_(convolve(input, offset, weight, bias if with_bias else None, mask=mask, **options))


def modulated_deform_conv_backward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Any,
    offset: Tensor,
    mask: Tensor,
    columns: Any,
    grad_input: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_offset: Tensor,
    grad_mask: Tensor,
    grad_output: Tensor,
    *sizes: Any,
    **named: Any,
) -> None:
    """All the gradients of version 2."""
    options, with_bias = options_for((input, offset, weight), *sizes, **named)
    found = conv_gradients(grad_output, input, offset, weight, bias if with_bias else None, mask=mask, **options)
    targets = dict(features=grad_input, weight=grad_weight, bias=grad_bias, offsets=grad_offset, mask=grad_mask)
    for name, gradient in found.items():
        targets[name].copy_(gradient)
