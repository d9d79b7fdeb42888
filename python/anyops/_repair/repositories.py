"""What each set's repository needs besides drop-ins, and how to know a checkout of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Repository(NamedTuple):
    # Paths in a checkout, any of which gives it away.
    marks: tuple[str, ...] = ()
    # For a library's set: a pattern for source that uses it.
    used_by: str = ""
    # Its rules, besides those that every set has.
    rules: str = ""
    # The modules that it imports. Those that pip knows by another name are in `_PIP_NAMES`.
    packages: str = ""
    # Whether its README has users put the checkout on PYTHONPATH.
    is_on_path: bool = False
    # A file that parses only once the user has ported the checkout from Python 2.
    python2_script: str = ""
    # A folder whose package its build would install.
    library: str = ""


EVERY_SET = "cuda-device cpu-copies cuda-types cuda-functions cuda-autocast cuda-checkpoints"

_OLD = (
    "async-keyword collections-abc numpy-aliases array-as-number ragged-choice float-count yaml-loader "
    "plain-checkpoints forked-workers byte-masks scheduler-verbose model-urls"
)
_PYTORCH_0_3 = "first-of-scalar scalar-as-size packed-pair volatile empty-by-dim"
_PYTHON_2 = "python2-grammar python2-files python2-imports python2-names python2-lists python2-division"

REPOSITORIES = {
    "torchvision": Repository(used_by=r"torchvision\.(ops|models\.detection)|from torchvision import .*\bops\b"),
    "spconv": Repository(used_by=r"(?m)^\s*(import|from) spconv\b"),
    "lietorch": Repository(used_by=r"(?m)^\s*(import|from) lietorch\b"),
    "torch-scatter": Repository(used_by=r"(?m)^\s*(import|from) torch_scatter\b"),
    "step": Repository(
        marks=("external/maskrcnn_benchmark/roi_layers",),
        rules=f"{_OLD} one-gpu nvidia-smi",
        packages="torch torchvision cv2",
    ),
    "clocs": Repository(
        marks=("second/core/non_max_suppression", "second/pytorch/train.py"),
        rules=f"{_OLD} old-protobuf meshgrid-list jit-fallback",
        packages="torch torchvision cv2 fire google.protobuf matplotlib numba shapely skimage tensorboardX",
        is_on_path=True,
    ),
    "neural-motifs": Repository(
        marks=("lib/lstm/highway_lstm_cuda", "lib/rel_model.py"),
        rules=f"{_OLD} {_PYTORCH_0_3}",
        packages="torch torchvision dill h5py pandas pycocotools six tqdm",
        is_on_path=True,
    ),
    "factorizablenet": Repository(
        marks=("train_FN.py", "models/HDN_v2"),
        rules=f"{_OLD} {_PYTORCH_0_3} {_PYTHON_2} one-gpu data-parallel",
        packages="torch torchvision click cv2 easydict fissix h5py matplotlib yaml",
        python2_script="train_FN.py",
    ),
    "openpcdet": Repository(
        marks=("pcdet/ops/iou3d_nms",),
        rules="numpy-aliases array-as-number plain-checkpoints one-gpu",
        packages="torch torchvision cv2 easydict numba pyquaternion SharedArray skimage tensorboardX tqdm yaml",
        is_on_path=True,
    ),
    "pointnet2": Repository(
        marks=("pointnet2_ops_lib/pointnet2_ops",),
        used_by=r"(?m)^\s*(import|from) pointnet2_ops\b",
        is_on_path=True,
        library="pointnet2_ops_lib",
    ),
    "pointcept": Repository(
        marks=("pointcept/engines",),
        rules="one-gpu",
        packages="torch torchvision addict einops h5py open3d peft scipy tensorboardX termcolor timm torch_geometric "
        "transformers wandb yapf",
        is_on_path=True,
    ),
    "trellis": Repository(
        marks=("trellis/modules/sparse",),
        packages="torch torchvision cv2 easydict onnxruntime open3d plyfile rembg tqdm transformers",
        is_on_path=True,
    ),
    "droid-slam": Repository(
        marks=("droid_slam/droid.py",), rules="half-as-float", packages="torch torchvision cv2 matplotlib scipy tqdm"
    ),
    "raft": Repository(marks=("core/raft.py",), packages="torch torchvision cv2 matplotlib scipy"),
    "deformable-detr": Repository(
        marks=("models/ops/functions/ms_deform_attn_func.py", "mask2former/modeling/pixel_decoder/ops"),
        used_by=r"(?m)^\s*import MultiScaleDeformableAttention\b",
        rules="torchvision-version torch-six numpy-aliases plain-checkpoints",
        packages="torch torchvision pycocotools scipy tqdm",
    ),
    "groundingdino": Repository(
        marks=("groundingdino/models/GroundingDINO",),
        used_by=r"(?m)^\s*(import|from) groundingdino\b",
        packages="torch torchvision addict cv2 matplotlib pycocotools supervision timm transformers yapf",
        is_on_path=True,
    ),
    "dcnv2": Repository(marks=("src/dcn_v2.h",), used_by=r"\.dcn_v2_forward\(", packages="torch"),
    "maskrcnn-benchmark": Repository(
        marks=("maskrcnn_benchmark/layers",),
        used_by=r"(?m)^\s*(import|from) maskrcnn_benchmark\b",
        rules=f"{_OLD} torch-six hub-download",
        packages="torch torchvision cityscapesscripts cv2 matplotlib pycocotools tqdm yacs",
        is_on_path=True,
    ),
    "faster-rcnn": Repository(
        marks=("lib/model/roi_layers",),
        used_by=r"(?m)^\s*from model import _C\b",
        rules=f"{_OLD} scipy-imread array-equals-list easydict-lists installed-pycocotools",
        packages="torch torchvision cv2 easydict pycocotools scipy yaml",
    ),
    "mmcv": Repository(used_by=r"(?m)^\s*(import|from) (mmcv\.ops|mmdet|mmdet3d|mmrotate)\b"),
}

_PIP_NAMES = {"cv2": "opencv-python", "google.protobuf": "protobuf", "skimage": "scikit-image", "yaml": "pyyaml"}


def needed_packages(sets: Iterable[str]) -> dict[str, str]:
    """By the name of each module, the package that has it."""
    modules = (module for name in sets for module in REPOSITORIES.get(name, Repository()).packages.split())
    return {module: _PIP_NAMES.get(module, module) for module in modules}
