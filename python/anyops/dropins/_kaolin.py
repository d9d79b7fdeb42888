"""The one function that TRELLIS's FlexiCubes takes from Kaolin."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor


def check_tensor(tensor: Tensor, shape: Sequence[int | None], *, throw: bool = True) -> bool:
    """Whether a tensor has a shape, in which None is any size."""
    fits = tensor.dim() == len(shape) and all(wanted in (None, size) for wanted, size in zip(shape, tensor.shape))
    if throw and not fits:
        raise ValueError(f"a tensor must have the shape {list(shape)}, but has {list(tensor.shape)}")
    return fits
