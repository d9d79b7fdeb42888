"""The drop-ins for `torchvision.ops`, against torchvision."""

import copy
import inspect
import pickle

import pytest
import torch
import torchvision.ops as theirs
from torch.testing import assert_close

from anyops.dropins import torchvision as ours
from programs import LISTEN, python, write_tree


def boxes(count, side=60.0):
    corners = (torch.rand(count, 2) - 0.2) * side * 0.9
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) ** 2 * side * 0.6], dim=1)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def assert_same_with_gradients(device, call, inputs):
    """torchvision runs on the CPU, whose kernels every build has."""
    results = []
    for package, place in ((ours, device), (theirs, "cpu")):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        output = call(package, *(leaf.to(place) for leaf in leaves)).cpu()
        output.backward(torch.arange(output.numel()).view(output.shape).to(output).sin())
        results.append([output, *(torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves)])
    assert_close(*results, atol=1e-4, rtol=1e-4)


def beside(tensor, rois):
    return [part.to(tensor) for part in rois] if isinstance(rois, list) else rois.to(tensor)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures_begin_as_torchvisions(name):
    mine, real = (inspect.signature(getattr(package, name)).parameters.values() for package in (ours, theirs))
    assert [(one.name, one.default, one.kind) for one in mine][: len(real)] == [
        (one.name, one.default, one.kind) for one in real
    ]


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    "op, call",
    [
        ("roi_align", lambda ops, x, rois: ops.roi_align(x, rois, 3)),
        ("roi_align", lambda ops, x, rois: ops.roi_align(input=x, boxes=rois, output_size=(2, 5), spatial_scale=0.25)),
        ("roi_align", lambda ops, x, rois: ops.RoIAlign([4, 3], 0.25, 2, aligned=True)(x, rois)),
        ("roi_pool", lambda ops, x, rois: ops.roi_pool(x, rois, 3, 0.25)),
        ("roi_pool", lambda ops, x, rois: ops.RoIPool((2, 4), 0.25)(x, rois)),
    ],
)
def test_roi_ops(op, call, as_list, device, shaders):
    rois = [boxes(5), boxes(0), boxes(4)]
    if not as_list:
        rois = torch.cat([torch.randint(3, (9, 1)), torch.cat(rois)], dim=1)
    assert_same_with_gradients(device, lambda ops, x: call(ops, x, beside(x, rois)), [torch.randn(3, 4, 15, 17)])
    assert shaders == [op, f"{op}_backward"]


