"""The custom ops of vision models, for any GPU.

Every op takes NumPy arrays or PyTorch tensors of any strides, and gives the same kind back. It runs as a shader on the
GPU or, with `cpu=True` or where there is no GPU, as a plain reference.

>>> import anyops
>>> anyops.nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]], [0.8, 0.9, 0.7], iou_threshold=0.5)
array([1, 2])
"""

import importlib as _importlib
import typing as _typing

from ._boxes import box_iou, box_iou_rotated, nms, nms_owner, nms_rotated, soft_nms
from ._capture import capture
from ._chain import ConvLayer, sparse_conv_chain
from ._correlation import correlation, correlation_lookup
from ._native import __version__ as __version__
from ._places import empty_cache
from ._pyramid import CorrelationPyramid
from ._regions import crop_and_resize, multi_scale_roi_align, roi_align, roi_align_rotated, roi_pool
from ._replace import replace
from ._sites import Sites
from ._sparse import (
    Pairs,
    Voxels,
    dense_to_sparse,
    indice_pairs,
    sparse_conv,
    sparse_inverse_conv,
    sparse_max_pool,
    sparse_to_dense,
    voxelize,
)

__all__ = [
    "ConvLayer",
    "CorrelationPyramid",
    "Pairs",
    "Sites",
    "Voxels",
    "box_iou",
    "box_iou_rotated",
    "capture",
    "correlation",
    "correlation_lookup",
    "crop_and_resize",
    "dense_to_sparse",
    "empty_cache",
    "indice_pairs",
    "multi_scale_roi_align",
    "nms",
    "nms_owner",
    "nms_rotated",
    "replace",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "soft_nms",
    "sparse_conv",
    "sparse_conv_chain",
    "sparse_inverse_conv",
    "sparse_max_pool",
    "sparse_to_dense",
    "voxelize",
]

if _typing.TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        # On first use, as the other names need no PyTorch.
        if name == "torch":
            return _importlib.import_module("anyops.torch")
        raise AttributeError(f"module 'anyops' has no attribute {name!r}")
