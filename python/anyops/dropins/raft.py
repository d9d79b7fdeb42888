"""The correlation blocks of RAFT's `core/corr.py`.

Both pass gradients to the two maps. The coordinates get none, and RAFT detaches them anyway. A level one cell high or
wide works. Other names, which a fork may have added, come from the repository's file.
"""

from __future__ import annotations

import math
from typing import Literal

import torch
from torch import Tensor

import anyops.torch as ops

__all__ = ["AlternateCorrBlock", "CorrBlock"]


class CorrBlock:
    """The correlation of two `[B,C,H,W]` maps. It keeps volumes while they are within 2 GiB."""

    _method: Literal["auto", "on_demand"] = "auto"

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._pyramid = ops.CorrelationPyramid(fmap1, fmap2, radius, num_levels, method=self._method)

    def __call__(self, coords: Tensor) -> Tensor:
        """The float32 windows `[B,levels·(2·radius+1)²,H,W]` around `coords [B,2,H,W]`."""
        return self._pyramid.lookup(coords).float()

    @staticmethod
    def corr(fmap1: Tensor, fmap2: Tensor) -> Tensor:
        """The finest volume `[B,H,W,1,H,W]`, as an ordinary tensor."""
        return torch.einsum("bcij,bckl->bijkl", fmap1, fmap2).unsqueeze(3) / math.sqrt(fmap1.shape[1])


class AlternateCorrBlock(CorrBlock):
    """The same answers, never from volumes."""

    _method = "on_demand"