@pytest.mark.parametrize(
    "sides, op",
    [
        ([64, 32, 16, 8], "multi_scale_roi_align"),
        ([16], "multi_scale_roi_align"),
        ([8, 8], "roi_align"),
        ([64, 16], "roi_align"),
    ],
)
def test_multi_scale_roi_align(sides, op, device, shaders):
    names, rois = [str(level) for level in range(len(sides))], [boxes(20, 250), boxes(15, 250)]

    def call(ops, *maps):
        layer = ops.MultiScaleRoIAlign(names, (3, 4), 2, canonical_scale=28, canonical_level=3)
        return layer({"unused": None, **dict(zip(names, maps))}, beside(maps[0], rois), [(250, 340), (200, 384)])

    assert_same_with_gradients(device, call, [torch.randn(2, 5, side, side * 3 // 2) for side in sides])
    assert set(shaders) == {op, f"{op}_backward"}


@pytest.mark.parametrize("count", [0, 1, 300])
def test_nms(count, device):
    found, scores, classes = boxes(count), torch.randn(count), torch.randint(-1, 3, (count,))
    moved = found.to(device), scores.to(device)
    assert_close(ours.nms(*moved, 0.3), theirs.nms(found, scores, 0.3).to(device))
    # torchvision's other way mixes up groups where coordinates are negative.
    expected = theirs.boxes._batched_nms_vanilla(found, scores, classes, 0.3).to(device)
    for labels in (classes, classes.float(), classes.int()):
        assert_close(ours.batched_nms(*moved, labels.to(device), 0.3), expected)


def test_box_iou(device, shaders):
    a, b = boxes(7), boxes(9)
    assert_same_with_gradients(device, lambda ops, a, b: ops.box_iou(a, b), [a, b])
    assert shaders == ["box_iou"]
    a, b = a.to(device), b.to(device)
    for pair in [(a.long(), b.long()), (a.double(), b), (a[:0], b)]:
        assert_close(ours.box_iou(*pair), theirs.box_iou(*pair), atol=1e-6, rtol=1e-6)
    assert_close(ours.box_iou(a.half(), b.half()), theirs.box_iou(a.half().float(), b.half().float()))


def test_box_iou_in_batches_and_other_formats(device):
    a, b = boxes(12).view(2, 6, 4).to(device), boxes(5).to(device)
    assert_close(ours.box_iou(a, b), torch.stack([theirs.box_iou(part, b) for part in a]))
    assert not ours.box_iou(a * 0, b * 0).any()
    for fmt in ("xywh", "cxcywh"):
        converted = (theirs.box_convert(part, "xyxy", fmt) for part in (a[0], b))
        assert_close(ours.box_iou(*converted, fmt=fmt), theirs.box_iou(a[0], b))


@pytest.mark.skipif(not hasattr(torch.ops.torchvision, "box_iou_rotated"), reason="this torchvision has no rotated IoU")
@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
def test_rotated_box_iou(fmt, device):
    a, b = theirs.box_convert(torch.rand(14, 5) * torch.tensor([9, 9, 30, 9, 360]), "cxcywhr", fmt).split([6, 8])
    found = ours.box_iou(a.to(device), b.to(device), fmt)
    assert_close(found.cpu(), theirs.box_iou(a, b, fmt), atol=1e-4, rtol=1e-4)


def test_half_precision_and_no_boxes(device):
    x, rois = torch.randn(1, 2, 9, 11).half(), boxes(4, 8).half()
    expected = theirs.roi_align(x.float(), [rois.float()], 2).half()
    assert_close(ours.roi_align(x.to(device), [rois.to(device)], 2), expected.to(device))
    assert ours.roi_pool(x.to(device), torch.zeros(0, 5, device=device), (2, 3)).shape == (0, 2, 2, 3)


def test_float64_is_as_exact_as_torchvisions(device):
    x, rois = torch.randn(2, 2, 4, 6, dtype=torch.float64, device=device), [boxes(2, 16), boxes(1, 16)]
    rois = beside(x, rois)

    def pool(ops, x):
        pyramid = ops.MultiScaleRoIAlign(["0", "1"], 2, 2, canonical_scale=20)
        levels = {"0": x, "1": x[..., ::2, ::2]}
        return ops.roi_align(x, rois, 2, 0.25), ops.roi_pool(x, rois, 2, 0.25), pyramid(levels, rois, [(16, 24)])

    assert_close(pool(ours, x), pool(theirs, x), atol=0, rtol=0)
    assert torch.autograd.gradcheck(lambda x: pool(ours, x), x.requires_grad_(), nondet_tol=1e-12)
    assert torch.autograd.gradcheck(ours.box_iou, [part.clone().requires_grad_() for part in rois])

    # Too widely spread for any one origin.
    far = x.new_tensor([[0, 0, 0.2, 0.2], [0, 0.02, 0.2, 0.22]]) + x.new_tensor([0, 5_400_000])[:, None, None]
    far, scores = far.view(4, 4), x.new_tensor([1, 1 + 1e-12, 3, 2])
    assert_close(ours.box_iou(far, far), theirs.box_iou(far, far), atol=0, rtol=0)
    assert ours.nms(far, scores, 0.8).tolist() == [2, 1]
    assert ours.batched_nms(far, scores, torch.tensor([0, 1, 1, 1], device=device), 0.8).tolist() == [2, 1, 0]


@pytest.mark.parametrize("with_mask", [False, True])
@pytest.mark.parametrize("spread", [0, 1.5])
def test_deform_conv2d(spread, with_mask, device, shaders):
    """Zero offsets put taps at exactly -1, where torchvision alone has a slope."""
    inputs = [torch.randn(2, 4, 6, 5), torch.randn(2, 24, 3, 7) * spread, torch.randn(6, 2, 3, 2), torch.randn(6)]
    inputs += [torch.rand(2, 12, 3, 7)] * with_mask

    def call(ops, x, offset, weight, bias, mask=None):
        return ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 2), (1, 2), mask)

    assert_same_with_gradients(device, call, inputs)
    assert shaders == ["deform_conv", "deform_conv_backward"]


def test_deform_conv2d_as_a_layer():
    layers, x, offset = [], torch.randn(1, 4, 5, 5), torch.randn(1, 18, 5, 5)
    for package in (ours, theirs):
        torch.manual_seed(0)
        layers.append(package.DeformConv2d(4, 6, 3, padding=1, groups=2))
        assert package.DeformConv2d(4, 6, 3, bias=False).bias is None
    assert_close(*(layer.state_dict() for layer in layers))
    expected = layers[1](x, offset)
    with torch.autocast("cpu"):
        assert_close(layers[0](x, offset), expected, atol=1e-4, rtol=1e-4)
    assert_close(*(layer.double()(x.double(), offset.double()) for layer in layers), atol=0, rtol=0)


def test_layers_can_be_copied():
    x, rois = torch.randn(1, 2, 8, 8), [boxes(3, 30)]
    layer = ours.MultiScaleRoIAlign(["0"], 2, 2)
    expected = layer({"0": x}, rois, [(32, 32)])
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert other.scales == [0.25]
        assert_close(other({"0": x}, rois, [(32, 32)]), expected)


def test_box_ops_work_in_forked_workers():
    found, scores = boxes(30), torch.rand(30)

    def both(_):
        return ours.box_iou(found, found), ours.nms(found, scores, 0.3)

    expected = both(None)
    loader = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=both, multiprocessing_context="fork")
    assert_close(list(next(iter(loader))), list(expected))


