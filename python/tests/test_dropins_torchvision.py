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
    corners = torch.rand(count, 2) * side * 0.7
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) ** 2 * side * 0.6], dim=1)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def assert_same_with_gradients(call, inputs):
    results = []
    for package in (ours, theirs):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        output = call(package, *leaves)
        output.backward(torch.linspace(-1, 1, output.numel()).view(output.shape).to(output))
        results.append([output, *(torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves)])
    assert_close(*results, atol=1e-4, rtol=1e-4)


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
def test_roi_ops(op, call, as_list, shaders):
    rois = [boxes(5), boxes(0), boxes(4)]
    if not as_list:
        rois = torch.cat([torch.randint(3, (9, 1)), torch.cat(rois)], dim=1)
    assert_same_with_gradients(lambda ops, x: call(ops, x, rois), [torch.randn(3, 4, 15, 17)])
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
def test_multi_scale_roi_align(sides, op, shaders):
    names, rois = [str(level) for level in range(len(sides))], [boxes(20, 250), boxes(15, 250)]

    def call(ops, *maps):
        layer = ops.MultiScaleRoIAlign(names, 3, 2, canonical_scale=56)
        return layer({"unused": None, **dict(zip(names, maps))}, rois, [(250, 240), (200, 256)])

    assert_same_with_gradients(call, [torch.randn(2, 3, side, side) for side in sides])
    assert set(shaders) == {op, f"{op}_backward"}


@pytest.mark.parametrize("count", [0, 1, 300])
def test_nms(count):
    found, scores, classes = boxes(count), torch.rand(count), torch.randint(4, (count,))
    assert_close(ours.nms(found, scores, 0.3), theirs.nms(found, scores, 0.3))
    for labels in (classes, classes.float(), classes.int()):
        assert_close(ours.batched_nms(found, scores, labels, 0.3), theirs.batched_nms(found, scores, labels, 0.3))


def test_box_iou(shaders):
    a, b = boxes(7), boxes(9)
    assert_same_with_gradients(lambda ops, a, b: ops.box_iou(a, b), [a, b])
    assert shaders == ["box_iou"]
    for pair in [(a.long(), b.long()), (a.double(), b), (a[:0], b)]:
        assert_close(ours.box_iou(*pair), theirs.box_iou(*pair), atol=1e-6, rtol=1e-6)
    assert_close(ours.box_iou(a.half(), b.half()), theirs.box_iou(a.half().float(), b.half().float()))


def test_box_iou_in_batches_and_other_formats():
    a, b = boxes(12).view(2, 6, 4), boxes(5)
    assert_close(ours.box_iou(a, b), torch.stack([theirs.box_iou(part, b) for part in a]))
    for fmt in ("xywh", "cxcywh"):
        converted = (theirs.box_convert(part, "xyxy", fmt) for part in (a[0], b))
        assert_close(ours.box_iou(*converted, fmt=fmt), theirs.box_iou(a[0], b))


def test_half_precision_and_no_boxes():
    x, rois = torch.randn(1, 2, 9, 9).half(), boxes(4, 8).half()
    expected = theirs.roi_align(x.float(), [rois.float()], 2).half()
    assert_close(ours.roi_align(x, [rois], 2), expected)
    assert ours.roi_pool(x, torch.zeros(0, 5), (2, 3)).shape == (0, 2, 2, 3)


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
