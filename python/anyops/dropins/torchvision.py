"""The ROI, box and deformable ops of `torchvision.ops`. Only box formats other than `xyxy` need torchvision.

Under the set, torchvision keeps its own layer classes, which then run these functions. If it is not installed,
`torchvision.ops` has just the ten names here. Besides what docs/repositories/torchvision.md lists:

- `MultiScaleRoIAlign` takes one call for all levels if each scale is half the one before, and otherwise one a level.
- `box_iou` in float64 or with batch axes is plain PyTorch, as in torchvision. In float64, two empty boxes give NaN.
- NMS and `box_iou` run on the CPU for CPU tensors in a data loader's worker.
- `deform_conv2d` has torchvision's slope for a sample at exactly −1. Offsets stay in float32 beside half-precision
  maps.
- A detector that was built before `replace` runs our ROI ops and NMS, but its proposal network holds on to
  torchvision's `box_iou`, which is why it cannot be pickled whole.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.utils import _pair
from torch.utils.data import get_worker_info

import anyops.torch as ops

from ._convolving import convolve
from ._tracing import is_compiling, is_recording

__all__ = ["MultiScaleRoIAlign", "RoIAlign", "RoIPool", "batched_nms", "box_iou", "nms", "roi_align", "roi_pool"]
__all__ += ["DeformConv2d", "deform_conv2d"]


def _widened(boxes: Tensor) -> Tensor:
    return boxes if boxes.dtype == torch.float64 else boxes.float()


def _rois(boxes: Tensor | Sequence[Tensor]) -> Tensor:
    if isinstance(boxes, Tensor):
        return boxes
    parts = [nn.functional.pad(_widened(part), (1, 0), value=float(image)) for image, part in enumerate(boxes)]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _is_leaving_python() -> bool:
    """Whether this call goes into TorchScript or ONNX, which know torchvision's ops and not ours."""
    return torch.jit.is_tracing() or (is_compiling() and torch.onnx.is_in_onnx_export())


@functools.cache
def _kernels_run_on(device: torch.device) -> bool:
    """A library that loads may still have been built for no GPU, or for older ones."""
    try:
        torch.ops.torchvision.nms(torch.ones(1, 4, device=device), torch.ones(1, device=device), 0.5)
    except (AttributeError, RuntimeError):
        return False
    return True


def _is_theirs(tensor: Tensor) -> bool:
    """Whether torchvision's own op serves a call. It has float64 kernels, which `gradcheck` needs."""
    if tensor.dtype != torch.float64 and not _is_leaving_python():
        return False
    return "torchvision.extension" in sys.modules and (is_compiling() or _kernels_run_on(tensor.device))


