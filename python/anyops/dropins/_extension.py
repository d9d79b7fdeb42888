"""For extensions whose callers wrap them in autograd functions, so that the two passes arrive as separate calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._catalog import OPS
from .._tensors.calling import apply


def pooling_gradient(
    op: str, grad_output: Tensor, features: Tensor | Sequence[int], rois: Tensor, **options: Any
) -> Tensor:
    """The backward pass of a ROI op alone. For a mean, the features' shape will do."""
    if not isinstance(features, Tensor):
        features = grad_output.new_empty(()).expand(*features)
    inputs = {"features": features, "rois": rois, "grad_output": grad_output}
    backward = OPS[op].backward
    assert backward is not None
    return apply(backward, inputs, options, False, ["features"])["features"]
