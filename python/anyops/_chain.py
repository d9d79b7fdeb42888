"""Many sparse convolutions in one trip to the device."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ._call import Named, Step, run
from ._catalog import OPS
from ._dispatch import Array, prepare, untraced
from ._hosts import Host, is_tensor, require_instance
from ._regions import Size
from ._sites import Sites
from ._sparse import Kind, grid_after, keeps_sites, layer_options, new_sites, sparse_conv, sparse_inverse_conv

__all__ = ["ConvLayer", "sparse_conv_chain"]

_CONV = OPS["sparse_conv"]
_PARAMETERS = ("weight", "scale", "bias")
# The features under the key None, and each parameter under its layer's place and its name.
_Arrays = dict[Any, Any]


@dataclass(frozen=True, eq=False)
class ConvLayer:
    """A layer of `sparse_conv_chain`, which checks it: `relu(scale * sparse_conv(...) + bias)`.

    `weight` is float `[Cout, *kernel_size, Cin]`. `scale [Cout]`, `bias [Cout]` and `relu` are each optional. With
    `inverse_of`, it is the `sparse_inverse_conv` that leads back to those sites.

    >>> layer = anyops.ConvLayer(np.float32([[[1]]]), "submanifold", scale=[10], bias=[1], relu=True)
    >>> sites = anyops.Sites([[0, 0], [0, 1]], 1, [4])
    >>> anyops.sparse_conv_chain(np.float32([[2], [-2]]), sites, [layer])[0].tolist()
    [[21.0], [0.0]]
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


def _kernel(layer: ConvLayer) -> Named:
    return dict(
        stride=layer.stride, padding=layer.padding, dilation=layer.dilation, output_padding=layer.output_padding
    )


@untraced
def sparse_conv_chain(
    features: Array, sites: Sites[Array], layers: Iterable[ConvLayer], *, cpu: bool = False
) -> tuple[Array, list[Sites[Array]]]:
    """Runs sparse convolutions one after another, in one call.

    `features [N, Cin]` have a row for each of `sites`. It suits inference: every array gets gradients, but a backward
    pass first runs the layers again, one at a time.

    Gives the last layer's `[M, Cout]` in the type of `features`, or in autocast's, and the `Sites` after each layer.

    Raises what `sparse_conv` does, and TypeError for a layer that is no `ConvLayer`.

    >>> sites, weight = anyops.Sites([[0, 0], [0, 1], [0, 3]], 1, [4]), np.ones((1, 2, 1), np.float32)
    >>> down = anyops.ConvLayer(weight, "regular", stride=2)
    >>> up = anyops.ConvLayer(weight, "regular", stride=2, inverse_of=sites)
    >>> output, stages = anyops.sparse_conv_chain(np.float32([[1], [2], [5]]), sites, [down, up])
    >>> output.tolist(), stages
    ([[3.0], [3.0], [5.0]], [Sites(2 in 1 grids of (2,)), Sites(3 in 1 grids of (4,))])
    """
    require_instance("sites", sites, Sites)
    layers, hosts = list(layers), []
    arrays: _Arrays = {}
    for index, layer in enumerate(layers):
        require_instance(f"layers[{index}]", layer, ConvLayer)
        start = sites if layer.inverse_of is None else layer.inverse_of
        require_instance(f"layers[{index}].inverse_of", start, Sites)
        given = {"features": features, "coords": start._coords, "weight": layer.weight}
        host, given = prepare(_CONV, {**given, "scale": layer.scale, "bias": layer.bias}, cpu)
        arrays.update({(index, name): given[name] for name in _PARAMETERS if given[name] is not None})
        features = arrays[None] = given["features"]
        hosts.append(host)
    if not layers:
        return features, []
    if host is None or None in hosts:
        return _run_apart(arrays, sites, layers, cpu)
    output, later_sites = _run_together(host, arrays, sites, layers)
    if is_tensor(output):
        from ._tensors.calling import with_replayed_gradients

        replay = partial(_run_apart, sites=sites, layers=layers, cpu=cpu)
        output = with_replayed_gradients(output, arrays, lambda arrays: replay(arrays)[0])
    return output, later_sites


def _run_apart(arrays: _Arrays, sites: Sites[Any], layers: list[ConvLayer], cpu: bool) -> tuple[Any, list[Sites[Any]]]:
    rows, later_sites = arrays[None], []
    for index, layer in enumerate(layers):
        weight, scale, bias = (arrays.get((index, name)) for name in _PARAMETERS)
        if layer.inverse_of is None:
            rows, sites = sparse_conv(rows, sites, weight, kind=layer.kind, **_kernel(layer), cpu=cpu)
        else:
            sites = layer.inverse_of
            rows = sparse_inverse_conv(rows, sites, weight, kind=layer.kind, **_kernel(layer), cpu=cpu)
        rows = rows if scale is None else rows * scale
        rows = rows if bias is None else rows + bias
        rows = (rows.relu() if layer.relu else rows).to(arrays[None].dtype)
        later_sites.append(sites)
    return rows, later_sites


def _run_together(
    host: Host, arrays: _Arrays, sites: Sites[Any], layers: list[ConvLayer]
) -> tuple[Any, list[Sites[Any]]]:
    # A stage is the caller's sites, or the place of the layer that makes new ones.
    stage: Sites[Any] | int = sites
    steps: list[Step] = []
    grids: dict[int, Named] = {}
    stages = []
    for index, layer in enumerate(layers):
        stage = stage if layer.inverse_of is None else layer.inverse_of
        inputs: Named = {name: arrays.get((index, name)) for name in _PARAMETERS}
        inputs["features"] = (index - 1, "output") if index else arrays[None]
        if isinstance(stage, Sites):
            grid, inputs["coords"], inputs["memo"] = stage._grid, stage._coords, stage._memo
        else:
            grid, inputs["coords"], inputs["memo"] = grids[stage], (stage, "out_coords"), (stage, "out_memo")
        options = {**layer_options(grid, layer.kind, **_kernel(layer)), "relu": layer.relu}
        if layer.inverse_of is not None:
            options["inverse"] = True
        wanted = ["output"] if index == len(layers) - 1 else []
        if not keeps_sites(options):
            # The new grid follows from the options, so those must be right.
            shapes = {"features": [(0, *inputs["weight"].shape[-1:])], "coords": [(0, 1 + len(grid["spatial_shape"]))]}
            _CONV.native.check({**shapes, "weight": [inputs["weight"].shape]}, options, host.plain)
            stage, grids[index] = index, grid_after(options, inputs["weight"])
            wanted += ["out_coords", "out_memo"]
        steps.append((_CONV.native, inputs, options, wanted))
        stages.append(stage)
    outputs = run(host, steps)
    made = {index: new_sites(grid, outputs[index]) for index, grid in grids.items()}
    return host.cast(outputs[-1]["output"], arrays[None]), [made[at] if isinstance(at, int) else at for at in stages]
