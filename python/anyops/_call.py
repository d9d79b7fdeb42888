"""One trip to a device, and the ops that it carries."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _capture, _native
from ._hosts import Host
from ._native import Value
from ._table import FEATURES, MAPS, Op, list_name

log = logging.getLogger("anyops")

Values = dict[str, Value]
_Result = TypeVar("_Result")


@dataclass
class Link:
    """A site map, with the outputs `map`, `out_coords` and `out_sites`, and the `coords` that it starts from."""

    values: Values
    # The call that computes it, until that has finished.
    pending: object


# The site maps made from one set of sites, by host and kernel.
Links = dict[tuple[Any, ...], Link]


class Call:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.native = _native.Call(host.engine)
        self.steps: list[_capture.Step] = []
        self._token = object()
        self._new_links: list[Link] = []

    def put(self, name: str, array: Any, role: str, is_half: bool = False) -> Value:
        dtype = role if role not in (FEATURES, MAPS) else "float16" if is_half else "float32"
        return self._allocating(self.host.put, self.native, name, array, dtype, role == MAPS)

    def add(self, op: str, inputs: Values, options: dict[str, Any]) -> Values:
        step = _capture.Step(op, inputs, options)
        self.steps.append(step)
        step.outputs = self._allocating(self.native.run, op, inputs, options)
        return step.outputs

    def _allocating(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        try:
            return work(*arguments)
        except MemoryError:
            if not self.host.make_room():
                raise
        return work(*arguments)

    def link(self, links: Links, kernel: dict[str, Any], coords: Any, after: Link | None = None) -> Link:
        """The map of a kernel on the caller's `coords`, or on the output sites of the map `after`."""
        key = (self.host.key, *(tuple(value) if isinstance(value, list) else value for value in kernel.values()))
        link = links.get(key)
        if link is None or link.pending not in (None, self._token):
            if after is None:
                inputs = {"coords": self.put("coords", coords, "int32")}
            else:
                inputs = {"coords": after.values["out_coords"], "sites": after.values["out_sites"]}
            values = {"coords": inputs["coords"], **self.add("site_map", inputs, kernel)}
            link = links[key] = Link(values, self._token)
            self._new_links.append(link)
        return link

    def finish(self) -> None:
        self.host.wait_for_inputs()
        self.native.finish()
        for link in self._new_links:
            link.pending = None
        if log.isEnabledFor(logging.DEBUG):
            for step in self.steps:
                log.debug("%s ran on %s", step.op, self.host.engine.adapter if self.host.engine else "the CPU")


@contextmanager
def calling(host: Host) -> Iterator[Call]:
    with host.turn():
        call = Call(host)
        try:
            yield call
        except Exception:
            _capture.write(call.steps, host, has_failed=True)
            raise
        _capture.write(call.steps, host, has_failed=False)


def kernel_of(options: Mapping[str, Any], weight: Any = None) -> dict[str, Any]:
    """The options of the site map that a layer follows."""
    axes = len(options["spatial_shape"])
    if weight is not None and weight.ndim != axes + 2:
        raise ValueError(
            f"weight must have the shape [Cout, *kernel_size, Cin], with the {axes} axes of spatial_shape, "
            f"but has {list(weight.shape)}"
        )
    shared = ["batch_size", "spatial_shape", "duplicates", "stride", "padding", "dilation"]
    return {
        **{name: options[name] for name in shared},
        "kind": options.get("kind", "regular"),
        "output_padding": options.get("output_padding", [0] * axes),
        "kernel_size": options["kernel_size"] if weight is None else list(weight.shape[1:-1]),
    }


def makes_new_sites(options: Mapping[str, Any]) -> bool:
    return options.get("kind") != "submanifold" and not options.get("inverse")


def execute(op: Op, host: Host, inputs: Mapping[str, Any], options: dict[str, Any], links: Links) -> dict[str, Any]:
    """Runs one op. A layer that makes no new sites has no `out_coords`."""
    features = [name for name in inputs if op.takes_features(name)]
    is_half = bool(features) and host.is_half(inputs[features[0]])
    unsent = ["coords"] if op.follows_site_map else []
    if "grad_output" in inputs and op.needs_only_shapes(options):
        unsent = features[1:]
        options = {**options, "shapes": [list(inputs[name].shape) for name in unsent], "shaped": unsent}
    with calling(host) as call:
        sent = (name for name in inputs if name not in unsent)
        values = {name: call.put(name, inputs[name], op.role(name), is_half) for name in sent}
        outputs = {}
        if op.follows_site_map:
            link = call.link(links, kernel_of(options, inputs.get("weight")), inputs["coords"])
            values.update(coords=link.values["coords"], map=link.values["map"])
            outputs = {"out_coords": link.values["out_coords"]} if makes_new_sites(options) else {}
        if op.name == "nms_owner":
            outputs = call.add("nms", values, {**options, "owner": True})
        else:
            outputs.update(call.add(op.name, values, options))
        call.finish()
        wanted = (name for name in outputs if list_name(name) in op.outputs)
        likes = {name: op.like(name, inputs) for name in wanted}
        return {name: host.fetch(outputs[name], like) for name, like in likes.items() if like is not None}
