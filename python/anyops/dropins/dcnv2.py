"""The convolution in DCNv2's `_ext`.

The sizes are `kernel_h, kernel_w, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, deformable_group`.

Half precision works too. Where the two paddings differ, the original takes the vertical one for both in the input's
gradient, and ours does not.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor

from ._convolving import convolve, options_for
from ._extension import conv_gradients

__all__ = ["dcn_v2_backward", "dcn_v2_forward"]


def _options(input: Tensor, offset: Tensor, weight: Tensor, sizes: Any) -> dict[str, Any]:
    with_one_group: list[Any] = [*sizes[:-1], 1, sizes[-1], True]
    return options_for((input, offset, weight), *with_one_group)[0]


def dcn_v2_forward(input: Tensor, weight: Tensor, bias: Tensor, offset: Tensor, mask: Tensor, *sizes: int) -> Tensor:
    """`deform_conv` with a mask, a bias, and one group of weights."""
    return convolve(input, offset, weight, bias, mask=mask, **_options(input, offset, weight, sizes))


def dcn_v2_backward(
    input: Tensor, weight: Tensor, bias: Tensor, offset: Tensor, mask: Tensor, grad_output: Tensor, *sizes: int
) -> list[Tensor]:
    """The gradients of `input`, `offset`, `mask`, `weight` and `bias`."""
    found = conv_gradients(
        grad_output, input, offset, weight, bias, mask=mask, **_options(input, offset, weight, sizes)
    )
    return [found[name] for name in ("features", "offsets", "mask", "weight", "bias")]
