"""`anyops.replace` and `python -m anyops run`, on small trees with the repositories' import lines."""

import importlib
import os
import shutil
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest

import anyops
from anyops._replace.sets import SETS
from programs import LISTEN, UNBUILT, python, run_replaced, write_tree

RUN = ("-m", "anyops", "run")


def test_every_name_in_the_table_exists():
    places = {place for entries in SETS.values() for entry in entries.values() for place in entry.names.values()}
    for module, attribute in (place.split(":") for place in places):
        assert hasattr(importlib.import_module(f"anyops.dropins.{module}"), attribute), (module, attribute)


def test_a_wrong_name_changes_nothing():
    before = (dict(os.environ), list(sys.meta_path))
    with pytest.raises(ValueError, match="'spcnov'; the sets are torchvision, spconv"):
        anyops.replace("raft", "spcnov")
    with pytest.raises(ValueError, match="at least one"):
        anyops.replace()
    assert (dict(os.environ), sys.meta_path) == before


def test_torchvision(tmp_path):
    program = """
        import torch
        import torchvision
        from torchvision.models.detection import roi_heads
        from torchvision.ops import MultiScaleRoIAlign, RoIPool, nms
        from torchvision.ops.boxes import batched_nms, box_area
        from torchvision.ops.roi_align import RoIAlign

        boxes, x = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 3]]), torch.ones(1, 1, 8, 8)
        assert nms(boxes, box_area(boxes), 0.5).tolist() == [0]
        assert batched_nms(boxes, box_area(boxes), torch.arange(2), 0.5).tolist() == [0, 1]
        assert torchvision.ops.box_iou(boxes, boxes)[0, 1] == 0.75
        RoIAlign(2, 1.0, 0)(x, [boxes]), RoIPool(2, 1.0)(x, [boxes]), roi_heads.roi_align(x, [boxes], 2)
        MultiScaleRoIAlign(["0"], 2, 2)({"0": x}, [boxes], [(8, 8)])
        assert ran == ["nms", "nms", "box_iou", "roi_align", "roi_pool", "roi_align", "multi_scale_roi_align"], ran

        scripted = torch.jit.script(MultiScaleRoIAlign(["0"], 2, 2))
        assert scripted({"0": x}, [boxes], [(8, 8)]).shape == (2, 1, 2, 2) and len(ran) == 7

        layer, offset = torchvision.ops.DeformConv2d(1, 2, 3), torch.zeros(1, 18, 6, 6)
        torch.testing.assert_close(layer(x, offset), torch.jit.script(layer)(x, offset))
        assert layer.double()(x.double(), offset.double()).shape == (1, 2, 6, 6) and ran[7:] == ["deform_conv"]
    """
    run_replaced(tmp_path, "torchvision", program)


def test_step(tmp_path):
    package = "external/maskrcnn_benchmark/roi_layers"
    program = """
        import torch
        from external.ActivityNet import evaluation
        from external.maskrcnn_benchmark.roi_layers.roi_align import ROIAlign as Same
        from external.maskrcnn_benchmark.roi_layers import ROIAlign, ROIPool
        from external.maskrcnn_benchmark.roi_layers import nms, roi_align

        x, rois = torch.ones(1, 2, 25, 25), torch.tensor([[0.0, 0, 0, 99, 99]])
        assert Same is ROIAlign and nms(rois[:, 1:], torch.ones(1), 0.4).tolist() == [0]
        for pool in ROIAlign((7, 7), 1 / 16, 0), ROIPool((7, 7), 1 / 16), lambda *both: roi_align(*both, 7, 0.1, 0):
            torch.testing.assert_close(pool(x, rois), torch.ones(1, 2, 7, 7))
        assert ran == ["roi_align", "roi_pool", "roi_align"]
    """
    files = {
        f"{package}/__init__.py": UNBUILT,
        f"{package}/roi_align.py": UNBUILT,
        "external/ActivityNet/evaluation.py": "",
    }
    run_replaced(tmp_path, "STEP", program, files)


@pytest.mark.parametrize(
    "folder, kept", [("layer_utils", "array([1])"), ("roi_align", "tensor([0], dtype=torch.int32)")]
)
def test_factorizablenet(tmp_path, folder, kept):
    files = {
        **{f"lib/{package}__init__.py": "" for package in ("", "utils/", "fast_rcnn/", f"{folder}/")},
        "lib/fast_rcnn/nms_wrapper.py": UNBUILT,
        "lib/utils/targets.py": """
            from ..utils.cython_bbox import bbox_overlaps, bbox_intersections
            from ..fast_rcnn.nms_wrapper import nms
        """,
    }
    program = f"""
        import numpy as np
        from lib.layer_utils.roi_layers.roi_align import ROIAlign
        from lib.layer_utils.roi_layers import nms as nms_gpu
        from lib.nms.nms_gpu import nms_gpu
        from lib.nms.nms_retain_all import nms_retain_all
        from lib.roi_align.modules.roi_align import RoIAlign
        from lib.roi_pooling.modules.roi_pool import RoIPool
        from lib.utils.cython_nms import nms_new
        from lib.utils.targets import nms

        keep = nms(np.array([[0, 0, 9, 9, 0.1], [0, 0, 9, 8, 0.9]], np.float32), 0.7)
        assert repr(keep.cpu() if hasattr(keep, "cpu") else keep) == {kept!r} and ran == ["nms"]
    """
    run_replaced(tmp_path, "factorizablenet", program, files)


