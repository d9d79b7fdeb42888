"""Registering the custom ops, with their fake kernels, gradients and autocast rules."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import torch

from .._call import Named, execute
from .._catalog import plain
from .._hosts import check_kind
from .calling import DERIVATIVES, gradients, no_second_derivative, save
from .hosts import HOSTS, kind, open_host
from .inputs import HAS_CUSTOM_OPS, entries, prepare
from .schemas import SCHEMAS, Schema

_TYPES = {"rows": torch.int64, "integers": torch.int32, "floats": torch.float32}


def _device(schema: Schema, inputs: Named) -> torch.device:
    given = [(entry.name, tensor.device) for entry in schema.inputs for tensor in entries(entry, inputs)]
    (first, device), *others = given
    for name, other in others:
        if other != device:
            raise ValueError(f"{name} must be on {device}, as {first} is, but is on {other}")
    return device


def _kernel(schema: Schema, *arguments: Any) -> Any:
    inputs, options, cpu, wanted = schema.parse(arguments)
    device = _device(schema, inputs)
    outputs = execute(schema.op, HOSTS.get((device, cpu)) or open_host(device, cpu), inputs, options, wanted)
    if not schema.op.is_backward and len(wanted) > 1:
        for name, (_, repeats_input) in schema.op.native.shapes(_shapes(schema, inputs), options, plain).items():
            if repeats_input:
                outputs[name] = outputs[name].new_empty(0, *outputs[name].shape[1:])
        if not outputs.keys() >= set(wanted):
            # A schema has no absent outputs, only empty ones.
            outputs = {**schema.named(inputs, _fake(schema, *arguments)), **outputs}
    return schema.result(inputs, outputs)


def _shapes(schema: Schema, inputs: Named) -> dict[str, list[list[Any]]]:
    return {entry.name: [list(tensor.shape) for tensor in entries(entry, inputs)] for entry in schema.inputs}


def _fake(schema: Schema, *arguments: Any) -> Any:
    op, (inputs, options, _, wanted) = schema.op, schema.parse(arguments)
    device, shapes, unknown = _device(schema, inputs), _shapes(schema, inputs), []

    def example(value: Any) -> Any:
        """The value for the inputs that are being traced. Reading it so fixes no size."""
        if isinstance(value, dict):
            return {name: example(entry) for name, entry in value.items()}
        if isinstance(value, (list, tuple)):
            return list(map(example, value))
        if isinstance(value, torch.SymInt) and value.node.hint is None:
            unknown.append(value)
            return 2
        return int(value.node.hint) if isinstance(value, torch.SymInt) else value

    examples = example(shapes), example(options), plain
    if not unknown:
        op.native.check(*examples)
    for entry in schema.inputs:
        for tensor in entries(entry, inputs):
            check_kind(entry.name, tensor, kind(tensor), entry.role)
    if op.is_backward:
        learned = (entry for entry in schema.inputs if entry.name in wanted)
        found = {entry: [tensor.new_empty(tensor.shape) for tensor in entries(entry, inputs)] for entry in learned}
        return schema.result(inputs, {of.name: all if of.is_list else all[0] for of, all in found.items() if all})

    outputs, declared = {}, op.native.shapes(*examples)
    names: Named = {"inputs": shapes, "options": options}
    for output in (output for output in op.outputs if output.name in wanted):
        formulas, repeats_input = declared[output.name]
        if "counted" in formulas and "counted" not in names:
            names["counted"] = torch.library.get_ctx().new_dynamic_size()
        shape = [eval(formula, names) for formula in formulas]
        model = next((entries(entry, inputs)[0] for entry in schema.inputs if entry.name == output.like), None)
        dtype = _TYPES[output.kind] if model is None else model.dtype if model.is_floating_point() else torch.float32
        outputs[output.name] = torch.empty([0, *shape[1:]] if repeats_input else shape, dtype=dtype, device=device)
    return schema.result(inputs, outputs)


def _setup_context(schema: Schema, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    tensors, options, cpu, _ = schema.parse(inputs)
    outputs = schema.named(tensors, output)
    save(ctx, schema.op, tensors, options, cpu, outputs)
    ctx.mark_non_differentiable(*(outputs[name] for name in outputs if name not in DERIVATIVES[schema.name].outputs))


def _backward(schema: Schema, ctx: Any, *grad_outputs: Any) -> tuple[Any, ...]:
    names = DERIVATIVES[schema.name].outputs
    given = {names[name]: gradient for name, gradient in zip(schema.outputs, grad_outputs) if name in names}
    needs = zip(schema.first_inputs, ctx.needs_input_grad)
    wanted = [entry.name for entry, need in needs if (any(need) if entry.is_list else need)]
    found = gradients(ctx, given, wanted)
    tensors = [found.get(of.name) if of.name in wanted or of.is_list else None for of in schema.first_inputs]
    return *tensors, *[None] * (len(ctx.needs_input_grad) - len(tensors))


def _refuse(schema: Schema, *_: Any) -> None:
    raise no_second_derivative(schema.op)


def _under_autocast(schema: Schema, *arguments: Any) -> Any:
    inputs, options, cpu, wanted = schema.parse(arguments)
    _, inputs, _ = prepare(schema.op, inputs, cpu)
    with torch.autocast(_device(schema, inputs).type, enabled=False):
        return schema.result(inputs, schema.call(inputs, options, cpu, wanted))


def _register(schema: Schema) -> None:
    name, op = f"anyops::{schema.name}", schema.op
    # A length that the data decide must be waited for, which a CUDA graph cannot do.
    takes_tags = "tags" in inspect.signature(torch.library.custom_op).parameters and hasattr(
        torch.Tag, "cudagraph_unsafe"
    )
    tags: Named = {"tags": (torch.Tag.cudagraph_unsafe,)} if op.is_counted and takes_tags else {}
    custom_op = torch.library.custom_op(
        name, lambda *arguments: _kernel(schema, *arguments), mutates_args=(), schema=str(schema), **tags
    )
    custom_op.register_fake(lambda *arguments: _fake(schema, *arguments))
    if schema.name in DERIVATIVES:
        custom_op.register_autograd(partial(_backward, schema), setup_context=partial(_setup_context, schema))
    elif op.is_backward:
        custom_op.register_autograd(partial(_refuse, schema))
    if op.is_product:
        # For callers of `torch.ops.anyops`. PyTorch's own rule would lower the coordinates too.
        for key in ("AutocastCPU", "AutocastCUDA"):
            torch.library.impl(name, key, partial(_under_autocast, schema))


if HAS_CUSTOM_OPS:
    for _schema in SCHEMAS.values():
        _register(_schema)
