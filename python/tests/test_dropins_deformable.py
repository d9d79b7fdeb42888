"""The extensions of Deformable-DETR, GroundingDINO, DCNv2, maskrcnn-benchmark and faster-rcnn.pytorch."""

import pytest
import torch
import torchvision.ops as theirs
from torch.nn import functional
from torch.testing import assert_close

from anyops.dropins import dcnv2, deform_conv, deformable_attention, maskrcnn_benchmark, mmcv
from programs import UNBUILT, run_replaced

CLOSE = dict(atol=1e-4, rtol=1e-4, check_device=False)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def with_gradients(call, *inputs):
    """A gradient for the output, then the output and the inputs' gradients."""
    leaves = [one.clone().requires_grad_() for one in inputs]
    output = call(*leaves)
    grad = torch.randn_like(output)
    return grad, [output.detach(), *torch.autograd.grad(output, leaves, grad)]


def attention_inputs():
    shapes, starts = torch.tensor([[4, 3], [2, 5]]), torch.tensor([0, 12])
    return torch.randn(2, 22, 2, 4), shapes, starts, torch.rand(2, 3, 2, 2, 3, 2) * 1.4 - 0.2, torch.rand(2, 3, 2, 2, 3)


def by_grid_sample(value, locations, weights):
    total = 0
    for level, (rows, size) in enumerate(zip(value.split([12, 10], 1), [(4, 3), (2, 5)])):
        maps, grid = rows.permute(0, 2, 3, 1).reshape(4, 4, *size), locations[:, :, :, level].transpose(1, 2)
        samples = functional.grid_sample(maps, 2 * grid.flatten(0, 1) - 1, align_corners=False)
        total = total + torch.einsum("bmdqp,bqmp->bqmd", samples.unflatten(0, (2, 2)), weights[:, :, :, level])
    return total.flatten(2)


def test_attention(device, shaders):
    inputs = attention_inputs()
    grad, expected = with_gradients(by_grid_sample, inputs[0], *inputs[3:])
    *inputs, grad = (one.to(device) for one in (*inputs, grad))
    output = deformable_attention.ms_deform_attn_forward(*inputs, 64)
    assert_close([output, *deformable_attention.ms_deform_attn_backward(*inputs, grad, 64)], expected, **CLOSE)
    assert shaders == ["deformable_attention", "deformable_attention_backward"]

    filled = [torch.zeros_like(one, device=device) for one in expected[1:]]
    mmcv.ms_deform_attn_backward(*inputs, grad, *filled, im2col_step=64)
    assert_close([mmcv.ms_deform_attn_forward(*inputs, im2col_step=64), *filled], expected, **CLOSE)


def test_attention_refuses_other_starts():
    value, shapes, starts, *rest = attention_inputs()
    with pytest.raises(ValueError, match=r"running sum .*\[0, 12\]"):
        deformable_attention.ms_deform_attn_forward(value, shapes, starts.flip(0), *rest, 64)


def test_levels_on_a_gpu_are_read_once_until_they_change():
    reads = []

    class OnGpu(torch.Tensor):
        device = torch.device("cuda")

        def to(self, device):
            return self

        def tolist(self):
            reads.append(self)
            return super().tolist()

    value, shapes, starts, *rest = attention_inputs()
    inputs = value, shapes.as_subclass(OnGpu), starts.as_subclass(OnGpu), *rest
    first = deformable_attention.ms_deform_attn_forward(*inputs, 64)
    deformable_attention.ms_deform_attn_backward(*inputs, first, 64)
    assert len(reads) == 1
    inputs[1][0] = torch.tensor([3, 4])
    assert not torch.equal(deformable_attention.ms_deform_attn_forward(*inputs, 64), first) and len(reads) == 2


