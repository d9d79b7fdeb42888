"""Sending a public function's arguments to NumPy's path or PyTorch's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from ._call import Links, execute
from ._hosts import Host, any_tensor, as_array
from ._table import FEATURES, MAPS, OPS, Op, convert_option, list_name

# A NumPy array or a PyTorch tensor.
Array = TypeVar("Array", bound=Any)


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


def flatten(op: Op, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Names each entry of a list, and leaves out absent inputs."""
    flat = {}
    for name, value in inputs.items():
        if name == op.listed:
            flat.update({f"{name}.{index}": entry for index, entry in enumerate(value)})
        elif value is not None or name not in op.optional:
            flat[name] = value
    if op.listed and f"{op.listed}.0" not in flat:
        raise ValueError(f"{op.listed} must have at least one level")
    return flat


def convert_options(op: Op, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: convert_option(name, schema_type, options[name]) for name, schema_type in op.options.items()}


def as_arrays(op: Op, inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: as_array(name, array, op.inputs[list_name(name)] in (FEATURES, MAPS)) for name, array in inputs.items()
    }


def per_axis(value: Any, axes: int) -> Any:
    """One number stands for every axis."""
    return value if isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0 else [value] * axes
