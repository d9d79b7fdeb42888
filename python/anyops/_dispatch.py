"""Sending a public function's arguments to NumPy's path or PyTorch's."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ._call import Links, execute
from ._hosts import Host, any_tensor, as_array
from ._table import OPS, Op, convert_option

# A NumPy array or a PyTorch tensor.
Array = TypeVar("Array", bound=Any)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def apply(
    name: str, inputs: Mapping[str, Any], options: Mapping[str, Any], cpu: bool, links: Links | None = None
) -> dict[str, Any]:
    op = OPS[name]
    flat, options = flatten(op, inputs), convert_options(op, options)
    if any_tensor(flat.values()):
        from .torch import _library

        return _library.apply(op, flat, options, bool(cpu), links)
    return execute(op, Host(cpu), as_arrays(op, flat), options, {} if links is None else links)


def host_for(op: Op, inputs: dict[str, Any], cpu: bool) -> tuple[Host, dict[str, Any]]:
    """For work that is not one op: the inputs' host, and the inputs as it takes them."""
    if any_tensor(inputs.values()):
        from .torch import _hosts, _tensors

        inputs = _tensors.prepare(op, inputs)
        return _hosts.host_of(inputs, cpu), inputs
    return Host(cpu), as_arrays(op, inputs)


def untraced(function: _Function) -> _Function:
    """Keeps `torch.compile` out of work that is not one op: it would trace our plumbing, piece by piece."""
    chosen = function

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        nonlocal chosen
        # Until the tracer is imported nothing traces, and `disable` would import it, which takes seconds.
        if chosen is function and "torch._dynamo" in sys.modules and hasattr(sys.modules["torch"], "compiler"):
            chosen = sys.modules["torch"].compiler.disable(function)
        return chosen(*arguments, **options)

    return cast(_Function, call)


def flatten(op: Op, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Names each entry of a list, and leaves out absent inputs."""
    flat = {}
    for name, value in inputs.items():
        if name == op.listed:
            if isinstance(value, Mapping) or not isinstance(value, Iterable):
                raise TypeError(f"{name} must be a list of levels, but is a {type(value).__name__}")
            flat.update({f"{name}.{index}": entry for index, entry in enumerate(value)})
        elif value is not None or name not in op.optional:
            flat[name] = value
    if op.listed and f"{op.listed}.0" not in flat:
        raise ValueError(f"{op.listed} must have at least one level")
    return flat


def convert_options(op: Op, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: convert_option(name, schema_type, options[name]) for name, schema_type in op.options.items()}


def as_arrays(op: Op, inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: as_array(name, array, op.takes_features(name)) for name, array in inputs.items()}


def per_axis(value: Any, axes: int) -> Any:
    """One number stands for every axis."""
    is_number = isinstance(value, int) or not (isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0)
    return [value] * axes if is_number else value
