"""The convolution and the pooling that both layouts build on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

import anyops.torch as ops

from . import ConvAlgo
from ._tensor import IndiceData, Kernel, Size, SparseConvTensor, per_axis


class SparseModule(nn.Module):
    """A module that `SparseSequential` hands the whole sparse tensor, and not just its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""


class Layer(SparseModule):
    """A module with a kernel."""

    def __init__(
        self, ndim: int, kernel_size: Size, stride: Size, padding: Size, dilation: Size, indice_key: Any, subm: bool
    ) -> None:
        super().__init__()
        self.ndim = ndim
        self.kernel_size = per_axis("kernel_size", kernel_size, ndim)
        self.stride = per_axis("stride", stride, ndim)
        self.padding = per_axis("padding", padding, ndim)
        self.dilation = per_axis("dilation", dilation, ndim)
        self.indice_key = indice_key
        self.subm = subm
        self.algo = ConvAlgo.Native

    def _indice_dict(self, input: SparseConvTensor) -> dict[Any, IndiceData]:
        """Where this layer's output keeps its keys."""
        return dict(input.indice_dict)

    def _count_voxels(self) -> None:
        self.register_buffer("max_num_voxels_during_training", torch.zeros(1, dtype=torch.int32))

    def get_max_num_voxels(self) -> Tensor | None:
        return self._buffers.get("max_num_voxels_during_training")

    def _note(self, indice_dict: dict[Any, IndiceData], key: Any, links: IndiceData) -> None:
        if key is not None:
            indice_dict[key] = links
        most = self.get_max_num_voxels()
        if most is not None:
            most.clamp_(min=len(links.out_indices))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any, **options: Any) -> None:
        # A checkpoint from before the counter was switched on still loads.
        if self.get_max_num_voxels() is not None:
            state_dict.setdefault(prefix + "max_num_voxels_during_training", torch.zeros(1, dtype=torch.int32))
        super()._load_from_state_dict(state_dict, prefix, *arguments, **options)

    def extra_repr(self) -> str:
        names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "indice_key")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names if hasattr(self, name))


class Convolution(Layer):
    """Every kind of sparse convolution. A layout adds how its weight lies in memory."""

    weight: Tensor
    bias: Tensor | None
    # Whether the weight is a plain `[Cin,Cout]` matrix in memory, applied to each row where it is.
    conv1x1: bool

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size,
        dilation: Size,
        groups: int,
        subm: bool,
        output_padding: Size,
        transposed: bool,
        inverse: bool,
        indice_key: Any,
    ) -> None:
        if groups != 1:
            raise ValueError(f"groups must be 1, but is {groups}")
        super().__init__(ndim, kernel_size, stride, padding, dilation, indice_key, subm)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.output_padding = per_axis("output_padding", output_padding, ndim)
        self.transposed = transposed
        self.inverse = inverse

    def _make_parameters(self, shape: list[int], bias: bool, **placement: Any) -> None:
        self.weight = nn.Parameter(torch.empty(shape, **placement))
        self.register_parameter("bias", nn.Parameter(torch.empty(self.out_channels, **placement)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
            nn.init.uniform_(self.bias, -bound, bound)

    def _outputs_first(self) -> Tensor:
        """The weight as `[Cout,*kernel,Cin]`."""
        raise NotImplementedError

    def _share(self, own: Kernel, earlier: Kernel) -> Kernel:
        """The kernel to use where an earlier layer has the same key."""
        raise NotImplementedError

    def _plan(self, kernels: Mapping[Any, Kernel]) -> tuple[Kernel, Tensor]:
        """The kernel and weight to apply, given the kernels of the keys met so far."""
        if self.conv1x1:
            kernel = Kernel.new(self.ndim, True, False, 1, 1, 0, 1, 0)
            matrix = self.weight.reshape(self.in_channels, *kernel.size, self.out_channels)
            return kernel, matrix.transpose(0, -1)
        sizes = (self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding)
        kernel, weight = Kernel.new(self.ndim, self.subm, self.transposed, *sizes), self._outputs_first()
        earlier = kernels.get(self.indice_key)
        if earlier is None and self.inverse:
            raise ValueError(f"an inverse convolution needs an earlier layer with indice_key {self.indice_key!r}")
        if earlier is not None and earlier != kernel:
            kernel = self._share(kernel, earlier)
            weight = weight.reshape(self.out_channels, *kernel.size, self.in_channels)
        return kernel, weight

    def _refuse_key(self, own: Kernel, earlier: Kernel) -> ValueError:
        return ValueError(f"layers with indice_key {self.indice_key!r} must agree, but have {earlier} and {own}")

    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        if self.conv1x1:
            matrix = self.weight.reshape(self.in_channels, self.out_channels)
            output = input.replace_feature(nn.functional.linear(input.features, matrix.T, self.bias))
        else:
            indice_dict = self._indice_dict(input)
            kernel, weight = self._plan({key: links.kernel for key, links in indice_dict.items()})
            if self.inverse:
                out_sites = indice_dict[self.indice_key].sites
                features = ops.sparse_inverse_conv(input.features, out_sites, weight, self.bias, **kernel.options())
            else:
                sites = input._sites(self.indice_key)
                features, out_sites = ops.sparse_conv(input.features, sites, weight, self.bias, **kernel.options())
                self._note(indice_dict, self.indice_key, IndiceData(kernel, sites, out_sites))
            output = input._moved(features, out_sites, indice_dict)
        return output if add_input is None else output + add_input


class MaxPool(Layer):
    """The largest of the occupied cells under a kernel."""

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        if self.subm:
            raise NotImplementedError("anyops has no submanifold max-pool")
        kernel = Kernel.new(self.ndim, False, False, self.kernel_size, self.stride, self.padding, self.dilation, 0)
        sites, indice_dict = input._sites(), self._indice_dict(input)
        features, out_sites = ops.sparse_max_pool(
            input.features, sites, kernel.size, stride=kernel.stride, padding=kernel.padding, dilation=kernel.dilation
        )
        self._note(indice_dict, self.indice_key, IndiceData(kernel, sites, out_sites))
        return input._moved(features, out_sites, indice_dict)
