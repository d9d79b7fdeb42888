"""For extensions whose callers wrap them in autograd functions, so that the two passes arrive as separate calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._call import Named, Wanted
from .._catalog import OPS
from .._deformable import _geometry, _levels
from .._tensors.calling import apply


def _gradients(op: str, grad_output: Tensor, inputs: Named, options: Named, wanted: Wanted = None) -> Named:
    """An op's backward pass alone. `wanted` names inputs: by default, all that are given."""
    backward, wanted = OPS[op].backward, wanted or [name for name, given in inputs.items() if given is not None]
    assert backward is not None
    found = apply(backward, {"grad_output": grad_output, **inputs}, options, False, wanted)
    return {name: found[name] for name in wanted}


def pooling_gradient(
    op: str, grad_output: Tensor, features: Tensor | Sequence[int], rois: Tensor, **options: Any
) -> Tensor:
    """The gradient of a ROI op's features. For a mean, their shape will do."""
    if not isinstance(features, Tensor):
        features = grad_output.new_empty(()).expand(*features)
    return _gradients(op, grad_output, {"features": features, "rois": rois}, options, ["features"])["features"]


def attention_gradients(
    grad_output: Tensor, value: Tensor, level_shapes: Any, locations: Tensor, weights: Tensor
) -> Named:
    """The gradients of `deformable_attention`, by the names of its inputs."""
    inputs = {"value": value, "locations": locations, "weights": weights}
    return _gradients("deformable_attention", grad_output, inputs, _levels(level_shapes))


def conv_gradients(
    grad_output: Tensor,
    features: Tensor,
    offsets: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    mask: Tensor | None = None,
    wanted: Wanted = None,
    **geometry: Any,
) -> Named:
    """Those of `deform_conv`, likewise."""
    inputs = {"features": features, "offsets": offsets, "weight": weight, "bias": bias, "mask": mask}
    return _gradients("deform_conv", grad_output, inputs, _geometry(**geometry), wanted)
