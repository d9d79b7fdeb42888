"""The drop-ins under PyTorch's tracers and exporters, and with a torchvision that does not match PyTorch."""

import importlib.util
import shutil
from pathlib import Path

import pytest
import torch
import torchvision
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close

from anyops.dropins import neural_motifs, raft, roi_layers
from anyops.dropins import torchvision as ours
from anyops.dropins.spconv import pytorch as spconv
from programs import run_replaced
from sparse_models import sample, with_statistics

IS_RECENT = torch.__version__ >= "2.9"
needs_recent_pytorch = pytest.mark.skipif(not IS_RECENT, reason="this PyTorch's compiler and exporters are too old")
needs_onnx = pytest.mark.skipif(
    not (IS_RECENT and importlib.util.find_spec("onnxruntime")), reason="this needs onnxruntime and a recent PyTorch"
)
pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")


class Head(nn.Module):
    """Each op meets sizes that depend on the data."""

    def __init__(self, ops):
        super().__init__()
        self.ops = ops
        self.halving = ops.MultiScaleRoIAlign(["0", "1"], (2, 3), 2, canonical_scale=40)
        self.uneven = ops.MultiScaleRoIAlign(["0", "2"], 2, 2, canonical_scale=40)

    def forward(self, x, boxes, scores, labels):
        keep = self.ops.nms(boxes, scores, 0.6)
        boxes = boxes[keep]
        boxes = boxes[self.ops.batched_nms(boxes, scores[keep], labels[keep], 0.1)]
        levels = {"0": x, "1": x[..., ::2, ::2], "2": x[..., ::4, ::4]}
        return (
            keep,
            self.ops.box_iou(boxes, boxes),
            self.ops.roi_align(x, [boxes, boxes + 1], (2, 3), 0.25, 2),
            self.ops.roi_pool(x, [boxes], (3, 2), 0.25),
            self.halving(levels, [boxes], [(48, 64)]),
            self.uneven(levels, [boxes], [(48, 64)]),
        )


def head_inputs(count, device="cpu"):
    torch.manual_seed(count)
    corners = torch.rand(count, 2) * 16
    boxes = torch.cat([corners, corners + 2 + torch.rand(count, 2) * 28], dim=1)
    inputs = torch.randn(2, 3, 12, 16), boxes, torch.rand(count), torch.randint(3, (count,))
    return tuple(tensor.to(device) for tensor in inputs)


def dynamic_boxes():
    return [None, *[{0: torch.export.Dim("count")}] * 3]


@pytest.mark.parametrize(
    "tracer", ["trace", *(pytest.param(name, marks=needs_recent_pytorch) for name in ("compile", "export"))]
)
def test_a_head_is_recorded_whole(tracer, device, shaders):
    head, inputs = Head(ours), head_inputs(20, device)
    head(*inputs)
    if tracer == "trace":
        recorded = torch.jit.trace(head, inputs)
    elif tracer == "export":
        recorded = torch.export.export(head, inputs, dynamic_shapes=dynamic_boxes()).module()
    else:
        recorded = torch.compile(head, fullgraph=True, dynamic=True, backend="aot_eager")
    for count in (31, 9):
        shaders.clear()
        found = recorded(*head_inputs(count, device))
        assert_close(found, Head(torchvision.ops)(*head_inputs(count)), atol=1e-4, rtol=1e-4, check_device=False)
        assert tracer == "trace" or shaders.count("nms") == 2


def check_onnx(ops, folder, dynamo):
    import onnx
    import onnxruntime

    head, inputs, names, path = (
        Head(ops).eval(),
        head_inputs(20),
        ["x", "boxes", "scores", "labels"],
        f"{folder}/a.onnx",
    )
    head(*inputs)
    if dynamo:
        torch.onnx.export(head, inputs, path, input_names=names, dynamic_shapes=dynamic_boxes())
    else:
        axes = {name: {0: "count"} for name in names[1:]}
        torch.onnx.export(head, inputs, path, input_names=names, dynamic_axes=axes, dynamo=False)
    graph = onnx.load(path).graph
    assert {"NonMaxSuppression", "RoiAlign", "MaxRoiPool"} <= {node.op_type for node in graph.node}
    assert not any(node.domain for node in graph.node)
    for inputs in map(head_inputs, (31, 1)):
        found = onnxruntime.InferenceSession(path).run(None, {name: one.numpy() for name, one in zip(names, inputs)})
        assert_close(tuple(map(torch.from_numpy, found)), head(*inputs), atol=1e-4, rtol=1e-4)


