"""The shapes of each op's outputs, for fake tensors."""

from __future__ import annotations

from typing import Any

import torch

from .._call import makes_new_sites
from .._table import Op


def output_shapes(op: Op, inputs: dict[str, torch.Tensor], options: dict[str, Any]) -> list[list[Any]]:
    shapes = {name: list(tensor.shape) for name, tensor in inputs.items()}
    first = next(iter(shapes.values()))
    if "rois" in shapes:
        return [[shapes["rois"][0], first[1], *options["output_size"]]]
    if op.name.startswith("box_iou"):
        return [[first[0], shapes["b"][0]]]
    if op.name.startswith("correlation"):
        levels = options.get("levels", len(shapes) - 1)
        batch, _, height, width = shapes["coords"]
        return [[batch, levels * (2 * options["radius"] + 1) ** 2, height, width]]
    if op.name == "nms_owner":
        return [first[:1]]
    if op.name == "sparse_to_dense":
        return [[options["batch_size"], first[1], *options["spatial_shape"]]]

    is_counted = "coords" not in shapes or makes_new_sites(options)
    rows = torch.library.get_ctx().new_dynamic_size() if is_counted else shapes["coords"][0]
    if "boxes" in shapes:
        return [[rows]] * len(op.outputs)
    if op.name == "voxelize":
        return [[rows, options["max_points"], first[1]], [rows, 3], [rows], [rows, first[1]]]
    if op.name == "dense_to_sparse":
        return [[rows, first[1]], [rows, len(first) - 1]]
    if op.name == "indice_pairs":
        offsets = torch.Size(options["kernel_size"]).numel()
        return [[rows, first[1]], [offsets], [2, offsets, first[0]]]
    channels = shapes["weight"][0] if "weight" in shapes else first[1]
    return [[rows, channels], [rows if is_counted else 0, shapes["coords"][1]]]
