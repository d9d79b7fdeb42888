"""The ops as PyTorch's custom ops or, before 2.4, as functions of autograd."""

from __future__ import annotations

from typing import Any

import torch

from .._call import Links, execute
from .._dispatch import flatten
from .._table import OPS, Op, list_name
from ._gradients import Tensors, gradients, save, with_gradients
from ._hosts import host_of
from ._shapes import output_shapes
from ._tensors import HAS_CUSTOM_OPS, PRODUCTS, check, is_compiling, output_type, prepare

BACKWARD = {
    op.name: op.backward() for op in OPS.values() if op.gradients and op.name not in ("box_iou", "dense_to_sparse")
}


def apply(op: Op, inputs: dict[str, Any], options: dict[str, Any], cpu: bool, links: Links | None) -> Tensors:
    tensors = prepare(op, inputs)
    if links is not None and not is_compiling():
        # A custom op takes only tensors, so the site maps ride on one. Where it is copied, they are made again.
        tensors["coords"]._anyops_links = links  # type: ignore[attr-defined]
    if op.gradients and not HAS_CUSTOM_OPS:
        return with_gradients(op, tensors, options, cpu, lambda: _compute(op, tensors, options, cpu))
    return run(op, tensors, options, cpu)


def run(op: Op, inputs: Tensors, options: dict[str, Any], cpu: bool) -> Tensors:
    if not HAS_CUSTOM_OPS:
        return _compute(op, inputs, options, cpu)
    arguments = [*_positional(op, inputs), *(options[name] for name in op.options), cpu]
    return _named(op, inputs, getattr(torch.ops.anyops, op.name).default(*arguments))


def _compute(op: Op, inputs: Tensors, options: dict[str, Any], cpu: bool) -> Tensors:
    coords = inputs.get("coords")
    outputs = execute(op, host_of(inputs, cpu), inputs, options, getattr(coords, "_anyops_links", {}))
    if coords is not None and "out_coords" in op.outputs and "out_coords" not in outputs:
        # The sites are the input's, which a custom op may not return.
        outputs["out_coords"] = coords.new_empty((0, coords.shape[1]), dtype=torch.int32)
    return outputs


def _is_backward(op: Op) -> bool:
    return "grad_output" in op.inputs


def _output_names(op: Op, inputs: Tensors) -> list[str]:
    return [f"grad_{name}" for name in inputs if list_name(name) in op.gradients] if _is_backward(op) else [*op.outputs]


def _positional(op: Op, named: dict[str, Any]) -> list[Any]:
    """Inputs, or their gradients, in the schema's order."""
    listed = [value for name, value in named.items() if list_name(name) == op.listed]
    return [listed if name == op.listed else named.get(name) for name in op.inputs]


def _named(op: Op, inputs: Tensors, result: Any) -> Tensors:
    return dict(zip(_output_names(op, inputs), [result] if isinstance(result, torch.Tensor) else result))


def _register(op: Op) -> None:
    def parse(arguments: tuple[Any, ...]) -> tuple[Tensors, dict[str, Any], bool]:
        inputs = flatten(op, dict(zip(op.inputs, arguments)))
        return inputs, dict(zip(op.options, arguments[len(op.inputs) :])), arguments[-1]

    def returned(outputs: list[torch.Tensor]) -> Any:
        return outputs if _is_backward(op) else outputs[0] if len(outputs) == 1 else tuple(outputs)

    def kernel(*arguments: Any) -> Any:
        inputs, options, cpu = parse(arguments)
        check(op, inputs)
        outputs = _compute(op, inputs, options, cpu)
        return returned([outputs[name] for name in _output_names(op, inputs)])

    def under_autocast(*arguments: Any) -> Any:
        inputs, options, cpu = parse(arguments)
        tensors = prepare(op, inputs)
        with torch.autocast(next(iter(tensors.values())).device.type, enabled=False):
            return returned(list(run(op, tensors, options, cpu).values()))

    def fake(*arguments: Any) -> Any:
        inputs, options, _ = parse(arguments)
        first, likes = next(iter(inputs.values())), [op.like(name, inputs) for name in _output_names(op, inputs)]
        try:
            shapes = [like.shape for like in likes] if _is_backward(op) else output_shapes(op, inputs, options)
        except (IndexError, ValueError):
            given = {name: list(tensor.shape) for name, tensor in inputs.items()}
            raise ValueError(f"an input of {op.name} has the wrong number of axes: the shapes are {given}") from None
        return returned([first.new_empty(shape, dtype=output_type(like)) for shape, like in zip(shapes, likes)])

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tensors, options, cpu = parse(inputs)
        save(ctx, op, tensors, options, cpu, _named(op, tensors, output))

    def backward(ctx: Any, grad_output: torch.Tensor, *_: Any) -> tuple[Any, ...]:
        return *_positional(op, gradients(ctx, grad_output)), *[None] * (len(op.options) + 1)

    tensors = [f"Tensor{'[]' * (name == op.listed)}{'?' * (name in op.optional)} {name}" for name in op.inputs]
    # The grid of a backward pass may come from a tensor's shape, which is symbolic while it is traced.
    types = {name: kind.replace("int", "SymInt") if name in _SYMBOLIC else kind for name, kind in op.options.items()}
    parameters = [*tensors, *(f"{kind} {name}" for name, kind in types.items()), "bool cpu"]
    results = "Tensor[]" if _is_backward(op) else f"({', '.join(['Tensor'] * len(op.outputs))})"
    schema = f"({', '.join(parameters)}) -> {results}"
    custom_op = torch.library.custom_op(f"anyops::{op.name}", kernel, mutates_args=(), schema=schema)
    custom_op.register_fake(fake)
    if op.gradients and not _is_backward(op):
        custom_op.register_autograd(backward, setup_context=setup_context)
    if op.name in PRODUCTS:
        # For callers of `torch.ops.anyops`. PyTorch's own rule would lower the coordinates too.
        for key in ("AutocastCPU", "AutocastCUDA"):
            torch.library.impl(f"anyops::{op.name}", key, under_autocast)


_SYMBOLIC = ("batch_size", "spatial_shape")

if HAS_CUSTOM_OPS:
    for _op in [*OPS.values(), *BACKWARD.values()]:
        _register(_op)