def test_neural_motifs(tmp_path):
    files = {
        "lib/__init__.py": "",
        "lib/fpn/nms/functions/nms.py": UNBUILT,
        "lib/fpn/nms/functions/direct.py": "from .._ext import nms",
        "lib/lstm/decoder_rnn.py": "from .highway_lstm_cuda.alternating_highway_lstm import block_orthogonal",
        "lib/lstm/highway_lstm_cuda/alternating_highway_lstm.py": UNBUILT,
    }
    program = """
        import torch
        from lib.draw_rectangles.draw_rectangles import draw_union_boxes
        from lib.fpn.box_intersections_cpu.bbox import bbox_overlaps as bbox_overlaps_np
        from lib.fpn.nms.functions.direct import nms
        from lib.fpn.nms.functions.nms import apply_nms
        from lib.fpn.roi_align.functions.roi_align import RoIAlignFunction
        from lib.lstm.decoder_rnn import block_orthogonal
        from lib.lstm.highway_lstm_cuda.alternating_highway_lstm import AlternatingHighwayLSTM

        rois = torch.tensor([[0.0, 0, 0, 99, 99]])
        assert RoIAlignFunction(7, 7, spatial_scale=1 / 16)(torch.ones(1, 2, 37, 37), rois).shape == (1, 2, 7, 7)
        assert apply_nms(torch.ones(1), rois[:, 1:], boxes_per_im=[1])[1] == [1]
        assert nms.nms_apply(torch.IntTensor(1), rois[:, 1:], 0.7) == 1
        assert ran == ["crop_and_resize", "nms", "nms"]
    """
    run_replaced(tmp_path, "neural_motifs", program, files)


SECOND = {
    "second/__init__.py": "",
    "second/core/non_max_suppression/__init__.py": """
        from second.core.non_max_suppression.nms_cpu import nms_jit, soft_nms_jit
        from second.core.non_max_suppression.nms_gpu import nms_gpu, rotate_iou_gpu, rotate_nms_gpu
    """,
    "second/core/non_max_suppression/nms_cpu.py": """
        from spconv.utils import non_max_suppression_cpu, rotate_non_max_suppression_cpu
        def soft_nms_jit(boxes):
            return "the repository's"
    """,
    "second/core/non_max_suppression/nms_gpu.py": "import os; os._exit(3)",
}


def test_clocs(tmp_path):
    program = """
        import inspect, sys
        import numpy as np
        from second.core.non_max_suppression import soft_nms_jit
        from second.core.non_max_suppression.nms_cpu import rotate_nms_cc
        from second.core.non_max_suppression.nms_gpu import rotate_iou_gpu_eval
        from spconv.utils import VoxelGenerator, rbbox_iou

        generator = VoxelGenerator(voxel_size=[1, 1, 1], point_cloud_range=[0, 0, 0, 4, 4, 2], max_num_points=5)
        voxels, coords, counts = generator.generate(np.array([[1.5, 2.5, 0.5, 9]], np.float32), 100)
        box = np.array([[0, 0, 2, 1, 0.3, 0.9]])
        assert rotate_nms_cc(box, 0.1) == [0] and rotate_iou_gpu_eval(box, box, 2).round(3) == 2
        assert soft_nms_jit(box) == "the repository's" and "torch" not in sys.modules
        assert not hasattr(sys.modules["second.core.non_max_suppression.nms_gpu"], "div_up")

        import spconv
        import torch

        # SECOND changes a default by finding its place among a constructor's arguments.
        assert list(inspect.signature(spconv.SubMConv3d.__init__).parameters).index("bias") == 8
        model = spconv.SparseSequential(spconv.SubMConv3d(4, 16, 3, indice_key="subm0"), spconv.ToDense())
        assert model[0].weight.shape == (3, 3, 3, 4, 16) and isinstance(model[0], spconv.conv.SparseConvolution)
        coords = torch.from_numpy(np.pad(coords, [(0, 0), (1, 0)]))
        x = spconv.SparseConvTensor(torch.from_numpy(voxels[:, 0]), coords, generator.grid_size[::-1] + [1, 0, 0], 1)
        assert model(x).shape == (1, 16, 3, 4, 4) and "sparse_conv" in ran
        assert spconv.ops.get_indice_pairs(coords, 1, x.spatial_shape, subm=True)[1].shape == (27, 2, 1)
    """
    run_replaced(tmp_path, "clocs", program, SECOND)