MASK_RCNN = """
import pickle
import torch
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
import anyops

def build():
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d)
    return MaskRCNN(
        backbone, num_classes=4, min_size=128, max_size=160, box_detections_per_img=5, box_batch_size_per_image=8,
        rpn_post_nms_top_n_train=30, rpn_post_nms_top_n_test=20,
    )

def measure(model):
    torch.manual_seed(1)
    images = [torch.rand(3, 128, 160), torch.rand(3, 128, 128)]
    target = {
        "boxes": torch.tensor([[8.0, 10, 60, 70], [5, 3, 125, 120]]),
        "labels": torch.tensor([1, 3]),
    }
    targets = [{**target, "masks": (torch.rand(2, *image.shape[1:]) > 0.5).byte()} for image in images]
    with torch.no_grad():
        detections = model.eval()(images)
    losses = model.train()(images, targets)
    (gradient,) = torch.autograd.grad(sum(losses.values()), model.backbone.fpn.layer_blocks[0][0].weight)
    return detections, losses, gradient

earlier = build()
expected = measure(build())
assert not ran and all(len(found["boxes"]) == 5 for found in expected[0])

anyops.replace("torchvision")
for model in (earlier, pickle.loads(pickle.dumps(build()))):
    ran.clear()
    torch.testing.assert_close(measure(model), expected, atol=1e-3, rtol=1e-3)
    assert set(ran) == {"nms", "box_iou", "roi_align", "multi_scale_roi_align", "multi_scale_roi_align_backward"}, ran
print("same")
"""


def test_mask_rcnn_gives_the_same_detections_and_losses(tmp_path):
    write_tree(tmp_path, {"main.py": LISTEN + MASK_RCNN})
    assert python(tmp_path, "main.py") == "same\n"


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="custom ops came with PyTorch 2.4")
def test_a_head_compiles_whole():
    def head(package, features, proposals, scores):
        keep = package.nms(proposals, scores, 0.3)
        crops = package.roi_align(features, [proposals], features.shape[-1] // 4, 0.25)
        return keep, crops, package.box_iou(proposals, proposals)

    inputs = torch.randn(1, 3, 15, 16), boxes(9), torch.rand(9)
    compiled = torch.compile(head, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_close(compiled(ours, *inputs), head(theirs, *inputs), atol=1e-4, rtol=1e-4)
