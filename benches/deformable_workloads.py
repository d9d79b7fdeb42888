#!/usr/bin/env python3
"""Writes full-size workloads for the deformable ops as case files, for race.py. About 0.6 GB in all.

Samples lie a few cells from a reference point, and neighbours drift alike, as in a trained network. They keep clear of
whole positions, where the slope jumps, so that every peer's gradient can be compared.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from case_files import write_case
from numpy.random import Generator

LEVELS = [[100, 167], [50, 84], [25, 42], [13, 21]]  # An 800×1333 image at strides 8 to 64.
SIZES = np.array(LEVELS)[:, None, ::-1]
BATCH, HEADS, DEPTH, POINTS = 2, 8, 32, 4

# The op, its options and its inputs.
Workload = tuple[str, dict[str, Any], dict[str, np.ndarray]]


def normal(rng: Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def centres(height: int, width: int) -> np.ndarray:
    """The middle of each cell, `[H·W,2]`: x then y, from 0 to 1."""
    return (np.indices((height, width)).reshape(2, -1).T[:, ::-1] + 0.5) / [width, height]


def drift(rng: Generator, points: np.ndarray, *shape: int) -> np.ndarray:
    """Smooth fields of unit variance at `points [n,2]`, as `[n,*shape]`."""
    count = int(np.prod(shape))
    return (2**0.5 * np.sin(points @ rng.normal(0, 12, (2, count)) + rng.uniform(0, 7, count))).reshape(-1, *shape)


def off_whole(places: np.ndarray) -> np.ndarray:
    return np.floor(places) + np.clip(places % 1, 0.002, 0.998)


def spokes() -> np.ndarray:
    """Each head looks its own way, and its points go outward from 1 to 4: `[M,1,P,2]`."""
    angle = np.arange(HEADS) * 2 * np.pi / HEADS
    return np.stack([np.cos(angle), np.sin(angle)], -1)[:, None, None] * np.arange(1, POINTS + 1)[:, None]


def attention(rng: Generator, places: np.ndarray, train: bool) -> Workload:
    """`places [B,Q,M,L,P,2]` are in cells of each level."""
    weights = np.exp(normal(rng, *places.shape[:-1]))
    inputs = {
        "value": normal(rng, BATCH, int(SIZES.prod(-1).sum()), HEADS, DEPTH),
        "locations": (off_whole(places) + 0.5) / SIZES,
        "weights": weights / weights.sum((-2, -1), keepdims=True),
    }
    if train:
        inputs["grad_output"] = normal(rng, BATCH, places.shape[1], HEADS * DEPTH)
    return "deformable_attention", {"level_shapes": LEVELS}, inputs


def encoder(rng: Generator, train: bool) -> Workload:
    """Every cell of every level is a query, and looks round its own place on all four levels."""
    points = np.vstack([centres(*level) for level in LEVELS])
    shape = (HEADS, len(LEVELS), POINTS, 2)
    offsets = np.stack(
        [spokes() + drift(rng, points, *shape) + 0.5 * normal(rng, len(points), *shape) for _ in range(BATCH)]
    )
    return attention(rng, points[:, None, None, None] * SIZES - 0.5 + offsets, train)


def decoder(rng: Generator, train: bool, queries: int = 900, objects: int = 30) -> Workload:
    """Queries are boxes in no order, mostly crowding round a few objects. Each looks within about its own box."""

    def draw(count: int) -> np.ndarray:
        shape = (BATCH, count, 2)
        return np.concatenate([rng.uniform(0.05, 0.95, shape), np.exp(rng.uniform(-3.5, -0.5, shape))], -1)

    near = draw(objects)[:, rng.integers(0, objects, queries)]
    near = near + 0.1 * np.tile(near[..., 2:], 2) * normal(rng, BATCH, queries, 4)
    boxes = np.where(rng.random((BATCH, queries, 1)) < 0.7, near, draw(queries))[:, :, None, None, None]
    offsets = (spokes() + normal(rng, BATCH, queries, HEADS, len(LEVELS), POINTS, 2)) / POINTS
    return attention(rng, (boxes[..., :2] + offsets * boxes[..., 2:] / 2) * SIZES - 0.5, train)


def conv(rng: Generator, train: bool, batch: int, channels: int, height: int, width: int, bias: bool) -> Workload:
    """A modulated 3×3 layer that keeps its input's shape."""
    offsets = 1.5 * drift(rng, centres(height, width), batch, 18).transpose(1, 2, 0).reshape(batch, 18, height, width)
    inputs = {
        "features": np.maximum(normal(rng, batch, channels, height, width), 0),
        "offsets": off_whole(offsets + 0.5 * normal(rng, *offsets.shape)),
        "mask": 1 / (1 + np.exp(normal(rng, batch, 9, height, width))),
        "weight": normal(rng, channels, channels, 3, 3) / (9 * channels) ** 0.5,
    }
    if bias:
        inputs["bias"] = normal(rng, channels)
    if train:
        inputs["grad_output"] = normal(rng, batch, channels, height, width)
    return "deform_conv", {"padding": [1, 1]}, inputs


WORKLOADS: dict[str, Callable[[Generator], Workload]] = {
    "attention-encoder": lambda rng: encoder(rng, False),
    "attention-encoder-train": lambda rng: encoder(rng, True),
    "attention-decoder": lambda rng: decoder(rng, False),
    "attention-decoder-train": lambda rng: decoder(rng, True),
    # ResNet-50 at stride 16, on two 800×1333 images.
    "dcn-resnet": lambda rng: conv(rng, False, 2, 256, 50, 84, bias=False),
    "dcn-resnet-train": lambda rng: conv(rng, True, 2, 256, 50, 84, bias=False),
    # CenterNet's DLA-34 at stride 4, on 512×512 images: one to detect, 16 to train.
    "dcn-centernet": lambda rng: conv(rng, False, 1, 64, 128, 128, bias=True),
    "dcn-centernet-train": lambda rng: conv(rng, True, 16, 64, 128, 128, bias=True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name in args.only:
        op, options, inputs = WORKLOADS[name](np.random.default_rng(args.seed))
        floats = {key: np.asarray(value, np.float32) for key, value in inputs.items()}
        write_case(args.out, name, op, options, floats)
