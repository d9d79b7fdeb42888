"""The calls of `mmcv._ext`, version 2, that we have ops for. Most fill tensors that their caller has made.

- Attention is ours off CUDA too, except in float64, tracing and export.
- Soft-NMS by the method `naive` refuses negative scores unless `min_score` is positive.
- In `bbox_overlaps`, `iof`, `aligned`, and `offset=1` on a GPU are plain PyTorch.
- ROIAlign's mode `max` keeps a copy of the features for the backward pass.
- Voxelization is always deterministic.

The tests compare with the recorded answers of mmcv 2.2.0's CPU build. That build lacks attention, which is tested
against `grid_sample`, and the ops on 3D boxes, which have worked answers.
"""

from __future__ import annotations

from torch import Tensor

from ... import __version__
from .. import deformable_attention as _attention
from ..deform_conv import *  # noqa: F403
from ..deformable_attention import ms_deform_attn_forward as ms_deform_attn_forward
from ._boxes import *  # noqa: F403
from ._regions import *  # noqa: F403
from ._voxels import *  # noqa: F403


def get_compiler_version() -> str:
    """What OpenMMLab's reports of the environment print."""
    return f"anyops {__version__}"


def get_compiling_cuda_version() -> str:
    """As a build for the CPU has it."""
    return "not available"


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    grad_value: Tensor,
    grad_locations: Tensor,
    grad_weights: Tensor,
    im2col_step: int,
) -> None:
    """The gradients of `ms_deform_attn_forward`."""
    found = _attention.ms_deform_attn_backward(value, shapes, starts, locations, weights, grad_output, im2col_step)
    for target, gradient in zip((grad_value, grad_locations, grad_weights), found):
        target.copy_(gradient)