def _is_in_worker(boxes: Tensor) -> bool:
    """Augmentations call box ops in data loaders' workers, which should not each open an adapter."""
    return boxes.device.type == "cpu" and not is_compiling() and get_worker_info() is not None


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Pools `[K,5]` ROIs, or a list with `[L,4]` boxes for each image, to `[K,C,*output_size]` by bilinear means."""
    rois, scale, ratio = _rois(boxes), float(spatial_scale), max(int(sampling_ratio), 0)
    if _is_theirs(input):
        return torch.ops.torchvision.roi_align(input, rois.to(input.dtype), scale, *_pair(output_size), ratio, aligned)
    return ops.roi_align(input, rois, output_size, spatial_scale=scale, sampling_ratio=ratio, aligned=bool(aligned))


def roi_pool(
    input: Tensor, boxes: Tensor | Sequence[Tensor], output_size: int | Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    """Pools `[K,5]` ROIs, or a list with `[L,4]` boxes for each image, to `[K,C,*output_size]` by maxima."""
    rois, scale, size = _rois(boxes), float(spatial_scale), _pair(output_size)
    if is_compiling() and torch.onnx.is_in_onnx_export():
        # The newer exporter mistakes the arguments of torchvision's op.
        options, shape = {"pooled_shape": size, "spatial_scale": scale}, (rois.shape[0], input.shape[1], *size)
        return torch.onnx.ops.symbolic("MaxRoiPool", [input, rois.to(input)], options, dtype=input.dtype, shape=shape)
    if _is_theirs(input):
        return torch.ops.torchvision.roi_pool(input, rois.to(input.dtype), scale, *size)[0]
    return ops.roi_pool(input, rois, output_size, spatial_scale=scale)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The rows of the kept boxes, by falling score."""
    if _is_theirs(boxes):
        boxes = _widened(boxes)
        return torch.ops.torchvision.nms(boxes, scores.to(boxes.dtype), float(iou_threshold))
    return ops.nms(boxes, scores, float(iou_threshold), cpu=_is_in_worker(boxes))


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """As `nms`, but boxes with different `idxs` never suppress each other."""
    if not is_recording() and boxes.numel() == 0:
        return boxes.new_empty(0, dtype=torch.int64)
    idxs = idxs.to(boxes.device)
    if not _is_theirs(boxes):
        return ops.nms(boxes, scores, float(iou_threshold), groups=idxs, cpu=_is_in_worker(boxes))
    if not is_recording():
        return sys.modules["torchvision.ops.boxes"]._batched_nms_vanilla(boxes, scores, idxs, iou_threshold)
    # A recording cannot loop over the groups, so each moves to a place of its own.
    boxes = _widened(boxes)
    ends = nn.functional.pad(boxes.reshape(-1), (0, 1))
    return nms(boxes + idxs.to(boxes.dtype)[:, None] * (ends.max() - ends.min() + 1), scores, iou_threshold)


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The IoU `[...,N,M]` of boxes `[...,N,4]` and `[...,M,4]`."""
    dtype = torch.float64 if torch.float64 in (boxes1.dtype, boxes2.dtype) else torch.float32
    a, b = boxes1.to(dtype), boxes2.to(dtype)
    if fmt != "xyxy":
        from torchvision.ops import box_convert  # type: ignore[import-untyped]

        common = "xyxy" if a.shape[-1] == 4 else "cxcywhr"
        a, b = box_convert(a, fmt, common), box_convert(b, fmt, common)
        if common == "cxcywhr":
            to_clockwise_radians = a.new_tensor([1, 1, 1, 1, -math.pi / 180])
            return ops.box_iou_rotated(a * to_clockwise_radians, b * to_clockwise_radians, cpu=_is_in_worker(a))
    if dtype == torch.float32 and a.dim() <= 2 and b.dim() <= 2 and not _is_leaving_python():
        return ops.box_iou(a, b, cpu=_is_in_worker(a))

    # torchvision has no kernel for this either.
    def area(sides: Tensor) -> Tensor:
        width, height = sides.unbind(-1)
        return width * height

    a, b = a.unsqueeze(-2), b.unsqueeze(-3)
    shared = area((torch.min(a[..., 2:], b[..., 2:]) - torch.max(a[..., :2], b[..., :2])).clamp(min=0))
    iou = shared / (area(a[..., 2:] - a[..., :2]) + area(b[..., 2:] - b[..., :2]) - shared)
    return iou if dtype == torch.float64 else iou.masked_fill(iou.isnan(), 0)


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = (1, 1),
    padding: int | Sequence[int] = (0, 0),
    dilation: int | Sequence[int] = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """Deformable convolution: version 1 or, with `mask`, version 2."""
    if _is_theirs(input):
        theirs = sys.modules["torchvision.ops.deform_conv"].deform_conv2d
        return getattr(theirs, "__original_fn", theirs)(input, offset, weight, bias, stride, padding, dilation, mask)
    options = dict(mask=mask, stride=stride, padding=padding, dilation=dilation)
    return convolve(input, offset, weight, bias, slope_at_minus_one=True, **options)


class DeformConv2d(nn.Module):
    """`deform_conv2d` as a layer, with the parameters of a `Conv2d`."""

    bias: Tensor | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        plain = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = map(
            _pair, (kernel_size, stride, padding, dilation)
        )
        self.weight = plain.weight
        self.register_parameter("bias", plain.bias)  # type: ignore[arg-type]

    reset_parameters = nn.Conv2d.reset_parameters

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask)

    def extra_repr(self) -> str:
        names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class RoIAlign(nn.Module):
    """`roi_align` as a layer."""

    def __init__(
        self, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = ("output_size", "spatial_scale", "sampling_ratio", "aligned")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class RoIPool(nn.Module):
    """`roi_pool` as a layer."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