def mismatched_torchvision(folder, fault):
    copy = shutil.copytree(Path(torchvision.__file__).parent, folder / "torchvision")
    if fault == "symbol":
        # As when it was built against another PyTorch: it needs a function that this one lacks.
        for library in copy.glob("_C*.so"):
            library.write_bytes(library.read_bytes().replace(b"_ZN3c10", b"_ZN3c19"))
    else:
        check = "torch.ops.torchvision._cuda_version()"
        text = (copy / "extension.py").read_text().replace(check, "99000; torch_version_cuda = '11.8'")
        (copy / "extension.py").write_text(text)


@needs_onnx
@pytest.mark.parametrize("library_loads", [True, False])
def test_onnx_gets_the_standard_nodes(library_loads, tmp_path):
    if not library_loads:
        mismatched_torchvision(tmp_path, "symbol")
    program = f"""
        import sys
        sys.path.append({str(Path(__file__).parent)!r})
        import torchvision
        from test_dropins_tracing import check_onnx

        assert torchvision.extension._has_ops() == {library_loads}
        for dynamo in (False, True):
            check_onnx(torchvision.ops, ".", dynamo)
    """
    run_replaced(tmp_path, "torchvision", program)


def test_a_torchvision_whose_library_does_not_load(tmp_path):
    mismatched_torchvision(tmp_path, "symbol")
    program = """
        import pytest, torch, torchvision
        from torchvision import ops
        from torchvision.models.detection import MaskRCNN
        from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

        assert not torchvision.extension._has_ops()
        torch.manual_seed(0)
        backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d)
        few = dict(box_detections_per_img=3, box_batch_size_per_image=4, rpn_post_nms_top_n_test=9)
        model, images = MaskRCNN(backbone, num_classes=3, min_size=64, **few), [torch.rand(3, 64, 96)]
        boxes, masks = torch.tensor([[8.0, 10, 60, 50], [8, 10, 60, 51]]), torch.ones(2, 64, 96).byte()
        sum(model(images, [{"boxes": boxes, "labels": torch.tensor([1, 2]), "masks": masks}]).values()).backward()
        with torch.no_grad():
            (found,) = model.eval()(images)
            assert len(found["boxes"]) == 3 and {"nms", "multi_scale_roi_align_backward"} <= set(ran)
            ran.clear()
            torch.testing.assert_close(torch.jit.script(model)(images)[1], [found], atol=1e-3, rtol=1e-3)
            assert {"nms", "roi_align"} <= set(ran)

        scores, x = torch.tensor([1.0, 2]).double(), torch.ones(1, 4, 64, 64)
        assert ops.batched_nms(boxes.double(), scores, torch.zeros(2), 0.5).tolist() == [1]
        layer, offset = ops.DeformConv2d(4, 2, 3, (32, 16), (1, 0)), torch.zeros(1, 18, 2, 4)
        plain = torch.nn.functional.conv2d(x, layer.weight, layer.bias, (32, 16), (1, 0))
        torch.testing.assert_close([layer(x, offset), torch.jit.script(layer)(x, offset)], [plain, plain])
        for name in ("ps_roi_align", "ps_roi_pool"):
            with pytest.raises(NotImplementedError, match=name):
                getattr(ops, name)(x, [boxes], 2)
    """
    run_replaced(tmp_path, "torchvision", program)


def test_a_torchvision_for_another_cuda(tmp_path):
    mismatched_torchvision(tmp_path, "cuda")
    program = """
        import pytest, torch
        from torchvision.ops import nms
        with pytest.raises(RuntimeError, match="different CUDA"):
            exec(open("torchvision/extension.py").read(), {"__package__": "torchvision"})
        assert nms(torch.tensor([[0.0, 0, 1, 1]] * 2), torch.ones(2), 0.5).tolist() == [0] and ran == ["nms"]
    """
    run_replaced(tmp_path, "torchvision", program)


