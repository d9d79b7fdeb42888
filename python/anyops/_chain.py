"""Many sparse convolutions in one trip to the device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ._call import Link, Links, calling, kernel_of, makes_new_sites
from ._dispatch import Array, host_for, untraced
from ._hosts import Host, is_tensor, require_instance
from ._regions import Size
from ._sites import Sites, out_shape
from ._sparse import Kind, layer_options, sparse_conv, sparse_inverse_conv
from ._table import FEATURES, FLOATS, INTEGERS, OPS

_CONV = OPS["sparse_conv"]
_PARAMETERS = {"weight": FEATURES, "scale": FLOATS, "bias": FLOATS}
_CHAIN = replace(
    _CONV, inputs={"features": FEATURES, "coords": INTEGERS, **_PARAMETERS}, gradients=("features", *_PARAMETERS)
)


@dataclass(frozen=True, eq=False)
class ConvLayer:
    """`relu(scale * sparse_conv(...) + bias)`, each of the three being optional.

    With `inverse_of`, it is the `sparse_inverse_conv` that leads back to those sites.
    """

    weight: Any
    kind: Kind
    stride: Size = 1
    padding: Size = 0
    dilation: Size = 1
    output_padding: Size = 0
    scale: Any = None
    bias: Any = None
    relu: bool = False
    inverse_of: Sites[Any] | None = None


@dataclass
class _Stage:
    """The caller's sites, or those that the map `after` makes."""

    grid: dict[str, Any]
    links: Links
    sites: Sites[Any] | None = None
    after: Link | None = None

    @staticmethod
    def of(sites: Sites[Any]) -> _Stage:
        return _Stage(sites._grid, sites._links, sites)


@untraced
def sparse_conv_chain(
    features: Array, sites: Sites[Array], layers: Iterable[ConvLayer], *, cpu: bool = False
) -> tuple[Array, list[Sites[Array]]]:
    """Runs layers one after another, in one call. Gives the last one's features, and the sites after each.

    It suits inference: a backward pass first runs the layers again, one at a time.
    """
    require_instance("sites", sites, Sites)
    layers, inputs = list(layers), {"features": features, "coords": sites._coords}
    for index, layer in enumerate(layers):
        require_instance(f"layers[{index}]", layer, ConvLayer)
        given = (name for name in _PARAMETERS if name == "weight" or getattr(layer, name) is not None)
        inputs.update({f"{name}.{index}": getattr(layer, name) for name in given})
        if layer.inverse_of is not None:
            require_instance(f"layers[{index}].inverse_of", layer.inverse_of, Sites)
            inputs[f"coords.{index}"] = layer.inverse_of._coords
    host, inputs = host_for(_CHAIN, inputs, cpu)
    output, later_sites = _run_together(host, inputs, sites, layers)
    if is_tensor(output):
        from .torch._gradients import with_replayed_gradients

        replay = partial(_run_apart, sites=[sites, *later_sites], layers=layers, cpu=cpu)
        output = with_replayed_gradients(output, inputs, replay)
    return output, later_sites


def _run_apart(inputs: dict[str, Any], sites: list[Sites[Any]], layers: list[ConvLayer], cpu: bool) -> Any:
    rows = inputs["features"]
    for index, layer in enumerate(layers):
        weight, scale, bias = (inputs.get(f"{name}.{index}") for name in _PARAMETERS)
        kernel = {name: getattr(layer, name) for name in ("kind", "stride", "padding", "dilation", "output_padding")}
        if layer.inverse_of is None:
            rows, _ = sparse_conv(rows, sites[index], weight, **kernel, cpu=cpu)
        else:
            rows = sparse_inverse_conv(rows, layer.inverse_of, weight, **kernel, cpu=cpu)
        rows = rows if scale is None else rows * scale
        rows = rows if bias is None else rows + bias
        rows = (rows.relu() if layer.relu else rows).to(inputs["features"].dtype)
    return rows


def _run_together(
    host: Host, inputs: dict[str, Any], sites: Sites[Any], layers: Sequence[ConvLayer]
) -> tuple[Any, list[Sites[Any]]]:
    is_half = host.is_half(inputs["features"])
    with calling(host) as call:
        rows, stage, stages = call.put("features", inputs["features"], FEATURES, is_half), _Stage.of(sites), []
        for index, layer in enumerate(layers):
            stage = stage if layer.inverse_of is None else _Stage.of(layer.inverse_of)
            options = layer_options(_CONV, stage.grid, {**vars(layer), "inverse": layer.inverse_of is not None})
            kernel = kernel_of(options, inputs[f"weight.{index}"])
            link = call.link(stage.links, kernel, stage.sites and stage.sites._coords, stage.after)
            values = {"features": rows, "coords": link.values["coords"], "map": link.values["map"]}
            for name, role in _PARAMETERS.items():
                if f"{name}.{index}" in inputs:
                    values[name] = call.put(name, inputs[f"{name}.{index}"], role, is_half)
            rows = call.add("sparse_conv", values, {**options, "relu": bool(layer.relu)})["output"]
            if makes_new_sites(options):
                grid = {**stage.grid, "spatial_shape": out_shape(kernel), "duplicates": "error"}
                stage = _Stage(grid, {}, after=link)
            stages.append(stage)
        call.finish()

        found = []
        for stage in stages:
            if stage.sites is None:
                assert stage.after is not None
                stage.sites = Sites(host.fetch(stage.after.values["out_coords"], "int32"), **stage.grid)
                stage.sites._links = stage.links
            found.append(stage.sites)
        return host.fetch(rows, inputs["features"]), found
