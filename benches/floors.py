"""The time that no kernel can beat on an H100: the larger of moving the bytes and doing the arithmetic."""

import itertools
import math
from typing import Any

import torch

BYTES_PER_US = 3.0e6
# NVIDIA's figures for the SXM card: plain f32, and f16 on the matrix units.
OPERATIONS_PER_US = {torch.float32: 67e6, torch.float16: 989e6}


def submanifold_pairs(coords: torch.Tensor, spatial_shape: list[int], kernel_size: list[int]) -> int:
    # With room for the kernel after each axis, no neighbour wraps around to another row.
    sides = [side + reach for side, reach in zip(spatial_shape, kernel_size)]
    steps = [math.prod(sides[axis:]) for axis in range(len(sides) + 1)]
    keys = (coords.long() * coords.new_tensor(steps, dtype=torch.long)).sum(1)
    taps = itertools.product(*(range(-(size // 2), size // 2 + 1) for size in kernel_size))
    return sum(int(torch.isin(keys + sum(t * step for t, step in zip(tap, steps[1:])), keys).sum()) for tap in taps)


def floor_us(
    op: str, options: dict[str, Any], inputs: dict[str, torch.Tensor], outputs: dict[str, torch.Tensor]
) -> float:
    """Each input is read once and each output written once. Of a volume, only the windows are read."""
    moved = sum(tensor.nbytes for name, tensor in [*inputs.items(), *outputs.items()] if "volume" not in name)
    operations, dtype = 0, outputs["output"].dtype if "output" in outputs else torch.float32
    if op.startswith("correlation"):
        side = 2 * options["radius"] + 1
        cells = outputs["output"].numel() // side**2 * (side + 1) ** 2
        if op == "correlation_lookup":
            moved += cells * dtype.itemsize
        else:
            operations = 2 * cells * inputs["fmap1"].shape[1]
    passes = 3 if "grad_output" in inputs else 1
    if op == "sparse_conv":
        out_channels, *kernel_size, in_channels = inputs["weight"].shape
        pairs = submanifold_pairs(inputs["coords"], options["spatial_shape"], kernel_size)
        operations = passes * 2 * pairs * in_channels * out_channels
    if op == "deformable_attention":
        operations = passes * 8 * inputs["weights"].numel() * inputs["value"].shape[-1]
    if op == "deform_conv":
        operations = passes * 2 * outputs["output"].numel() * inputs["weight"][0].numel()
    return max(moved / BYTES_PER_US, operations / OPERATIONS_PER_US[dtype])