def test_spconv_2(tmp_path):
    program = """
        import pickle
        import spconv
        assert float(spconv.__version__[2:]) >= 2.2
        spconv.constants.SPCONV_USE_DIRECT_TABLE = False
        import cumm.tensorview as tv
        import numpy as np
        import spconv.pytorch as spconv
        from spconv.core import ConvAlgo
        from spconv.pytorch import *
        from spconv.pytorch import functional as Fsp
        from spconv.pytorch.conv import SparseConvolution
        from spconv.pytorch.modules import SparseModule
        from spconv.pytorch.utils import PointToVoxel
        from spconv.utils import Point2VoxelCPU3d

        layer = pickle.loads(pickle.dumps(SubMConv3d(4, 16, 3, algo=ConvAlgo.Native)))
        assert isinstance(layer, spconv.conv.SparseConvolution) and layer.weight.shape == (16, 3, 3, 3, 4)
        assert type(layer).__module__.startswith("anyops.")
        generator = Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 9, 2)
        found = generator.point_to_voxel(tv.from_numpy(np.ones((3, 3), "f")))
        assert found[2].numpy().tolist() == [2]

        import pytest
        from spconv.utils import Point2VoxelGPU3d
        class Mine(Point2VoxelGPU3d):
            def __init__(self): pass
        assert not isinstance(generator, Point2VoxelGPU3d)
        for lacking in (Point2VoxelGPU3d, Mine):
            with pytest.raises(NotImplementedError, match="spconv.utils.Point2VoxelGPU3d"):
                lacking()
    """
    run_replaced(tmp_path, "spconv", program)


def test_droid_slam_and_raft(tmp_path):
    files = {
        "droid_slam/modules/corr.py": "import droid_backends\nCorrBlock = None\nclass CorrLayer: pass",
        "droid_slam/modules/gru.py": "",
        "core/corr.py": UNBUILT,
        "core/raft.py": "from corr import CorrBlock, AlternateCorrBlock",
    }
    program = """
        import sys
        sys.path += ["droid_slam", "core"]
        import torch
        import alt_cuda_corr, droid_backends, lietorch, raft, torch_scatter
        import modules.gru
        from modules.corr import CorrBlock, AltCorrBlock, CorrLayer

        maps = torch.ones(1, 1, 16, 8, 8)
        assert CorrBlock(maps, maps)(torch.zeros(1, 1, 8, 8, 2)).shape == (1, 1, 196, 8, 8)
        assert raft.CorrBlock(maps[0], maps[0], radius=4)(torch.zeros(1, 2, 8, 8)).shape == (1, 324, 8, 8)
        assert alt_cuda_corr.forward(maps[0], maps[0], torch.zeros(1, 1, 16, 8, 2), 1)[0].shape == (1, 1, 9, 16, 8)
        assert droid_backends.corr_index_forward(maps, torch.zeros(1, 2, 1, 16), 1)[0].shape == (1, 3, 3, 1, 16)
        assert droid_backends.iproj(lietorch.SE3.Identity(1).data, maps[0, 0, :1], torch.ones(4)).shape == (1, 8, 8, 3)
        assert ran.count("correlation") == 3 and ran[-2:] == ["correlation_lookup", "back_project"]
    """
    run_replaced(tmp_path, "droid-slam,raft", program, files)


@pytest.mark.parametrize(
    "extension, answer",
    [
        (None, "nms_cpu.nms_jit, and the original is not usable: No module named 'second.core"),
        (UNBUILT, "nms_cpu.nms_jit, and the original is not usable: no kernel image"),
        ("def nms_jit(dets, eps): return dets + eps", "3"),
    ],
)
def test_what_we_lack_goes_to_the_real_extension(tmp_path, extension, answer):
    program = """
        import anyops
        anyops.replace("second")
        from second.core.non_max_suppression import nms_cpu
        try:
            print(nms_cpu.nms_jit(1, eps=2))
        except NotImplementedError as error:
            print(error)
        assert "nms_cc" in dir(nms_cpu) and not hasattr(nms_cpu, "other")
    """
    original = {"second/core/non_max_suppression/nms_cpu.py": extension} if extension else {}
    write_tree(tmp_path, {"main.py": program, **original})
    assert answer in python(tmp_path, "main.py")


