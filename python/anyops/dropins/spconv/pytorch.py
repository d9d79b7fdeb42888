"""The layers of `spconv.pytorch` in spconv 2.2 and later, whose weights are `[Cout,*kernel,Cin]`.

Arguments that choose among spconv's algorithms are accepted, and change nothing.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from . import Activation, ConvAlgo
from ._containers import (
    AddTable,
    AddTableMisaligned,
    ConcatTable,
    Identity,
    JoinTable,
    RemoveGrid,
    SparseBatchNorm,
    SparseIdentity,
    SparseReLU,
    SparseSequential,
    SparseSyncBatchNorm,
    ToDense,
    assign_name_for_sparse_modules,
    is_spconv_module,
)
from ._layers import Convolution, Layer, SparseModule
from ._point_to_voxel import PointToVoxel, gather_features_by_pc_voxel_id
from ._pools import AvgPool, MaxPool, SparseGlobalAvgPool, SparseGlobalMaxOrAvgPool, SparseGlobalMaxPool
from ._shapes import get_conv_output_size, get_deconv_output_size
from ._tensor import Kernel, Size, SparseConvTensor, find_pairs

__all__ = [
    "AddTable",
    "AddTableMisaligned",
    "ConcatTable",
    "ConvAlgo",
    "Identity",
    "JoinTable",
    "PointToVoxel",
    "RemoveGrid",
    "SparseAvgPool",
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseBatchNorm",
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTensor",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseConvolution",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxOrAvgPool",
    "SparseGlobalMaxPool",
    "SparseIdentity",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SparseMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SparseSyncBatchNorm",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
    "ToDense",
    "assign_name_for_sparse_modules",
    "gather_features_by_pc_voxel_id",
    "get_conv_output_size",
    "get_deconv_output_size",
    "get_indice_pairs",
    "is_spconv_module",
]


def get_indice_pairs(
    indices: Tensor,
    batch_size: int,
    spatial_shape: Sequence[int],
    algo: ConvAlgo,
    ksize: Size,
    stride: Size,
    padding: Size,
    dilation: Size,
    out_padding: Size,
    subm: bool = False,
    transpose: bool = False,
    num_out_act_bound: int = -1,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output's coordinates, the pairs `[2,K,N]` and their counts `[K]`.

    As in spconv, a submanifold kernel has counts only before its centre: the later offsets mirror those.
    """
    sizes = (ksize, stride, padding, dilation, out_padding)
    coords, pairs, counts = find_pairs(indices, batch_size, spatial_shape, subm, transpose, *sizes)
    if subm:
        counts[len(counts) // 2 :] = 0
    return coords, pairs, counts


class SparseConvolution(Convolution):
    """The base of every convolution."""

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
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        act_type: Any = None,
        act_alpha: float = 0,
        act_beta: float = 0,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shared = (ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        super().__init__(*shared, subm, output_padding, transposed, inverse, indice_key)
        self.name = name
        self.algo = algo or ConvAlgo.Native
        self.fp32_accum = fp32_accum
        self.act_type, self.act_alpha, self.act_beta = act_type or Activation.None_, act_alpha, act_beta
        self.record_voxel_count = record_voxel_count
        self.conv1x1 = math.prod(self.kernel_size) == 1 and (subm or math.prod(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"padding must be 0 for one tap at stride 1, but is {self.padding}")
        if record_voxel_count and not subm and not inverse:
            self._count_voxels()
        self.weight_shape = [out_channels, *self.kernel_size, in_channels]
        self._make_parameters(self.weight_shape, bias, device=device, dtype=dtype)

    def is_inverseable(self) -> bool:
        return self.indice_key is not None and not self.subm

    def _outputs_first(self) -> Tensor:
        return self.weight

    def _share(self, own: Kernel, earlier: Kernel, weight: Tensor) -> Tensor:
        if not self.inverse or own.size != earlier.size:
            raise self._refuse_key(own, earlier)
        return weight

    def _load_weight_different_layout(self, *arguments: Any) -> None:
        """A layer that spconv pickled has this as a hook."""

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any, **options: Any) -> None:
        switches, name = sys.modules.get("spconv.constants"), prefix + "weight"
        layout = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT") or getattr(switches, "SAVED_WEIGHT_LAYOUT", "")
        if layout not in ("", "KRSC", "RSKC", "RSCK"):
            raise ValueError(f"SPCONV_SAVED_WEIGHT_LAYOUT must be KRSC, RSKC or RSCK, but is {layout!r}")
        if layout.startswith("RS") and name in state_dict:
            saved = state_dict[name]
            weight = saved.movedim(-1 if layout == "RSCK" else -2, 0)
            if weight.shape != self.weight.shape and saved.shape == self.weight.shape:
                raise RuntimeError(f"{name} has the layout KRSC, but SPCONV_SAVED_WEIGHT_LAYOUT is {layout}")
            # Every release reads the memory of one tap as `[Cin,Cout]`, whatever its shape says.
            state_dict[name] = saved.reshape(weight.shape) if self.conv1x1 else weight.contiguous()
        super()._load_from_state_dict(state_dict, prefix, *arguments, **options)


class _Conv(SparseConvolution):
    _ndim: int
    _transposed = False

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
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        shared = (self._ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        super().__init__(
            *shared,
            transposed=self._transposed,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _Transpose(_Conv):
    _transposed = True


class _SubM(SparseConvolution):
    _ndim: int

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
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        shared = (self._ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        super().__init__(*shared, subm=True, indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name)


class _Inverse(SparseConvolution):
    _ndim: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        shared = (self._ndim, in_channels, out_channels, kernel_size)
        super().__init__(
            *shared, bias=bias, inverse=True, indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name
        )


class _Pool(Layer):
    """A `stride` of None is the kernel's size."""

    def __init__(
        self,
        ndim: int,
        kernel_size: Size = 3,
        stride: Size | None = 1,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            ndim, kernel_size, kernel_size if stride is None else stride, padding, dilation, indice_key, subm
        )
        self.name = name
        self.algo = algo or ConvAlgo.Native
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self._count_voxels()


class SparseMaxPool(_Pool, MaxPool):
    """The base of the max-pool layers."""


class SparseAvgPool(_Pool, AvgPool):
    """The base of the mean-pool layers."""


class _PoolOfAxes(_Pool):
    _ndim: int

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        shared = (self._ndim, kernel_size, stride, padding, dilation, indice_key)
        super().__init__(*shared, algo=algo, record_voxel_count=record_voxel_count, name=name)


class SparseConv1d(_Conv):
    _ndim = 1


class SparseConv2d(_Conv):
    _ndim = 2


class SparseConv3d(_Conv):
    _ndim = 3


class SparseConv4d(_Conv):
    _ndim = 4


class SubMConv1d(_SubM):
    _ndim = 1


class SubMConv2d(_SubM):
    _ndim = 2


class SubMConv3d(_SubM):
    _ndim = 3


class SubMConv4d(_SubM):
    _ndim = 4


class SparseConvTranspose1d(_Transpose):
    _ndim = 1


class SparseConvTranspose2d(_Transpose):
    _ndim = 2


class SparseConvTranspose3d(_Transpose):
    _ndim = 3


class SparseConvTranspose4d(_Transpose):
    _ndim = 4


class SparseInverseConv1d(_Inverse):
    _ndim = 1


class SparseInverseConv2d(_Inverse):
    _ndim = 2


class SparseInverseConv3d(_Inverse):
    _ndim = 3


class SparseInverseConv4d(_Inverse):
    _ndim = 4


class SparseMaxPool1d(_PoolOfAxes, SparseMaxPool):
    _ndim = 1


class SparseMaxPool2d(_PoolOfAxes, SparseMaxPool):
    _ndim = 2


class SparseMaxPool3d(_PoolOfAxes, SparseMaxPool):
    _ndim = 3


class SparseMaxPool4d(_PoolOfAxes, SparseMaxPool):
    _ndim = 4


class SparseAvgPool1d(_PoolOfAxes, SparseAvgPool):
    _ndim = 1


class SparseAvgPool2d(_PoolOfAxes, SparseAvgPool):
    _ndim = 2


class SparseAvgPool3d(_PoolOfAxes, SparseAvgPool):
    _ndim = 3
