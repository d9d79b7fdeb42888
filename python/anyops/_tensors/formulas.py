"""Gradients that are better written with PyTorch than as kernels. These have second derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch

from .._call import Named
from .._catalog import OPS, Op


class Formula(NamedTuple):
    learned: tuple[str, ...]
    # The name of the gradient of each output that has one.
    outputs: dict[str, str]
    reads_values: bool
    # It takes what a backward pass does, and a way to run another op.
    gradients: Callable[[Named, Named, Callable[[Op, Named, Named], Named]], Named]


def _box_iou(given: Named, options: Named, _: object) -> Named:
    offset, grad_iou = options["offset"], given["grad_iou"]
    dtype = torch.promote_types(torch.promote_types(given["a"].dtype, given["b"].dtype), torch.float32)
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        a, b = (given[name].to(dtype, copy=True).requires_grad_() for name in "ab")
        area_a, area_b = ((box[:, 2] - box[:, 0] + offset) * (box[:, 3] - box[:, 1] + offset) for box in (a, b))
        sides = (torch.min(a[:, None, 2:], b[:, 2:]) - torch.max(a[:, None, :2], b[:, :2]) + offset).clamp(min=0)
        common = sides[..., 0] * sides[..., 1]
        union = area_a[:, None] + area_b - common
        iou = common / union.masked_fill(union == 0, 1)
        found = torch.autograd.grad(iou, (a, b), grad_iou.to(iou.dtype), create_graph=create_graph)
    return {name: gradient.to(given[name].dtype) for name, gradient in zip("ab", found)}


def _dense_to_sparse(given: Named, _: Named, apply: Callable[[Op, Named, Named], Named]) -> Named:
    batch_size, _channels, *spatial_shape = given["dense"].shape
    rows = {"features": given["grad_output"], "coords": given["out_coords"]}
    return {
        "dense": apply(OPS["sparse_to_dense"], rows, {"batch_size": batch_size, "spatial_shape": spatial_shape})[
            "output"
        ]
    }


FORMULAS = {
    "box_iou": Formula(("a", "b"), {"iou": "grad_iou"}, True, _box_iou),
    "dense_to_sparse": Formula(("dense",), {"output": "grad_output"}, False, _dense_to_sparse),
}
