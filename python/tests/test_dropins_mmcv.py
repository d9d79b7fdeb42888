"""The drop-in for `mmcv._ext`, against the answers of mmcv 2.2's CPU build.

`mmcv.npz` holds them. Where that build is installed, running this file as a script records them again.
"""

import functools
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

ANSWERS = Path(__file__).with_name("mmcv.npz")
# By name: the ops that must run on an adapter, and a call that gives a list of tensors.
CASES = {}


class Draw:
    """Inputs that are the same under every NumPy and PyTorch."""

    def __init__(self, device):
        self._random, self._device = np.random.RandomState(0), device

    def tensor(self, values, dtype=torch.float32):
        return torch.tensor(values, dtype=dtype, device=self._device)

    def normal(self, *shape):
        return self.tensor(self._random.randn(*shape))

    def between(self, low, high, *shape):
        return self.tensor(self._random.uniform(low, high, shape))

    def zeros(self, *shape, dtype=torch.float32):
        return torch.zeros(shape, dtype=dtype, device=self._device)

    def boxes(self, count):
        corners = self.between(-3, 16, count, 2)
        return torch.cat([corners, corners + self.between(1, 14, count, 2)], 1)

    def rotated(self, count):
        return torch.cat([self.between(0, 16, count, 2), self.between(2, 12, count, 2), self.normal(count, 1)], 1)

    def rois(self, boxes):
        return torch.cat([self.between(0, 2, len(boxes), 1).floor(), boxes], 1)


def case(ops, *variants):
    def add(call):
        for index, variant in enumerate(variants or [()]):
            CASES[f"{call.__name__}-{index}"] = ops.split(), functools.partial(call, *variant)

    return add


@case("nms", (0,), (1,))
def nms(offset, ext, draw):
    return [ext.nms(draw.boxes(60), draw.normal(60), iou_threshold=0.3, offset=offset)]


@case("", (0, 0.2, 0), (0, 2.0, 0), (1, 0.1, 1), (2, 0.1, 0))
def softnms(method, min_score, offset, ext, draw):
    dets, options = torch.zeros(40, 5), dict(iou_threshold=0.3, sigma=0.4, method=method, offset=offset)
    keep = ext.softnms(draw.boxes(40).cpu(), draw.between(0, 1, 40).cpu(), dets, min_score=min_score, **options)
    return [keep, dets[: len(keep)]]


@case("")
def softnms_that_drops_nothing(ext, draw):
    dets, options = torch.zeros(40, 5), dict(iou_threshold=0.3, sigma=0.4, method=0, offset=0)
    keep = ext.softnms(draw.boxes(40).cpu(), draw.between(0, 1, 40).cpu(), dets, min_score=0.0, **options)
    # The order of equal scores is open.
    return [dets[:, 4], dets[keep.argsort()]]


@case("")
def nms_match(ext, draw):
    groups = ext.nms_match(torch.cat([draw.boxes(40), draw.normal(40, 1)], 1).cpu(), iou_threshold=0.2)
    return [torch.tensor([row for group in groups for row in (*group, -1)])]


@case("nms_rotated")
def nms_rotated(ext, draw):
    labels, scores = draw.between(0, 3, 50).long(), draw.normal(50)
    dets, order = torch.cat([draw.rotated(50), labels[:, None]], 1), scores.argsort(descending=True)
    return [ext.nms_rotated(dets, scores, order, dets[order], labels, 0.3, True)]


def overlaps(mode, aligned, offset, ext, draw):
    ious = draw.zeros(9) if aligned else draw.zeros(9, 7)
    ext.bbox_overlaps(draw.boxes(9), draw.boxes(9 if aligned else 7), ious, mode=mode, aligned=aligned, offset=offset)
    return [ious]


case("", (0, False, 1), (1, False, 1), (0, True, 1), (1, True, 0))(overlaps)


@case("box_iou")
def plain_overlaps(ext, draw):
    return overlaps(0, False, 0, ext, draw)


@case("box_iou_rotated", (0, 9, 7), (1, 9, 7), (0, 300, None), (1, 9, None))
def box_iou_rotated(mode, rows, columns, ext, draw):
    a, ious = draw.rotated(rows), draw.zeros(rows * (columns or 1))
    a[0, 2] = 0
    ext.box_iou_rotated(a, draw.rotated(columns or rows), ious, mode_flag=mode, aligned=columns is None)
    return [ious]


@case("roi_align roi_align_backward", (0, 2, False), (0, 0, True), (1, 0, True), (1, 2, False))
def roi_align(mode, ratio, aligned, ext, draw):
    x, rois, output = draw.normal(2, 3, 9, 8), draw.rois(draw.boxes(5).abs().sort(1).values), draw.zeros(5, 3, 2, 3)
    grad, places = torch.zeros_like(x), [draw.zeros(0) if mode else torch.zeros_like(output) for _ in "yx"]
    options = dict(aligned_height=2, aligned_width=3, spatial_scale=0.5, sampling_ratio=ratio, aligned=aligned)
    ext.roi_align_forward(x, rois, output, *places, pool_mode=mode, **options)
    # The original does not read the input again.
    x.zero_()
    ext.roi_align_backward(draw.normal(*output.shape), rois, *places, grad, pool_mode=mode, **options)
    return [output, grad]