class Call(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.held = function, nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.function(*inputs)


def sparse_network():
    model = spconv.SparseSequential(
        spconv.SubMConv2d(3, 4, 3, indice_key="a"),
        nn.BatchNorm1d(4),
        nn.ReLU(),
        spconv.SubMConv2d(4, 2, 3, indice_key="a"),
        spconv.SparseConv2d(2, 3, 3, 2, 1, indice_key="b"),
        spconv.SparseInverseConv2d(3, 2, 3, "b"),
        spconv.SparseMaxPool2d(2),
        spconv.ToDense(),
    )
    with_statistics(model)
    return Call(lambda *rows: model(spconv.SparseConvTensor(*rows, [6, 8], 2)), model)


def ranked(count):
    return head_inputs(count)[1:3]


def highway():
    lstm = neural_motifs.AlternatingHighwayLSTM(2, 3)
    return Call(lambda rows, sizes: lstm(nn.utils.rnn.PackedSequence(rows, sizes))[0].data, lstm)


def counted(boxes, scores):
    keep = torch.zeros(20, dtype=torch.int32)
    return scores[: neural_motifs.nms_apply(keep, boxes, 0.2)]


# For each, a model, and its inputs for the seeds 0 and 1.
STATEFUL = {
    "raft": (
        lambda: Call(lambda a, b, coords: raft.CorrBlock(a, b, 1, 0)(coords)),
        lambda seed: (*(torch.full((1, 1, 2, 2), 1.0 + seed * more) for more in (1, 2)), torch.zeros(1, 2, 2, 2)),
    ),
    "sparse network": (sparse_network, lambda seed: sample([6, 8])[:2]),
    "from dense": (
        lambda: Call(lambda x: spconv.SparseConvTensor.from_dense(x).dense()),
        lambda seed: (torch.randn(2, 4 - seed, 3, 2),),
    ),
    "voxel ids": (
        lambda: Call(spconv.PointToVoxel([1, 1, 1], [0, 0, 0, 4, 3, 2], 3, 9, 2).generate_voxel_with_id),
        lambda seed: (torch.rand(20, 3) * 3 - 9 * (1 - seed),),
    ),
    "step's nms": (lambda: Call(lambda *both: roi_layers.nms(*both, 0.3)), lambda seed: ranked(20 * seed)),
    "nms_apply": (lambda: Call(counted), lambda seed: (ranked(20)[0] * seed, ranked(20)[1])),
    "apply_nms": (
        lambda: Call(lambda boxes, scores: scores[: neural_motifs.apply_nms(scores, boxes, boxes_per_im=[20])[1][0]]),
        lambda seed: (ranked(20)[0] * seed, ranked(20)[1]),
    ),
    "highway": (highway, lambda seed: pack_sequence([torch.randn(3 - seed, 2), torch.randn(1 + seed, 2)])[:2]),
}


@pytest.mark.parametrize("tracer", ["trace", pytest.param("export", marks=needs_recent_pytorch)])
@pytest.mark.parametrize("name", STATEFUL)
@torch.no_grad()
def test_a_recording_is_true_or_refused(name, tracer):
    torch.manual_seed(0)
    make, inputs = STATEFUL[name]
    model, first, second = make(), tuple(inputs(0)), tuple(inputs(1))
    expected = model(*second)
    try:
        if tracer == "trace":
            recorded = torch.jit.trace(model, first, check_trace=False)
        else:
            recorded = torch.export.export(model, first).module()
    except RuntimeError as error:
        assert tracer == "export" or "anyops" in str(error)
        return
    # An exported program refuses other shapes.
    if tracer == "trace" or [one.shape for one in first] == [one.shape for one in second]:
        assert_close(recorded(*second), expected)


@needs_onnx
@pytest.mark.parametrize("name, dynamo", [("raft", False), ("raft", True), ("sparse network", False)])
@torch.no_grad()
def test_onnx_refuses_what_has_no_standard_node(name, dynamo, tmp_path):
    make, inputs = STATEFUL[name]
    with pytest.raises(RuntimeError, match="anyops"):
        torch.onnx.export(make().eval(), tuple(inputs(0)), tmp_path / "a.onnx", dynamo=dynamo)
