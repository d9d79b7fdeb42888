"""The backward passes, for both custom ops and `autograd.Function`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .._table import OPS, Op, list_name

Tensors = dict[str, torch.Tensor]


def save(ctx: Any, op: Op, inputs: Tensors, options: dict[str, Any], cpu: bool, outputs: Tensors) -> None:
    saved = dict(inputs)
    if op.name == "dense_to_sparse":
        batch_size, _, *spatial_shape = inputs["dense"].shape
        options = {"batch_size": batch_size, "spatial_shape": spatial_shape, "duplicates": "error"}
        saved = {"coords": outputs["out_coords"]}
    elif op.needs_only_shapes(options):
        # One element stands in, so that the input can be freed, or changed in place.
        for name in (name for name in inputs if list_name(name) in op.gradients):
            saved[name] = inputs[name].new_empty(()).expand(inputs[name].shape)
    ctx.call = op, list(saved), options, cpu
    ctx.save_for_backward(*saved.values())


def gradients(ctx: Any, grad_output: torch.Tensor) -> Tensors:
    """The gradients of the inputs that `save` was given, by their names."""
    from ._library import BACKWARD, run

    op, names, options, cpu = ctx.call
    saved = dict(zip(names, ctx.saved_tensors))
    if op.name == "box_iou":
        return _box_iou_gradients(grad_output, saved, options["offset"])
    if op.name == "dense_to_sparse":
        return {"dense": run(OPS["sparse_to_dense"], {"features": grad_output, **saved}, options, cpu)["output"]}
    found = run(BACKWARD[op.name], {"grad_output": grad_output, **saved}, options, cpu)
    return {name.removeprefix("grad_"): gradient for name, gradient in found.items()}


def _box_iou_gradients(grad_output: torch.Tensor, boxes: Tensors, offset: float) -> Tensors:
    """By autograd through the formula, which is no work for a custom kernel."""
    create_graph, dtype = torch.is_grad_enabled(), torch.promote_types(grad_output.dtype, torch.float32)
    with torch.enable_grad():
        a, b = (boxes[name].to(dtype, copy=True).requires_grad_() for name in "ab")
        area_a, area_b = ((box[:, 2] - box[:, 0] + offset) * (box[:, 3] - box[:, 1] + offset) for box in (a, b))
        sides = (torch.min(a[:, None, 2:], b[:, 2:]) - torch.max(a[:, None, :2], b[:, :2]) + offset).clamp(min=0)
        common = sides[..., 0] * sides[..., 1]
        union = area_a[:, None] + area_b - common
        iou = common / union.masked_fill(union == 0, 1)
        found = torch.autograd.grad(iou, (a, b), grad_output.to(iou.dtype), create_graph=create_graph)
    return {name: gradient.to(boxes[name].dtype) for name, gradient in zip("ab", found)}


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        op, ctx.names, options, cpu, compute = call
        outputs = compute()
        save(ctx, op, dict(zip(ctx.names, tensors)), options, cpu, outputs)
        return tuple(outputs[name] for name in op.outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: torch.Tensor, *_: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        found = gradients(ctx, grad_output)
        return None, *(found.get(name) for name in ctx.names)


def with_gradients(
    op: Op, inputs: Tensors, options: dict[str, Any], cpu: bool, compute: Callable[[], Tensors]
) -> Tensors:
    """The outputs of `compute`, which autograd takes for those of the op."""
    return dict(zip(op.outputs, _Function.apply((op, list(inputs), options, cpu, compute), *inputs.values())))


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *tensors: torch.Tensor) -> torch.Tensor:
        output, ctx.names, ctx.replay = call
        ctx.save_for_backward(*tensors)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        leaves = [
            tensor.detach().requires_grad_(is_wanted)
            for tensor, is_wanted in zip(ctx.saved_tensors, ctx.needs_input_grad[1:])
        ]
        with torch.enable_grad():
            output = ctx.replay(dict(zip(ctx.names, leaves)))
        found = iter(torch.autograd.grad(output, [leaf for leaf in leaves if leaf.requires_grad], grad_output))
        return None, *(next(found) if leaf.requires_grad else None for leaf in leaves)


def with_replayed_gradients(
    output: torch.Tensor, inputs: Tensors, replay: Callable[[Tensors], torch.Tensor]
) -> torch.Tensor:
    """`output`, with the gradients of `replay`, which computes the same and runs only if they are asked for."""
    if not torch.is_grad_enabled() or not any(tensor.requires_grad for tensor in inputs.values()):
        return output
    return _Replayed.apply((output, list(inputs), replay), *inputs.values())