@case("roi_align_rotated roi_align_rotated_backward", (True, 2, False), (False, 0, True))
def roi_align_rotated(clockwise, ratio, aligned, ext, draw):
    x, rois, output = draw.normal(2, 3, 9, 8), draw.rois(draw.rotated(5)), draw.zeros(5, 3, 2, 3)
    options = dict(pooled_height=2, pooled_width=3, spatial_scale=0.5, sampling_ratio=ratio, aligned=aligned)
    ext.roi_align_rotated_forward(x, rois, output, clockwise=clockwise, **options)
    ext.roi_align_rotated_backward(draw.normal(*output.shape), rois, x.zero_(), clockwise=clockwise, **options)
    return [output, x]


def cloud(draw):
    points = draw.between(-0.5, 2.5, 200, 4)
    # On the edges of cells, where a reciprocal gives other answers.
    points[:40, 0] = draw.tensor(np.arange(-5, 35) / 10)
    return points, torch.tensor([0.1, 1.0, 0.8]), torch.tensor([0.0, -0.25, 0, 2, 2.25, 2.1])


@case("voxelize", (15,), (120,))
def hard_voxelize(most, ext, draw):
    rows = draw.zeros(most, 2, 4), draw.zeros(most, 3, dtype=torch.int32), draw.zeros(most, dtype=torch.int32)
    count = torch.tensor(0)
    ext.hard_voxelize_forward(*cloud(draw), *rows, count, max_points=2, max_voxels=most, NDim=3, deterministic=True)
    return [*rows, count]


@case("")
def dynamic_voxelize(ext, draw):
    coords = draw.zeros(200, 3, dtype=torch.int32)
    ext.dynamic_voxelize_forward(*cloud(draw), coords, NDim=3)
    return [coords]


def convolution(draw):
    """The input, weight, offset and output's gradient. No two sizes are alike."""
    return draw.normal(2, 4, 7, 5), draw.normal(6, 2, 3, 2), draw.normal(2, 24, 4, 6), draw.normal(2, 6, 4, 6)


@case("deform_conv deform_conv_backward")
def deform_conv(ext, draw):
    x, weight, offset, grad = convolution(draw)
    output, grad_x, grad_offset, grad_weight = found = [torch.zeros_like(one) for one in (grad, x, offset, weight)]
    sizes = dict(kW=2, kH=3, dW=1, dH=2, padW=2, padH=1, dilationW=3, dilationH=1)
    sizes.update(group=2, deformable_group=2, im2col_step=2)
    ext.deform_conv_forward(x, weight, offset, output, draw.zeros(0), draw.zeros(0), **sizes)
    ext.deform_conv_backward_input(x, offset, grad, grad_x, grad_offset, weight, draw.zeros(0), **sizes)
    ext.deform_conv_backward_parameters(x, offset, grad, grad_weight, draw.zeros(0), draw.zeros(0), scale=1, **sizes)
    return found


@case("deform_conv deform_conv_backward", (True,), (False,))
def modulated_deform_conv(with_bias, ext, draw):
    x, weight, offset, grad = convolution(draw)
    mask, bias = draw.between(0, 1, 2, 12, 4, 6), draw.normal(6 * with_bias)
    output, *gradients = (torch.zeros_like(one) for one in (grad, x, weight, bias, offset, mask))
    sizes = dict(kernel_h=3, kernel_w=2, stride_h=2, stride_w=1, pad_h=1, pad_w=2, dilation_h=1, dilation_w=3)
    sizes.update(group=2, deformable_group=2, with_bias=with_bias)
    inputs = x, weight, bias, draw.zeros(0), offset, mask
    ext.modulated_deform_conv_forward(*inputs, output, draw.zeros(0), **sizes)
    ext.modulated_deform_conv_backward(*inputs, draw.zeros(0), *gradients, grad, **sizes)
    return [output, *gradients]


@pytest.mark.parametrize("name", CASES)
def test_answers_are_mmcvs(name, device, shaders):
    from anyops.dropins import mmcv

    ops, call = CASES[name]
    with np.load(ANSWERS) as answers:
        expected = [torch.from_numpy(answers[key]) for key in answers if key.rpartition(".")[0] == name]
    assert_close(call(mmcv, Draw(device)), expected, atol=2e-5, rtol=1e-5, check_device=False)
    assert set(ops) <= set(shaders)


def test_boxes_in_3d(device):
    """mmcv has these for CUDA only. The second box is the first, raised and a quarter turned."""
    from anyops.dropins import mmcv

    draw = Draw(device)
    boxes = draw.tensor([[0, 0, 0, 4, 2, 1, 0], [0, 0, 9, 4, 2, 1, np.pi / 2], [1, 1, 0, 8, 0.1, 1, np.pi / 4]])
    areas, keep, count = draw.zeros(1, 3), draw.zeros(3, dtype=torch.int64), draw.zeros(dtype=torch.int64)
    mmcv.iou3d_boxes_overlap_bev_forward(boxes[:1], boxes, areas)
    assert_close(areas, draw.tensor([[8, 4, 0.2 * 2**0.5]]), atol=1e-3, rtol=0)
    for call, kept in ((mmcv.iou3d_nms3d_forward, [0, 1, 2]), (mmcv.iou3d_nms3d_normal_forward, [0, 2])):
        call(boxes, keep, count, nms_overlap_thresh=0.5)
        assert keep[:count].tolist() == kept


if __name__ == "__main__":
    from mmcv import _ext

    assert _ext.__spec__.origin != "anyops"
    results = {name: call(_ext, Draw("cpu")) for name, (_, call) in CASES.items()}
    arrays = {f"{name}.{index}": one.numpy() for name, found in results.items() for index, one in enumerate(found)}
    np.savez_compressed(ANSWERS, **arrays)