class MultiScaleRoIAlign(nn.Module):
    """`roi_align` on the level of a pyramid that each box's area chooses. The first call fixes the levels' scales."""

    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: int | Sequence[int],
        sampling_ratio: int,
        *,
        canonical_scale: int = 224,
        canonical_level: int = 4,
    ) -> None:
        super().__init__()
        self.featmap_names = featmap_names
        self.output_size = _pair(output_size)
        self.sampling_ratio = sampling_ratio
        self.canonical_scale = canonical_scale
        self.canonical_level = canonical_level
        self.scales: list[float] | None = None

    def forward(
        self, x: Mapping[str, Tensor], boxes: Sequence[Tensor], image_shapes: Sequence[Sequence[int]]
    ) -> Tensor:
        maps = [level for name, level in x.items() if name in self.featmap_names]
        if self.scales is None:
            if len(image_shapes) == 0:
                raise ValueError("image_shapes must not be empty")
            height = max(int(shape[0]) for shape in image_shapes)
            self.scales = [2.0 ** round(math.log2(level.shape[-2] / height)) for level in maps]
        return _pool_pyramid(
            maps, boxes, self.output_size, self.sampling_ratio, self.scales, self.canonical_scale, self.canonical_level
        )

    def extra_repr(self) -> str:
        names = ("featmap_names", "output_size", "sampling_ratio")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _pool_pyramid(
    maps: Sequence[Tensor],
    boxes: Sequence[Tensor],
    output_size: Sequence[int],
    sampling_ratio: int,
    scales: Sequence[float],
    canonical_size: int,
    canonical_level: int,
) -> Tensor:
    rois = _rois(boxes)
    if all(coarse == fine / 2 for fine, coarse in zip(scales, scales[1:])) and not _is_theirs(maps[0]):
        return ops.multi_scale_roi_align(
            [level.to(maps[0].dtype) for level in maps],
            rois,
            output_size,
            scales,
            sampling_ratio=max(sampling_ratio, 0),
            canonical_size=canonical_size,
            canonical_level=canonical_level,
        )
    if len(maps) == 1:
        return roi_align(maps[0], rois, output_size, scales[0], sampling_ratio)

    # The single call needs scales that halve. Others, such as MobileNet's two equal ones, take a call for each map.
    first, last = (int(-math.log2(scale)) for scale in (scales[0], scales[-1]))
    sides = (rois[:, 3:] - rois[:, 1:3]).prod(1).sqrt()
    chosen = (canonical_level + (sides / canonical_size).log2() + 1e-6).floor().clamp(first, last) - first
    pooled = maps[0].new_zeros(rois.shape[0], maps[0].shape[1], *output_size)
    for index, (level, scale) in enumerate(zip(maps, scales)):
        rows = (chosen == index).nonzero()[:, 0]
        # Assigning by index would trace a single row as having no first axis.
        pooled.index_put_((rows,), roi_align(level, rois[rows], output_size, scale, sampling_ratio).to(pooled.dtype))
    return pooled


def _multiscale_roi_align(
    x_filtered: Sequence[Tensor],
    boxes: Sequence[Tensor],
    output_size: Sequence[int],
    sampling_ratio: int,
    scales: Sequence[float],
    mapper: Any,
) -> Tensor:
    """What torchvision's own `MultiScaleRoIAlign` calls. Replacing this keeps its class and its instances."""
    return _pool_pyramid(x_filtered, boxes, output_size, sampling_ratio, scales, mapper.s0, mapper.lvl0)
