"""The drop-ins for OpenPCDet and Pointnet2_PyTorch, against recorded calls of the originals and against loops."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from anyops._replace.importing import _ours
from anyops._replace.sets import SETS
from anyops.dropins import pointnet2
from anyops.dropins.openpcdet import ingroup_inds, iou3d_nms, pointnet2_stack, roiaware_pool3d, roipoint_pool3d
from programs import LISTEN, UNBUILT, python, write_tree

# From the extensions of OpenPCDet 8caccce and Pointnet2_PyTorch b5ceb6d. In a call, a string names an array.
ARRAYS = dict(np.load(Path(__file__).with_name("points.npz")))
CALLS = json.loads(ARRAYS.pop("calls").tobytes())
EXTENSIONS = {
    module.rpartition(".")[2]: entry.names
    for module, entry in {**SETS["openpcdet"], **SETS["pointnet2"]}.items()
    if module.startswith(("pcdet.ops.", "pointnet2_ops."))
}
CUBE = torch.tensor([[0.0, 0, 0, 2, 2, 2, 0]])


def recorded(value, device):
    if isinstance(value, list):
        return [recorded(one, device) for one in value]
    return torch.tensor(ARRAYS[value], device=device) if isinstance(value, str) else value


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"{call['module']}.{call['function']}")
def test_a_recorded_call(call, device, shaders):
    name = call["function"]
    arguments = recorded(call["arguments"], "cpu" if name.endswith("_cpu") else device)
    if name.startswith("nms"):
        arguments[1] = arguments[1].cpu()
    returned = _ours(EXTENSIONS[call["module"]][name])(*arguments)

    # The original's overlaps count corners that are 0.01 outside a box.
    tolerance = dict(atol=2e-2, rtol=2e-2) if "_bev_" in name else dict(atol=1e-5, rtol=1e-5)
    for place, written in call["written"].items():
        ours = arguments[int(place)].cpu()
        assert_close(ours, recorded(written, "cpu"), **(tolerance if ours.is_floating_point() else {}))
    if "returned" in call:
        assert_close(returned, recorded(call["returned"], device), **tolerance)
    if name.endswith("_cpu"):
        assert shaders == []


def test_every_function_has_a_recorded_call():
    served = {(module, name) for module, names in EXTENSIONS.items() for name in names}
    assert served - {(call["module"], call["function"]) for call in CALLS} == {("ingroup_inds_cuda", "forward")}


def test_members_of_groups_are_numbered_by_row(device):
    groups = torch.tensor([7, 2, 7, 7, 0, 2], device=device)
    out = torch.full_like(groups, -1)
    ingroup_inds.forward(groups, out)
    assert out.tolist() == [0, 0, 1, 2, 0, 1]


def test_aligned_overlaps_of_more_boxes_than_one_table_has():
    a = CUBE.repeat(300, 1).requires_grad_()
    b, out = CUBE.repeat(300, 1), torch.zeros(300, 1)
    b[:, 0] = torch.linspace(0, 2, 300)
    iou3d_nms.boxes_aligned_overlap_bev_gpu(a, b, out)
    assert_close(out, 2 * (2 - b[:, :1]))
    with pytest.raises(ValueError, match="300 and 299"):
        iou3d_nms.boxes_aligned_overlap_bev_gpu(a, b[1:], out)


def pooled(boxes, points, features, method):
    """With one cell in a box, which lists three points."""
    shape = (len(boxes), 1, 1, 1)
    argmax, lists = (points.new_zeros(*shape, size, dtype=torch.int32) for size in (features.shape[1], 4))
    out, grad = features.new_zeros(*shape, features.shape[1]), torch.zeros_like(features)
    roiaware_pool3d.forward(boxes, points, features, argmax, lists, out, method)
    roiaware_pool3d.backward(lists, argmax, torch.full_like(out, 6), grad, method)
    return [one.flatten().tolist() for one in (lists, argmax, out, grad)]


def test_a_full_cell_pools_only_the_points_that_it_lists(device):
    boxes, points = CUBE.to(device), torch.zeros(5, 3, device=device)
    points[0] = 9
    features = torch.tensor([[9.0], [-4], [-1], [-1], [math.inf]], device=device)
    assert pooled(boxes, points, features, 0) == [[3, 1, 2, 3], [2], [-1], [0, 0, 6, 0, 0]]
    lists, _, mean, grad = pooled(boxes, points, features, 1)
    assert (lists, mean, grad) == ([3, 1, 2, 3], [pytest.approx(-2)], [0, 2, 2, 2, 0])
    assert pooled(boxes, points, features * math.nan, 0)[1:] == [[-1], [0], [0] * 5]
    with pytest.raises(ValueError, match="method must be 0"):
        pooled(boxes, points, features, 2)


@pytest.mark.parametrize("boxes, points", [(0, 4), (1, 0), (0, 0)])
def test_no_boxes_or_no_points(boxes, points, device):
    cubes, cloud = CUBE.repeat(boxes, 1).to(device), torch.zeros(points, 3, device=device)
    assert pooled(cubes, cloud, cloud[:, :1], 0) == [[0] * 4 * boxes, [-1] * boxes, [0] * boxes, [0] * points]
    found = cloud.new_zeros(1, points).int()
    roiaware_pool3d.points_in_boxes_gpu(cubes[None], cloud[None], found)
    out, empty = cloud.new_zeros(1, boxes, 2, 6), cloud.new_zeros(1, boxes).int()
    roipoint_pool3d.forward(cloud[None], cubes[None], cloud[None], out, empty)
    assert (found == -1).all() and empty.all() and not out.any()
    assert iou3d_nms.nms_gpu(cubes, torch.zeros(boxes, dtype=torch.int64), 0.5) == boxes


def test_an_empty_cloud_in_a_stack(device):
    points = torch.tensor([[0.0, 0, 0], [5, 0, 0], [0, 0, 0]], device=device)
    counts, ones = (torch.tensor(one, dtype=torch.int32, device=device) for one in ([1, 0, 2], [1, 1, 1]))
    out = counts.new_zeros(3, 2)
    pointnet2_stack.ball_query_wrapper(3, 3, 1.0, 2, torch.zeros_like(points), ones, points, counts, out)
    assert out.tolist() == [[0, 0], [-1, 0], [1, 1]]


def test_grouped_points_can_be_changed_in_place():
    class Group(torch.autograd.Function):
        @staticmethod
        def forward(context, features):
            return pointnet2.group_points(features, torch.tensor([[[1, 0]]], dtype=torch.int32))

    assert Group.apply(torch.tensor([[[3.0, 5]]], requires_grad=True)).sub_(1).tolist() == [[[[4, 2]]]]


def test_a_checkout_of_openpcdet(tmp_path):
    program = """
        import numpy as np, pytest, torch
        import pcdet
        from pcdet.datasets import Argo2Dataset
        from pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou import rotate_iou_gpu_eval
        from pcdet.datasets.once.once_eval.iou_utils import rotate_iou_gpu_eval
        from pcdet.ops.iou3d_nms.utils import iou3d_nms_cuda
        from pcdet.ops.pointnet2.pointnet2_stack import pointnet2_stack_cuda

        boxes, out = torch.ones(1, 7).cuda(), torch.cuda.FloatTensor(torch.Size((1, 1))).zero_()
        iou3d_nms_cuda.boxes_iou_bev_gpu(boxes, boxes, out)
        assert np.int(out.item() + 0.5) == 1 and ran == ["box_iou_rotated"]
        pytest.raises(NotImplementedError, pointnet2_stack_cuda.vector_pool_wrapper).match("vector_pool_wrapper")
        pytest.raises(NotImplementedError, Argo2Dataset).match("No module named 'absent_av2'")
        print(pcdet.__version__)
    """
    files = {
        "pcdet/__init__.py": "from .version import __version__",
        "pcdet/datasets/__init__.py": "from .argo2.argo2_dataset import Argo2Dataset",
        "pcdet/datasets/argo2/argo2_dataset.py": "if __name__ != '__main__': import absent_av2\nprint(__name__)",
        "pcdet/datasets/kitti/kitti_object_eval_python/rotate_iou.py": UNBUILT,
        "pcdet/ops/iou3d_nms/utils.py": "from . import iou3d_nms_cuda",
        "tools/listen.py": LISTEN,
        "tools/train.py": "\n        from listen import ran" + program,
    }
    write_tree(tmp_path, files)
    assert python(tmp_path / "tools", "-m", "anyops", "run", "train.py") == "0.6.0+0000000\n"
    assert python(tmp_path, "-m", "anyops", "run", "-m", "pcdet.datasets.argo2.argo2_dataset") == "__main__\n"


@pytest.mark.parametrize("points", [3, 0])
def test_the_last_cloud_may_be_empty_when_points_are_grouped(points):
    counts, query_counts = torch.tensor([[points, 0], [1, 2]], dtype=torch.int32)
    features, rows = torch.arange(1.0, points + 1)[:, None], torch.zeros(3, 2, dtype=torch.int32)
    grouped, grad_features = torch.full((3, 1, 2), math.nan), torch.zeros(points, 1)
    pointnet2_stack.group_points_wrapper(2, 3, 1, 2, features, counts, rows, query_counts, grouped)
    assert grouped.isfinite().all() and grouped[0].tolist() == [[min(points, 1)] * 2]
    grouped[1:] = 0
    pointnet2_stack.group_points_grad_wrapper(2, 3, 1, points, 2, grouped, rows, query_counts, counts, grad_features)
    assert grad_features.flatten().tolist() == [2, 0, 0][:points]


def test_a_checkout_of_pointnet2(tmp_path):
    files = {
        "pointnet2_ops_lib/pointnet2_ops/__init__.py": "import pointnet2_ops._ext as _ext",
        "pointnet2/train.py": "from pointnet2_ops import _ext\nprint(*sorted(_ext.__all__))",
    }
    write_tree(tmp_path, files)
    assert python(tmp_path, "-m", "anyops", "run", "pointnet2/train.py").split() == pointnet2.__all__
