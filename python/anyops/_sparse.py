"""The ops on sparse voxels: `[N, C]` features, with a row for each of their `Sites`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ._call import Named
from ._catalog import plain
from ._dispatch import Array, apply, per_axis
from ._hosts import as_array, copy_of, is_tensor, require_instance
from ._regions import Size
from ._sites import Sites, out_shape

__all__ = ["Pairs", "Voxels", "dense_to_sparse", "indice_pairs", "sparse_to_dense", "voxelize"]
__all__ += ["sparse_conv", "sparse_inverse_conv", "sparse_max_pool"]

Kind = Literal["submanifold", "regular", "transposed"]


class Voxels(NamedTuple):
    """`voxels [V, max_points, F]`, int32 `coords [V, 3]` as `z y x`, int32 `counts [V]`, and `means [V, F]`."""

    voxels: Any
    coords: Any
    counts: Any
    means: Any


class Pairs(NamedTuple):
    """The output's sites, int32 `counts [K]`, and int32 `pairs [2, K, N]`: input rows, then output rows, then -1."""

    sites: Sites[Any]
    counts: Any
    pairs: Any


def voxelize(
    points: Array,
    voxel_size: Sequence[float],
    range: Sequence[float],
    max_points: int,
    max_voxels: int,
    *,
    at_capacity: Literal["skip", "stop"] = "skip",
    cpu: bool = False,
) -> Voxels:
    """Groups `[P, F]` points by cell, as spconv does. `voxel_size` is `x y z`, and `range` is `x0 y0 z0 x1 y1 z1`."""
    limits = dict(max_points=max_points, max_voxels=max_voxels, at_capacity=at_capacity)
    return Voxels(**apply("voxelize", {"points": points}, {"voxel_size": voxel_size, "range": range, **limits}, cpu))


def layer_options(grid: Named, kind: str | None, **sizes: Size) -> Named:
    axes, options = len(grid["spatial_shape"]), {**grid} if kind is None else {**grid, "kind": kind}
    for name, size in sizes.items():
        options[name] = size if type(size) is tuple else per_axis(size, axes)
    return options


def keeps_sites(options: Named) -> bool:
    return options.get("kind") == "submanifold" or "inverse" in options


def grid_after(options: Named, weight: Any = None) -> Named:
    """The grid of the sites that a layer has made."""
    axes = len(options["spatial_shape"])
    kernel = {
        "kind": options.get("kind", "regular"),
        "spatial_shape": options["spatial_shape"],
        "output_padding": [0] * axes,
    }
    if weight is not None:
        kernel["kernel_size"] = list((weight if is_tensor(weight) else as_array("weight", weight)).shape[1:-1])
    for name in ("kernel_size", "stride", "padding", "dilation", "output_padding"):
        if name in options:
            kernel[name] = plain("indice_pairs", name, options[name])
    return {"batch_size": options["batch_size"], "spatial_shape": out_shape(kernel), "duplicates": "error"}


def new_sites(grid: Named, outputs: Named) -> Sites[Any]:
    # The op's own array may share memory with the map, so it is the caller who gets the copy.
    sites, coords = object.__new__(Sites), outputs["out_coords"]
    sites._given, sites._coords, sites._grid, sites._memo = copy_of(coords), coords, grid, outputs.get("out_memo", {})
    return sites


def _grid(sites: Sites[Any]) -> Named:
    require_instance("sites", sites, Sites)
    return sites._grid


def _layer(op: str, sites: Sites[Any], inputs: Named, options: Named, cpu: bool) -> tuple[Any, Sites[Any]]:
    inputs = {**inputs, "coords": sites._coords, "memo": sites._memo}
    if keeps_sites(options):
        return apply(op, inputs, options, cpu, ("output",))["output"], sites
    outputs = apply(op, inputs, options, cpu, ("output", "out_coords", "out_memo"))
    return outputs["output"], new_sites(grid_after(options, inputs.get("weight")), outputs)


def indice_pairs(
    sites: Sites[Array],
    kernel_size: Size,
    *,
    kind: Kind,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    output_padding: Size = 0,
    cpu: bool = False,
) -> Pairs:
    """The pairs of input and output rows that each offset of a kernel links, for a convolution of your own."""
    kernel = dict(stride=stride, padding=padding, dilation=dilation, output_padding=output_padding)
    options = layer_options(_grid(sites), kind, kernel_size=kernel_size, **kernel)
    found = apply("indice_pairs", {"coords": sites._coords}, options, cpu)
    return Pairs(
        sites if keeps_sites(options) else new_sites(grid_after(options), found), found["pair_counts"], found["pairs"]
    )


def sparse_conv(
    features: Array,
    sites: Sites[Array],
    weight: Array,
    bias: Array | None = None,
    *,
    kind: Kind,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    output_padding: Size = 0,
    cpu: bool = False,
) -> tuple[Array, Sites[Array]]:
    """Convolves with `weight [Cout, *kernel_size, Cin]`. A submanifold layer gives back the same `sites`."""
    kernel = dict(stride=stride, padding=padding, dilation=dilation, output_padding=output_padding)
    options = layer_options(_grid(sites), kind, **kernel)
    return _layer("sparse_conv", sites, {"features": features, "weight": weight, "bias": bias}, options, cpu)


def sparse_inverse_conv(
    features: Array,
    sites: Sites[Array],
    weight: Array,
    bias: Array | None = None,
    *,
    kind: Kind = "regular",
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    output_padding: Size = 0,
    cpu: bool = False,
) -> Array:
    """Goes back along the links of an earlier layer, which took these `sites` and options.

    `features` lie on that layer's output sites, and the result lies on `sites`.
    """
    kernel = dict(stride=stride, padding=padding, dilation=dilation, output_padding=output_padding)
    options = {**layer_options(_grid(sites), kind, **kernel), "inverse": True}
    return _layer("sparse_conv", sites, {"features": features, "weight": weight, "bias": bias}, options, cpu)[0]


def sparse_max_pool(
    features: Array,
    sites: Sites[Array],
    kernel_size: Size,
    *,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    cpu: bool = False,
) -> tuple[Array, Sites[Array]]:
    """The largest of each window's features. Empty cells do not count as 0."""
    kernel = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    return _layer("sparse_max_pool", sites, {"features": features}, layer_options(_grid(sites), None, **kernel), cpu)


def sparse_to_dense(features: Array, sites: Sites[Array], *, cpu: bool = False) -> Array:
    """`[batch_size, C, *spatial_shape]`, with zeros in the empty cells."""
    grid, inputs = _grid(sites), {"features": features, "coords": sites._coords, "memo": sites._memo}
    return apply("sparse_to_dense", inputs, grid, cpu)["output"]


def dense_to_sparse(dense: Array, *, cpu: bool = False) -> tuple[Array, Sites[Array]]:
    """The cells of `[B, C, *spatial_shape]` in which any channel is not zero, in ascending order."""
    found = apply("dense_to_sparse", {"dense": dense}, {}, cpu)
    batch_size, _, *spatial_shape = (dense if is_tensor(dense) else as_array("dense", dense)).shape
    return found["output"], Sites(found["out_coords"], batch_size, spatial_shape)