def test_modules_imported_before_the_call(tmp_path):
    files = {
        "spconv/__init__.py": "from . import pytorch",
        "spconv/pytorch/__init__.py": "from .conv import SubMConv3d",
        "spconv/pytorch/conv.py": "class SubMConv3d: pass",
        "droid_backends.py": "def own(): return 'real'\ndef altcorr_forward(): pass",
        "model.py": """
            import droid_backends
            import spconv.pytorch as spconv
            from spconv.pytorch import SubMConv3d
            from torchvision.ops import nms, nms as original
        """,
    }
    program = """
        import anyops, model, torchvision
        anyops.replace("spconv", "droid-slam", "torchvision")
        anyops.replace("torchvision")
        import spconv.pytorch.conv

        ours = [model.SubMConv3d, model.spconv.SubMConv3d, spconv.pytorch.conv.SubMConv3d, model.nms]
        ours += [model.droid_backends.altcorr_forward, torchvision.ops.nms]
        ours += [torchvision.models.detection.roi_heads.roi_align]
        print({one.__module__.split(".")[0] for one in ours}, model.original.__module__, model.droid_backends.own())
    """
    write_tree(tmp_path, {**files, "main.py": program})
    assert python(tmp_path, "main.py") == "{'anyops'} torchvision.ops.boxes real\n"


def test_torchvision_need_not_be_installed(tmp_path):
    program = """
        import sys
        from importlib.machinery import PathFinder

        class Without(PathFinder):
            @classmethod
            def find_spec(cls, name, *rest):
                return None if name == "torchvision" else super().find_spec(name, *rest)

        sys.meta_path[sys.meta_path.index(PathFinder)] = Without
        import anyops
        anyops.replace("torchvision")
        import torch, torchvision
        from torchvision.ops.roi_align import RoIAlign

        RoIAlign(2, 1, 0)(torch.ones(1, 1, 4, 4), torch.zeros(1, 5))
        torchvision.ops.roi_align(torch.ones(1, 1, 4, 4), torch.zeros(1, 5), 2)
        print(ran, hasattr(torchvision, "models"))
    """
    write_tree(tmp_path, {"main.py": LISTEN + textwrap.dedent(program)})
    assert python(tmp_path, "main.py") == "['roi_align', 'roi_align'] False\n"


WORKERS = """
    import multiprocessing, subprocess, sys

    def origin():
        from spconv.utils import VoxelGenerator
        return VoxelGenerator.__module__.split(".")[0]

    if __name__ == "__main__":
        if sys.argv[1:]:
            import anyops
            anyops.replace(sys.argv[1])
        for method in multiprocessing.get_all_start_methods():
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(origin) == "anyops", method
        subprocess.run([sys.executable, "-c", "import main; print(main.origin())"], check=True)
        assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("command", [("main.py", "spconv"), (*RUN, "--replace", "spconv", "main.py")])
def test_child_processes_inherit_the_sets(tmp_path, command):
    write_tree(tmp_path, {"main.py": WORKERS, "spconv.py": UNBUILT})
    assert python(tmp_path, *command) == "anyops\n"


def test_an_installed_package_reaches_children_that_ignore_pythonpath(tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    package = Path(anyops.__file__).parent
    (packages / "anyops").symlink_to(package)
    shutil.copy(package.parent / "anyops_replace.pth", packages)
    command = [tmp_path / "bin/python", "-I", "-c", "import importlib.util; print(importlib.util.find_spec('corr'))"]
    for sets, found in [("raft", "origin='anyops'"), ("", "None")]:
        done = subprocess.run(command, env={**os.environ, "ANYOPS_REPLACE": sets}, capture_output=True, text=True)
        assert found in done.stdout and not done.stderr


def test_run_starts_a_program_as_python_does(tmp_path):
    report = """
        import os, sys
        assert "numpy" not in sys.modules
        import sitecustomize
        print(__name__, sys.argv, sys.path, sitecustomize.MARK, os.getcwd())
    """
    files = {"tools/report.py": report, "site/sitecustomize.py": "MARK = 'mine'", "fail.py": "raise SystemExit(7)"}
    write_tree(tmp_path, files)
    arguments, site = ["--replace", "a b", "-m", "--", "-h", "$HOME"], str(tmp_path / "site")
    for program in (["tools/report.py"], ["-m", "tools.report"]):
        expected = python(tmp_path, *program, *arguments, PYTHONPATH=site)
        assert (
            python(tmp_path, *RUN, "--replace", "raft", "--replace=step", *program, *arguments, PYTHONPATH=site)
            == expected
        )
    assert python(
        tmp_path, *RUN, "--replace", "raft", sys.executable, "-c", "import corr; print(corr.__all__)"
    ).startswith("['Alt")
    python(tmp_path, *RUN, "--replace", "raft", "fail.py", status=7)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["raft"], "name a script"),
        (["raft", "absent.py"], "'absent.py'"),
        (["rafts", "x.py"], "the sets are torchvision"),
    ],
)
def test_run_names_its_mistakes(tmp_path, arguments, message):
    assert message in python(tmp_path, *RUN, "--replace", *arguments, status=2)
