"""Each op's inputs, options and outputs, under their case-file names."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

# What an input is converted to.
FEATURES = "features"  # float16 if the op's first such input is, and otherwise float32
MAPS = "maps"  # the same, in either memory order
FLOATS = "float32"
INTEGERS = "int32"
LABELS = "labels"  # any numbers, which are only compared for equality


@dataclass(frozen=True)
class Op:
    name: str
    inputs: Mapping[str, str]
    # Each option's type, as PyTorch's schemas write it.
    options: Mapping[str, str]
    # For each output, an integer type or the input whose type it takes.
    outputs: Mapping[str, str]
    gradients: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    # An input that is a list. Its entries go by the names `name.0`, `name.1` and so on.
    listed: str | None = None
    # Whether the gradients need only the shapes of their inputs.
    is_linear: bool = False
    follows_site_map: bool = False

    def role(self, name: str) -> str:
        """What an input, or an entry of a list, is converted to."""
        return self.inputs[list_name(name)]

    def takes_features(self, name: str) -> bool:
        return self.role(name) in (FEATURES, MAPS)

    def needs_only_shapes(self, options: Mapping[str, Any]) -> bool:
        return self.is_linear and options.get("mode") != "max"

    def like(self, output: str, inputs: Mapping[str, Any]) -> Any:
        """The name of an output's integer type, or the input whose type it takes: None if that is absent."""
        if output.startswith("grad_"):
            return inputs.get(output.removeprefix("grad_"))
        like = self.outputs[output]
        return inputs[f"{like}.0"] if like == self.listed else inputs.get(like, like)

    def backward(self) -> Op:
        inputs = {"grad_output": FEATURES, **self.inputs}
        outputs = {f"grad_{name}": name for name in self.gradients}
        return replace(self, name=f"{self.name}_backward", inputs=inputs, outputs=outputs)


def list_name(name: str) -> str:
    """`features` for both `features` and `features.2`."""
    return name.partition(".")[0]


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        # A mask would pass for the indices 0 and 1.
        raise TypeError("a truth value is no integer")
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise OverflowError("it does not fit 64 bits")
    return number


_CONVERTERS: dict[str, Callable[[Any], Any]] = {"int": _integer, "float": float, "bool": bool, "str": str}


def convert_option(name: str, schema_type: str, value: Any) -> Any:
    """A NumPy or PyTorch number as a plain one, and any sequence as a list."""
    if value is None and schema_type.endswith("?"):
        return None
    convert = _CONVERTERS[schema_type.rstrip("[]?")]
    try:
        if "[]" not in schema_type:
            return convert(value)
        return [convert(entry) for entry in (value.tolist() if hasattr(value, "tolist") else value)]
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} cannot be {value!r}: {error}") from None
    except OverflowError as error:
        raise ValueError(f"{name} cannot be {value!r}: {error}") from None


def _roi_op(name: str, options: Mapping[str, str], is_linear: bool = True, listed: str | None = None) -> Op:
    inputs, outputs = {"features": MAPS, "rois": FLOATS}, {"output": "features"}
    options = {"output_size": "int[]", **options}
    return Op(name, inputs, options, outputs, gradients=("features",), is_linear=is_linear, listed=listed)


def _nms_op(name: str, output: str, **options: str) -> Op:
    caps = dict.fromkeys(["max_candidates_per_group", "max_output_per_group", "max_output"], "int?")
    options = {"iou_threshold": "float", **options, "inclusive": "bool", "score_threshold": "float?", **caps}
    inputs = {"boxes": FLOATS, "scores": FLOATS, "groups": LABELS}
    return Op(name, inputs, options, {output: "int64"}, optional=("scores", "groups"))


_SCALE = {"spatial_scale": "float"}
_SAMPLES = {"sampling_ratio": "int", "aligned": "bool"}
_LEVELS = {"spatial_scales": "float[]", **_SAMPLES, "canonical_size": "float", "canonical_level": "int"}
_GRID = {"batch_size": "int", "spatial_shape": "int[]", "duplicates": "str"}
_KERNEL = {"stride": "int[]", "padding": "int[]", "dilation": "int[]"}
_KIND = {"kind": "str", "output_padding": "int[]"}
_SPARSE_OUTPUTS = {"output": "features", "out_coords": "int32"}

_OPS = [
    _roi_op("roi_align", {**_SCALE, **_SAMPLES, "mode": "str"}),
    _roi_op("multi_scale_roi_align", _LEVELS, listed="features"),
    _roi_op("roi_align_rotated", {**_SCALE, **_SAMPLES}),
    _roi_op("roi_pool", _SCALE, is_linear=False),
    _roi_op("crop_and_resize", {**_SCALE, "dialect": "str"}),
    _nms_op("nms", "keep", offset="float"),
    _nms_op("nms_owner", "owner", offset="float"),
    _nms_op("nms_rotated", "keep"),
    Op(
        "soft_nms",
        {"boxes": FLOATS, "scores": FLOATS},
        {"method": "str", "iou_threshold": "float", "sigma": "float", "min_score": "float", "offset": "float"},
        {"keep": "int64", "scores": "scores"},
    ),
    Op("box_iou", {"a": FLOATS, "b": FLOATS}, {"offset": "float"}, {"iou": "a"}, gradients=("a", "b")),
    Op("box_iou_rotated", {"a": FLOATS, "b": FLOATS}, {"common_area": "bool"}, {"iou": "a"}),
    Op(
        "voxelize",
        {"points": FLOATS},
        {"voxel_size": "float[]", "range": "float[]", "max_points": "int", "max_voxels": "int", "at_capacity": "str"},
        {"voxels": "points", "coords": "int32", "counts": "int32", "means": "points"},
    ),
    Op(
        "indice_pairs",
        {"coords": INTEGERS},
        {**_GRID, "kernel_size": "int[]", **_KERNEL, **_KIND},
        {"out_coords": "int32", "pair_counts": "int32", "pairs": "int32"},
    ),
    Op(
        "sparse_conv",
        {"features": FEATURES, "coords": INTEGERS, "weight": FEATURES, "bias": FLOATS},
        {**_GRID, **_KERNEL, **_KIND, "inverse": "bool"},
        _SPARSE_OUTPUTS,
        gradients=("features", "weight", "bias"),
        optional=("bias",),
        follows_site_map=True,
    ),
    Op(
        "sparse_max_pool",
        {"features": FEATURES, "coords": INTEGERS},
        {**_GRID, "kernel_size": "int[]", **_KERNEL},
        _SPARSE_OUTPUTS,
        gradients=("features",),
        follows_site_map=True,
    ),
    Op(
        "sparse_to_dense",
        {"features": FEATURES, "coords": INTEGERS},
        _GRID,
        {"output": "features"},
        gradients=("features",),
        is_linear=True,
    ),
    Op("dense_to_sparse", {"dense": FEATURES}, {}, {"output": "dense", "out_coords": "int32"}, gradients=("dense",)),
    Op(
        "correlation_lookup",
        {"volume": FEATURES, "coords": FLOATS},
        {"radius": "int"},
        {"output": "volume"},
        gradients=("volume",),
        listed="volume",
        is_linear=True,
    ),
    Op(
        "correlation",
        {"fmap1": FEATURES, "fmap2": FEATURES, "coords": FLOATS},
        {"radius": "int", "levels": "int", "scale": "float?", "method": "str", "ii": "int[]?", "jj": "int[]?"},
        {"output": "fmap1"},
        gradients=("fmap1", "fmap2"),
    ),
]

OPS = {op.name: op for op in _OPS}