def convolution(groups, *more):
    """The input, offset and weight, then perhaps the mask and bias; a gradient; and torchvision's answers."""
    inputs = [torch.randn(shape) for shape in ((2, 4, 7, 5), (2, 24, 4, 6), (6, 4 // groups, 3, 2), *more)]

    def call(x, offset, weight, mask=None, bias=None):
        return theirs.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 2), (1, 3), mask)

    return inputs, *with_gradients(call, *inputs)


def test_dcnv2(device, shaders):
    inputs, grad, expected = convolution(1, (2, 12, 4, 6), (6,))
    x, offset, weight, mask, bias, grad = (one.to(device) for one in (*inputs, grad))
    sizes = 3, 2, 2, 1, 1, 2, 1, 3, 2
    with torch.autocast(device.type):
        output = dcnv2.dcn_v2_forward(x, weight, bias, offset, mask, *sizes)
    found = [output, *dcnv2.dcn_v2_backward(x, weight, bias, offset, mask, grad, *sizes)]
    assert_close(found, [expected[index] for index in (0, 1, 2, 4, 3, 5)], **CLOSE)
    assert shaders == ["deform_conv", "deform_conv_backward"]
    with pytest.raises(ValueError, match="offset must have 12 channels for 1 deformable groups"):
        dcnv2.dcn_v2_forward(x, weight, bias, offset, mask, *sizes[:-1], 1)


def test_both_passes_take_half_precision(device):
    def attend(value, locations, weights, grad):
        inputs = value, *(one.to(device) for one in levels), locations, weights
        forward, backward = deformable_attention.ms_deform_attn_forward, deformable_attention.ms_deform_attn_backward
        return [forward(*inputs, 64), *backward(*inputs, grad, 64)]

    def convolve(x, offset, weight, mask, bias, grad):
        inputs, sizes = (x, weight, bias, offset, mask), (3, 2, 2, 1, 1, 2, 1, 3, 2)
        return [dcnv2.dcn_v2_forward(*inputs, *sizes), *dcnv2.dcn_v2_backward(*inputs, grad, *sizes)]

    value, *levels, locations, weights = attention_inputs()
    inputs, grad, _ = convolution(1, (2, 12, 4, 6), (6,))
    for call, tensors in (attend, [value, locations, weights, torch.randn(2, 3, 8)]), (convolve, [*inputs, grad]):
        halves = [one.to(device, torch.float16) for one in tensors]
        for found, wide in zip(call(*halves), call(*(one.float() for one in halves))):
            # A few roundings of the largest term.
            assert_close(found, wide.half(), atol=2e-3 * wide.abs().max().item(), rtol=0)


def test_version_1_takes_its_sizes_by_position(device):
    inputs, grad, expected = convolution(2)
    x, offset, weight, grad = (one.to(device) for one in (*inputs, grad))
    output, grad_x, grad_offset, grad_weight = found = [torch.zeros_like(one) for one in (grad, x, offset, weight)]
    sizes = 2, 3, 1, 2, 2, 1, 3, 1, 2, 2
    deform_conv.deform_conv_forward(x, weight, offset, output, None, None, *sizes, 2)
    deform_conv.deform_conv_backward_input(x, offset, grad, grad_x, grad_offset, weight, None, *sizes, 2)
    deform_conv.deform_conv_backward_parameters(x, offset, grad, grad_weight, None, None, *sizes, 0.5, 2)
    assert_close(found, [*expected[:3], expected[3] / 2], **CLOSE)
    assert_close(maskrcnn_benchmark.deform_conv(x, offset, weight, (2, 1), (1, 2), (1, 3), 2, 2), expected[0], **CLOSE)
    with pytest.raises(ValueError, match="input must have 2 channels for 1 groups"):
        maskrcnn_benchmark.deform_conv(x, offset, weight, (2, 1), (1, 2), (1, 3), 1, 2)


def test_roi_passes_arrive_separately(device, shaders):
    x, rois = torch.randn(2, 3, 9, 8), torch.tensor([[1, 1.0, 2, 13, 15], [0, -2, 3, 9, 6.5]])
    there = x.to(device), rois.to(device)
    grad, expected = with_gradients(lambda x: theirs.roi_align(x, rois, (2, 3), 0.5, 2), x)
    backward = maskrcnn_benchmark.roi_align_backward(grad.to(device), there[1], 0.5, 2, 3, *x.shape, 2)
    assert_close([maskrcnn_benchmark.roi_align_forward(*there, 0.5, 2, 3, 2), backward], expected, **CLOSE)

    grad, expected = with_gradients(lambda x: theirs.roi_pool(x, rois, (2, 3), 0.5), x)
    output, argmax = maskrcnn_benchmark.roi_pool_forward(*there, 0.5, 2, 3)
    backward = maskrcnn_benchmark.roi_pool_backward(grad.to(device), *there, argmax, 0.5, 2, 3, *x.shape)
    assert_close([output, backward], expected, **CLOSE)
    assert shaders == ["roi_align_backward", "roi_align", "roi_pool", "roi_pool_backward"]

    none = maskrcnn_benchmark.roi_align_backward(output[:0], there[1][:0], 0.5, 2, 3, *x.shape, 0)
    assert_close(none, torch.zeros_like(x), **CLOSE)


@pytest.mark.parametrize("gamma", [0.0, 1.5])
def test_focal_loss(gamma, device):
    logits, targets = torch.randn(5, 3) * 3, torch.tensor([0, 1, 3, -1, 2], dtype=torch.int32)
    wanted = (targets[:, None] == torch.tensor([1, 2, 3])).float()
    grad, expected = with_gradients(
        lambda x: theirs.sigmoid_focal_loss(x, wanted, 0.25, gamma) * (targets[:, None] >= 0), logits
    )

    def both(logits):
        inputs = logits.to(device), targets.to(device)
        forward = maskrcnn_benchmark.sigmoid_focalloss_forward(*inputs, 3, gamma, 0.25)
        return [forward, maskrcnn_benchmark.sigmoid_focalloss_backward(*inputs, grad.to(device), 3, gamma, 0.25)]

    assert_close(both(logits), expected, **CLOSE)
    assert all(one.isfinite().all() for one in both(logits * 1000))


def test_the_repositories_imports(tmp_path):
    bypass = "def multi_scale_deformable_attn_pytorch(value, *rest): return value.sum(1)"
    files = {
        "groundingdino/models/GroundingDINO/ms_deform_attn.py": f"from groundingdino import _C\n{bypass}",
        "mmcv/ops/multi_scale_deform_attn.py": bypass,
        "mmcv/__init__.py": "",
        "mmcv/_ext.py": UNBUILT,
        "maskrcnn_benchmark/layers/dcn/deform_conv_func.py": "deform_conv = modulated_deform_conv = print",
        "model/__init__.py": "",
        "groundingdino/__init__.py": "",
        "maskrcnn_benchmark/__init__.py": "",
    }
    program = """
        import importlib.util, pytest, torch
        import MultiScaleDeformableAttention as MSDA, _ext, mmcv._ext
        from apex import amp
        from groundingdino.models.GroundingDINO import ms_deform_attn
        from maskrcnn_benchmark import _C
        from maskrcnn_benchmark.layers.dcn.deform_conv_func import deform_conv, modulated_deform_conv
        from mmcv.ops import multi_scale_deform_attn
        from model import _C as faster

        value, shapes, weights = torch.ones(1, 4, 1, 2), torch.tensor([[2, 2]]), torch.ones(1, 1, 1, 1, 1)
        places = torch.full((1, 1, 1, 1, 1, 2), 0.5)
        for ext in MSDA, ms_deform_attn._C, mmcv._ext:
            assert ext.ms_deform_attn_forward(value, shapes, torch.tensor([0]), places, weights, 64).sum() == 2
        for module in ms_deform_attn, multi_scale_deform_attn:
            attend = module.multi_scale_deformable_attn_pytorch
            assert attend(value, shapes, places, weights).sum() == 2
            assert attend(value.double(), shapes, places, weights).sum() == 8
            traced = torch.jit.trace(lambda x: attend(x, shapes, places, weights), value, check_trace=False)
            assert traced(value).sum() == 8
        assert ran == ["deformable_attention"] * 5, ran

        x, offset = torch.ones(1, 1, 1, 1), torch.zeros(1, 2, 1, 1)
        assert deform_conv(x, offset, 2 * x) == 2 and modulated_deform_conv(x, offset, 3 * x, x, torch.ones(1)) == 4
        assert _ext.dcn_v2_forward(x, x, torch.ones(1), offset, x, 1, 1, 1, 1, 0, 0, 1, 1, 1) == 2
        assert ran[5:] == ["deform_conv"] * 3
        boxes = torch.tensor([[0.0, 0, 4, 4], [9, 9, 12, 12], [0, 0, 4, 3]])
        for ext in _C, faster:
            assert amp.float_function(ext.nms)(boxes, torch.arange(3.0), 0.5).tolist() == [1, 2]

        assert amp.initialize("model", "optimizer", opt_level="O0") == ("model", "optimizer")
        with amp.scale_loss(x, "optimizer") as scaled, pytest.raises(NotImplementedError, match="float32 only"):
            assert scaled is x
            amp.initialize("model", opt_level="O1")

        assert importlib.util.find_spec("mmcv._ext") and not hasattr(mmcv._ext, "__wrapped__")
        lacking = [(_ext, "dcn_v2_psroi_pooling_forward"), (_C, "deform_psroi_pooling_backward")]
        for ext, name in [*lacking, (mmcv._ext, "roi_pool_forward"), (mmcv._ext, "indice_conv_forward")]:
            call = getattr(ext, name)
            with pytest.raises(NotImplementedError, match=name):
                call(x)
    """
    run_replaced(tmp_path, "mask2former,groundingdino,dcnv2,maskrcnn-benchmark,faster-rcnn,mmcv", program, files)
