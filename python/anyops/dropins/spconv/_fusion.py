"""Runs consecutive convolutions, each with its batch norm and ReLU, as one call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules

import anyops.torch as ops

from ._layers import Convolution
from ._tensor import IndiceData, SparseConvTensor

_NORMS = (nn.BatchNorm1d.forward, nn.SyncBatchNorm.forward)


class Stage(NamedTuple):
    conv: Convolution
    norm: Any
    relu: bool


def is_plain(module: nn.Module, *forwards: object) -> bool:
    """Whether calling `module` would do nothing but one of these `forward` methods."""
    return type(module).forward in forwards and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or (torch.is_grad_enabled() and _has_backward_hooks(module))
        or "forward" in module.__dict__
    )


def _has_backward_hooks(module: nn.Module) -> bool:
    # PyTorch 1 has no hooks before the pass.
    kinds = ("_backward_hooks", "_backward_pre_hooks")
    return any(getattr(module, kind, None) or getattr(all_modules, f"_global{kind}", None) for kind in kinds)


def leading_stages(modules: Sequence[nn.Module], start: int, features: Tensor) -> tuple[list[Stage], int]:
    """The stages from `start` on that can share a call, and where they end."""

    def fits(index: int, *forwards: object) -> bool:
        if index == len(modules) or not is_plain(modules[index], *forwards):
            return False
        # The replicas that DataParallel makes list no `parameters()`.
        tensors = (features, *(getattr(modules[index], name, None) for name in ("weight", "bias")))
        # A backward pass runs a chain's layers again, which training should not pay for.
        is_learning = modules[index].training and any(one is not None and one.requires_grad for one in tensors)
        return not (is_learning and torch.is_grad_enabled())

    stages: list[Stage] = []
    end = start
    while fits(end, Convolution.forward):
        conv: Any = modules[end]
        # An inverse layer leads to sites that an earlier call must have made.
        if conv.inverse and stages:
            break
        end += 1
        norm: Any = modules[end] if fits(end, *_NORMS) else None
        if norm is not None and (norm.training or norm.running_mean is None or norm.num_features != conv.out_channels):
            norm = None
        end += norm is not None
        relu = fits(end, nn.ReLU.forward)
        end += relu
        stages.append(Stage(conv, norm, relu))
    return stages, end


def _fold(stages: Sequence[Stage]) -> list[tuple[Tensor | None, Tensor | None]]:
    """Each stage's scale and bias. All norms of one `eps` fold together, as each torch call costs a launch."""
    folded: list[tuple[Tensor | None, Tensor | None]] = [(None, stage.conv.bias) for stage in stages]
    by_eps = defaultdict(list)
    for index, stage in enumerate(stages):
        if stage.norm is not None:
            by_eps[stage.norm.eps].append(index)
    for eps, indices in by_eps.items():
        columns = []
        for index in indices:
            norm, bias = stages[index].norm, folded[index][1]
            mean = norm.running_mean if bias is None else norm.running_mean.float() - bias
            gain, shift = norm.weight, norm.bias
            gain = torch.ones_like(mean) if gain is None else gain
            columns.append((gain, torch.zeros_like(mean) if shift is None else shift, mean, norm.running_var))
        gains, shifts, means, variances = torch.cat([one for row in zip(*columns) for one in row]).float().chunk(4)
        scales = gains * (variances + eps).rsqrt()
        widths = [stages[index].conv.out_channels for index in indices]
        biases = torch.addcmul(shifts, means, scales, value=-1)
        for index, scale, bias in zip(indices, scales.split(widths), biases.split(widths)):
            folded[index] = scale, bias
    return folded


def run_stages(stages: Sequence[Stage], input: SparseConvTensor) -> SparseConvTensor:
    first = stages[0].conv
    indice_dict = first._indice_dict(input)
    known = {key: links.kernel for key, links in indice_dict.items()}
    layers, notes = [], []
    for (conv, _, relu), (scale, bias) in zip(stages, _fold(stages)):
        kernel, weight = conv._plan(known)
        key = None if conv.conv1x1 else conv.indice_key
        if key is not None:
            known[key] = kernel
        inverse_of = indice_dict[key].sites if conv.inverse and key is not None else None
        layers.append(
            ops.ConvLayer(weight, **kernel.options(), scale=scale, bias=bias, relu=relu, inverse_of=inverse_of)
        )
        notes.append((conv, key, kernel))

    sites = input._sites(first.indice_key)
    features, later_sites = ops.sparse_conv_chain(input.features, sites, layers)
    for (conv, key, kernel), before, after in zip(notes, [sites, *later_sites], later_sites):
        if not conv.inverse:
            conv._note(indice_dict, key, IndiceData(kernel, before, after))
    return input._moved(features, later_sites[-1], indice_dict)
