"""The pooling layers."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

import anyops.torch as ops

from .._tracing import is_exporting
from ._layers import Layer, SparseModule
from ._rows import sum_rows, take_rows
from ._tensor import IndiceData, Kernel, SparseConvTensor, allowing_repeats


def _links(pairs: Tensor) -> tuple[Tensor, ...]:
    """The input and the output row of each pair in `[2,K,N]`."""
    return pairs[:, pairs[0] >= 0].long().unbind()


class _ToEveryTie(torch.autograd.Function):
    """spconv gives a maximum's whole gradient to each input that equals it, where our own op picks one."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, largest: Tensor, pairs: Tensor) -> Tensor:
        ctx.save_for_backward(features, largest, pairs)
        return largest.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        features, largest, pairs = ctx.saved_tensors
        sources, targets = _links(pairs)
        shares = grad[targets].masked_fill(features[sources] != largest[targets], 0)
        return sum_rows(shares, sources, features.shape[0]), None, None


class Pool(Layer):
    def _pool(self, rows: Tensor, kernel: Kernel, sites: ops.Sites) -> tuple[Tensor, ops.Sites]:
        raise NotImplementedError

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        if self.subm:
            raise NotImplementedError("anyops has no submanifold pooling")
        kernel = Kernel.new(False, False, self.kernel_size, self.stride, self.padding, self.dilation, ())
        sites, (features, out_sites) = allowing_repeats(input._sites(), partial(self._pool, input.features, kernel))
        indice_dict = self._indice_dict(input)
        self._note(indice_dict, self.indice_key, IndiceData(kernel, sites, out_sites))
        return input._moved(features, out_sites, indice_dict)


class MaxPool(Pool):
    """The largest of 0 and the occupied cells under a kernel."""

    def _pool(self, rows: Tensor, kernel: Kernel, sites: ops.Sites) -> tuple[Tensor, ops.Sites]:
        features, out_sites = ops.sparse_max_pool(
            rows, sites, kernel.size, stride=kernel.stride, padding=kernel.padding, dilation=kernel.dilation
        )
        features = features.relu()
        # A trace or an exported program cannot keep a backward pass that is written in Python.
        if features.requires_grad and not (torch.jit.is_tracing() or is_exporting()):
            features = _ToEveryTie.apply(rows, features.detach(), kernel.pairs(sites)[1])
        return features, out_sites


class AvgPool(Pool):
    """The mean of the occupied cells under a kernel."""

    def _pool(self, rows: Tensor, kernel: Kernel, sites: ops.Sites) -> tuple[Tensor, ops.Sites]:
        found = ops.indice_pairs(sites, kernel.size, **kernel.options())
        sources, targets = _links(found.pairs)
        wide, count = rows.to(torch.promote_types(rows.dtype, torch.float32)), found.sites.coords.shape[0]
        sums, counts = (sum_rows(one, targets, count) for one in (take_rows(wide, sources), torch.ones_like(targets)))
        return (sums / counts[:, None]).to(rows.dtype), found.sites


class SparseGlobalMaxOrAvgPool(SparseModule):
    """Gives `[B,C]`: the mean or the largest of each batch entry's rows."""

    def __init__(self, is_mean: bool, name: str | None = None) -> None:
        super().__init__(name)
        self.is_mean = is_mean

    def forward(self, input: SparseConvTensor) -> Tensor:
        parts = (input.features[input.indices[:, 0] == entry] for entry in range(input.batch_size))
        return torch.stack([part.mean(0) if self.is_mean else part.max(0).values for part in parts])


class SparseGlobalAvgPool(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(True, name)


class SparseGlobalMaxPool(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(False, name)
