"""Networks and inputs for any package that looks like spconv."""

import math

import torch
from torch import nn


def sample(shape, channels=3, count=40):
    """The arguments of a `SparseConvTensor` with two batch entries, in no order."""
    cells = torch.ones(2, *shape).nonzero()
    coords = cells[torch.randperm(len(cells))[: min(count, math.prod(shape))]].int()
    return torch.randn(len(coords), channels), coords, shape, 2


def tensor_on(device, spconv, features, coords, *grid):
    return spconv.SparseConvTensor(features.to(device), coords.to(device), *grid)


def middle_fhd(spconv):
    """The 14 layers of SECOND's SpMiddleFHD."""
    layers, width = [], 4
    stages = [
        (16, 2, (32, 3, 2, 1)),
        (32, 2, (64, 3, 2, 1)),
        (64, 3, (64, 3, 2, [0, 1, 1])),
        (64, 3, (64, (3, 1, 1), (2, 1, 1))),
    ]
    for stage, (channels, repeats, down) in enumerate(stages):
        for _ in range(repeats):
            layers.append(spconv.SubMConv3d(width, channels, 3, bias=False, indice_key=f"subm{stage}"))
            width = channels
        layers.append(spconv.SparseConv3d(width, *down, bias=False))
        width = down[0]
    blocks = ((conv, nn.BatchNorm1d(conv.out_channels, eps=1e-3, momentum=0.01), nn.ReLU()) for conv in layers)
    return spconv.SparseSequential(*(module for block in blocks for module in block))


@torch.no_grad()
def with_statistics(model):
    """The model in eval mode, with batch norms that are far from the identity."""
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm1d):
            norm.running_mean.normal_(0, 0.1)
            norm.running_var.uniform_(0.1, 0.4)
            if norm.affine:
                norm.weight.uniform_(0.5, 1.5)
                norm.bias.normal_(0, 0.2)
    return model.eval()
