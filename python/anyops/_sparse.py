"""The ops on sparse voxels: `[N, C]` features, with a row for each of their `Sites`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ._call import kernel_of, makes_new_sites
from ._dispatch import Array, apply, convert_options, per_axis
from ._hosts import is_tensor, require_instance
from ._regions import Size
from ._sites import Sites, out_shape
from ._table import OPS, Op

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


def layer_options(op: Op, grid: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    axes = len(grid["spatial_shape"])
    sizes = {name: per_axis(value, axes) for name, value in arguments.items() if op.options.get(name) == "int[]"}
    return convert_options(op, {**arguments, **sizes, **grid})


def _layer(name: str, sites: Sites[Any], cpu: bool, **arguments: Any) -> tuple[dict[str, Any], Sites[Any]]:
    """An op's outputs, and the sites that they lie on."""
    op = OPS[name]
    require_instance("sites", sites, Sites)
    options = layer_options(op, sites._grid, arguments)
    inputs = {name: sites._coords if name == "coords" else arguments[name] for name in op.inputs}
    outputs = apply(name, inputs, options, cpu, sites._links)
    if not makes_new_sites(options):
        return outputs, sites
    weight = inputs.get("weight")
    kernel = kernel_of(options, weight if weight is None or is_tensor(weight) else np.asarray(weight))
    return outputs, Sites(outputs["out_coords"], sites.batch_size, out_shape(kernel))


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
    kernel = dict(kind=kind, stride=stride, padding=padding, dilation=dilation, output_padding=output_padding)
    found, out_sites = _layer("indice_pairs", sites, cpu, kernel_size=kernel_size, **kernel)
    return Pairs(out_sites, found["pair_counts"], found["pairs"])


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
    kernel = dict(kind=kind, stride=stride, padding=padding, dilation=dilation, output_padding=output_padding)
    found, out_sites = _layer(
        "sparse_conv", sites, cpu, features=features, weight=weight, bias=bias, inverse=False, **kernel
    )
    return found["output"], out_sites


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
    kernel = dict(kind=kind, stride=stride, padding=padding, dilation=dilation, output_padding=output_padding)
    found, _ = _layer("sparse_conv", sites, cpu, features=features, weight=weight, bias=bias, inverse=True, **kernel)
    return found["output"]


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
    found, out_sites = _layer("sparse_max_pool", sites, cpu, features=features, **kernel)
    return found["output"], out_sites


def sparse_to_dense(features: Array, sites: Sites[Array], *, cpu: bool = False) -> Array:
    """`[batch_size, C, *spatial_shape]`, with zeros in the empty cells."""
    require_instance("sites", sites, Sites)
    return apply("sparse_to_dense", {"features": features, "coords": sites._coords}, sites._grid, cpu)["output"]


def dense_to_sparse(dense: Array, *, cpu: bool = False) -> tuple[Array, Sites[Array]]:
    """The cells of `[B, C, *spatial_shape]` in which any channel is not zero, in ascending order."""
    found = apply("dense_to_sparse", {"dense": dense}, {}, cpu)
    batch_size, _, *spatial_shape = dense.shape if is_tensor(dense) else np.shape(dense)
    return found["output"], Sites(found["out_coords"], batch_size, spatial_shape)
