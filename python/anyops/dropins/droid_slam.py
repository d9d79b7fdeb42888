"""`droid_backends`, and the blocks of DROID-SLAM's `modules/corr.py`.

A name that a fork has added to either comes from the real module, if that imports. We differ from the original thus:

- `ba` solves in float32 on a device, and not in float64 on the host. An index of `t1` or more, or an `eta` of the wrong
  length, is an error. A NaN pivot leaves the poses as they were, a free pose without edges stays put, and with `t0` =
  `t1` only depths move.
- The functions that take indices read them on the host, and so refuse to be traced.
- `CorrBlock` keeps its volumes in our memory, and has no `corr_pyramid`.
- `altcorr_backward` gives the true gradient. The original with `ii` and `jj` leaves out the factor 1/16.
- `AltCorrBlock` returns the maps' type. Before 2025 the original returned float32.
- Correlations are summed in float32. In half precision the original rounds every step, so results differ by a few of
  its steps.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import anyops.torch as ops

from ._droid_geometry import ba, depth_filter, frame_distance, iproj, projmap
from ._tracing import refuse_tracing

__all__ = [
    "AltCorrBlock",
    "CorrBlock",
    "CorrSampler",
    "altcorr_backward",
    "altcorr_forward",
    "ba",
    "corr_index_backward",
    "corr_index_forward",
    "depth_filter",
    "frame_distance",
    "iproj",
    "projmap",
]

# The original divides each map by 4.
_SCALE = 1 / 16


def _gradients(
    forward: Callable[..., list[Tensor]], inputs: list[Tensor], rest: list[Any], grad: Tensor
) -> list[Tensor]:
    with torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        (output,) = forward(*leaves, *rest)
        return list(torch.autograd.grad(output, leaves, grad.reshape(output.shape)))


def _rows(batch: int, count: int, index: Any) -> Tensor:
    """The rows of a flattened `[batch, count]` that `index` picks from each entry, by PyTorch's rules of indexing."""
    if isinstance(index, Tensor):
        refuse_tracing("a tensor of frames or edges, which the host reads")
    rows = torch.arange(batch * count, device="cpu").view(batch, count)
    return rows[:, index.cpu() if isinstance(index, Tensor) else index].flatten()


def corr_index_forward(volume: Tensor, coords: Tensor, radius: int) -> list[Tensor]:
    """The windows `[B,D,D,H,W]` of a volume `[B,H,W,h,w]` around `coords [B,2,H,W]`, where D = 2·radius + 1."""
    return [ops.correlation_lookup([volume], coords, radius).unflatten(1, (2 * radius + 1,) * 2)]


def corr_index_backward(volume: Tensor, coords: Tensor, corr_grad: Tensor, radius: int) -> list[Tensor]:
    """The gradient of `corr_index_forward` in the volume."""
    return _gradients(corr_index_forward, [volume], [coords, radius], corr_grad)


def altcorr_forward(fmap1: Tensor, fmap2: Tensor, coords: Tensor, *edges_and_radius: Any) -> list[Tensor]:
    """Windows of correlation without a volume, by either signature that DROID-SLAM has had.

    - `(fmap1 [B,F,C,H,W], fmap2, coords [B,E,2,H,W], ii, jj, radius)` gives `[B,E,D,D,H,W]`, scaled by 1/16.
    - `(fmap1 [B,H,W,C], fmap2, coords [B,S,H,W,2], radius)` gives `[B,S,D²,H,W]`, unscaled. RAFT has this one too.
    """
    *edges, radius = edges_and_radius
    batch, count = coords.shape[:2]
    if edges:
        (ii, jj), scale, window = edges, _SCALE, [2 * radius + 1] * 2
    else:
        fmap1, fmap2, coords = fmap1.movedim(-1, 1)[:, None], fmap2.movedim(-1, 1)[:, None], coords.movedim(-1, 2)
        ii = jj = [0] * count
        scale, window = 1.0, [(2 * radius + 1) ** 2]
    windows = ops.correlation(
        fmap1.flatten(0, 1),
        fmap2.flatten(0, 1),
        coords.flatten(0, 1),
        radius,
        1,
        scale=scale,
        method="on_demand",
        ii=_rows(batch, fmap1.shape[1], ii),
        jj=_rows(batch, fmap2.shape[1], jj),
    )
    return [windows.view(batch, count, *window, *coords.shape[-2:])]


def altcorr_backward(
    fmap1: Tensor, fmap2: Tensor, coords: Tensor, corr_grad: Tensor, *edges_and_radius: Any
) -> list[Tensor]:
    """The gradients of `altcorr_forward` in both maps. The signature without edges adds zeros for `coords`."""
    grads = _gradients(altcorr_forward, [fmap1, fmap2], [coords, *edges_and_radius], corr_grad)
    return grads if len(edges_and_radius) > 1 else [*grads, torch.zeros_like(coords)]


class CorrSampler:
    """`corr_index_forward`, called as an autograd function."""

    @staticmethod
    def apply(volume: Tensor, coords: Tensor, radius: int) -> Tensor:
        return corr_index_forward(volume, coords, radius)[0]


def _lookup(pyramid: ops.CorrelationPyramid, coords: Tensor) -> Tensor:
    return pyramid.lookup(coords.movedim(-1, 2).flatten(0, 1)).unflatten(0, coords.shape[:2])


class CorrBlock:
    """The volumes of the edges between two `[B,E,C,H,W]` maps. `cat` and indexing edit them in place."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 3) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._pyramid = ops.CorrelationPyramid(
            fmap1.flatten(0, 1), fmap2.flatten(0, 1), radius, num_levels, scale=_SCALE, method="volume"
        )

    def __call__(self, coords: Tensor) -> Tensor:
        """The windows `[B,E,levels·D²,H,W]` around `coords [B,E,H,W,2]`."""
        return _lookup(self._pyramid, coords)

    def cat(self, other: CorrBlock) -> CorrBlock:
        self._pyramid = self._pyramid.append(other._pyramid)
        return self

    def __getitem__(self, index: Any) -> CorrBlock:
        self._pyramid = self._pyramid.select(_rows(1, len(self._pyramid), index))
        return self

    @staticmethod
    def corr(fmap1: Tensor, fmap2: Tensor) -> Tensor:
        """The finest volume `[B,E,H,W,H,W]`, as an ordinary tensor."""
        return torch.einsum("becij,beckl->beijkl", fmap1 / 4, fmap2 / 4)


class AltCorrBlock:
    """Correlation between any two of the frames `[B,F,C,H,W]`, without volumes."""

    def __init__(self, fmaps: Tensor, num_levels: int = 4, radius: int = 3) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._batch, self._count = fmaps.shape[:2]
        frames = fmaps.flatten(0, 1)
        self._frames = ops.CorrelationPyramid(frames, frames, radius, num_levels, scale=_SCALE, method="on_demand")

    def __call__(self, coords: Tensor, ii: Tensor, jj: Tensor) -> Tensor:
        """As a `CorrBlock` of the frames `ii` and `jj`. Coordinates `[B,E,H,W,S,2]` add a last axis of S."""
        edges = self._frames.pair(_rows(self._batch, self._count, ii), _rows(self._batch, self._count, jj))
        if coords.dim() == 6:
            return torch.stack([_lookup(edges, one) for one in coords.unbind(-2)], dim=-1)
        return _lookup(edges, coords)
