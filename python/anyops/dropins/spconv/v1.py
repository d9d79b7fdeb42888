"""The layers of spconv 1.x, whose weights are `[*kernel,Cin,Cout]`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from . import ConvAlgo, _containers
from ._containers import AddTable, ConcatTable, Identity, JoinTable, RemoveGrid, ToDense, is_spconv_module
from ._layers import Convolution, SparseModule
from ._pools import MaxPool
from ._shapes import get_conv_output_size, get_deconv_output_size
from ._tensor import IndiceData, Kernel, Size, SparseConvTensor, find_pairs

__all__ = [
    "AddTable",
    "ConcatTable",
    "ConvAlgo",
    "Identity",
    "JoinTable",
    "RemoveGrid",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTensor",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvolution",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseMaxPool",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseModule",
    "SparseSequential",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
    "ToDense",
    "get_conv_output_size",
    "get_deconv_output_size",
    "get_indice_pairs",
    "is_spconv_module",
]


def get_indice_pairs(
    indices: Tensor,
    batch_size: int,
    spatial_shape: Sequence[int],
    ksize: Size = 3,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    out_padding: Size = 0,
    subm: bool = False,
    transpose: bool = False,
    grid: Tensor | None = None,
    use_hash: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output's coordinates, the pairs `[K,2,N]` as 1.0 and 1.1 lay them out, and their counts `[K]`."""
    sizes = (ksize, stride, padding, dilation, out_padding)
    coords, pairs, counts = find_pairs(indices, batch_size, spatial_shape, subm, transpose, *sizes)
    return coords, pairs.transpose(0, 1).contiguous(), counts


class SparseSequential(_containers.SparseSequential):
    """As in 2.x, but an ordinary module's result replaces the features of the very tensor that it was given."""

    def _with_features(self, input: SparseConvTensor, features: Tensor) -> SparseConvTensor:
        input.features = features
        return input


class SparseConvolution(Convolution):
    """The base of every convolution. All tensors that descend from one input share its `indice_dict`."""

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Size = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        fused_bn: bool = False,
        use_hash: bool = False,
        algo: ConvAlgo = ConvAlgo.Native,
    ) -> None:
        shared = (ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        super().__init__(*shared, subm, output_padding, transposed, inverse, indice_key)
        self.fused_bn = fused_bn
        self.use_hash = use_hash
        self.algo = algo
        self.conv1x1 = math.prod(self.kernel_size) == 1
        self._make_parameters([*self.kernel_size, in_channels, out_channels], bias)

    def _outputs_first(self) -> Tensor:
        return self.weight.movedim(-1, 0)

    def _indice_dict(self, input: SparseConvTensor) -> dict[Any, IndiceData]:
        return input.indice_dict

    def _share(self, own: Kernel, earlier: Kernel, weight: Tensor) -> Tensor:
        # 1.x reuses a key's pairs unchecked, so models were trained with 9 taps of a 3×3×3 weight on 1×3×3 pairs.
        taps, used = math.prod(own.size), math.prod(earlier.size)
        if taps < used or (self.inverse and taps != used):
            raise self._refuse_key(own, earlier)
        return weight.flatten(1, -2)[:, :used].unflatten(1, earlier.size)


class _Conv(SparseConvolution):
    _ndim: int
    _kind: dict[str, Any] = {}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        use_hash: bool = False,
        algo: ConvAlgo = ConvAlgo.Native,
    ) -> None:
        shared = (self._ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        super().__init__(*shared, indice_key=indice_key, use_hash=use_hash, algo=algo, **self._kind)


class _SubM(_Conv):
    _kind = {"subm": True}


class _Transpose(_Conv):
    _kind = {"transposed": True}


class _Inverse(SparseConvolution):
    _ndim: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo = ConvAlgo.Native,
    ) -> None:
        shared = (self._ndim, in_channels, out_channels, kernel_size)
        super().__init__(*shared, bias=bias, inverse=True, indice_key=indice_key, algo=algo)


class SparseMaxPool(MaxPool):
    """The base of the max-pool layers."""

    def __init__(
        self, ndim: int, kernel_size: Size, stride: Size = 1, padding: Size = 0, dilation: Size = 1, subm: bool = False
    ) -> None:
        super().__init__(ndim, kernel_size, stride, padding, dilation, None, subm)


class _MaxPool(SparseMaxPool):
    _ndim: int

    def __init__(self, kernel_size: Size, stride: Size = 1, padding: Size = 0, dilation: Size = 1) -> None:
        super().__init__(self._ndim, kernel_size, stride, padding, dilation)


class SparseConv2d(_Conv):
    _ndim = 2


class SparseConv3d(_Conv):
    _ndim = 3


class SparseConv4d(_Conv):
    _ndim = 4


class SubMConv2d(_SubM):
    _ndim = 2


class SubMConv3d(_SubM):
    _ndim = 3


class SubMConv4d(_SubM):
    _ndim = 4


class SparseConvTranspose2d(_Transpose):
    _ndim = 2


class SparseConvTranspose3d(_Transpose):
    _ndim = 3


class SparseInverseConv2d(_Inverse):
    _ndim = 2


class SparseInverseConv3d(_Inverse):
    _ndim = 3


class SparseMaxPool2d(_MaxPool):
    _ndim = 2


class SparseMaxPool3d(_MaxPool):
    _ndim = 3
