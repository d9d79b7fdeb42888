"""Prepares made-up KITTI frames, then trains eight of OpenPCDet's detectors for three steps and evaluates each.

The range, the dense backbone's depth, and the numbers of points and proposals are reduced. Untrained proposals seldom
meet an object, so a second stage's box regression may get no gradient.

At commit 8caccce it passes without a GPU on Python 3.12, PyTorch 2.13 and NumPy 2.5, and on an H200 with PyTorch 2.11.
"""

import pickle

import numpy as np
import torch
import yaml
from clocs import CALIBRATION
from common import Checkout, copy_of_checkout, report
from PIL import Image

# Its schedule divides by zero with fewer than three steps.
FRAMES = 6
# CenterPoint and VoxelNeXt have no settings for KITTI, so they get its data and classes.
MODELS = {
    "second": "kitti_models/second",
    "pointpillars": "kitti_models/pointpillar",
    "centerpoint": "once_models/centerpoint",
    "voxelnext": "argo2_models/cbgs_voxel01_voxelnext",
    "pv-rcnn": "kitti_models/pv_rcnn",
    "pointrcnn": "kitti_models/pointrcnn",
    "part-a2": "kitti_models/PartA2",
    "voxel-rcnn": "kitti_models/voxel_rcnn_car",
}
DATA = "cfgs/dataset_configs/kitti_dataset.yaml"
# Each class's length, width and height, and how far to the left it stands.
OBJECTS = {"Car": (3.9, 1.6, 1.56, 0), "Pedestrian": (0.8, 0.6, 1.73, 3.5), "Cyclist": (1.76, 0.6, 1.73, -3.5)}
GROUND = -1.7
# Wherever a model's settings have one of these keys. Layers keep their widths.
SMALLER = {
    "POINT_CLOUD_RANGE": [0, -6.4, -3, 25.6, 6.4, 1],
    # Larger turns would leave that range.
    "WORLD_ROT_ANGLE": [-0.05, 0.05],
    "LAYER_NUMS": lambda counts: [1] * len(counts),
    "NUM_KEYPOINTS": 128,
    "NUM_POINTS": {"train": 256, "test": 256},
    "NPOINTS": lambda counts: [max(count // 16, 8) if count > 0 else count for count in counts],
    "NUM_SAMPLED_POINTS": 32,
    "MAX_OBJ_PER_SAMPLE": 50,
    "NMS_PRE_MAXSIZE": 256,
    "NMS_POST_MAXSIZE": 16,
    "ROI_PER_IMAGE": 8,
    "POOL_SIZE": 6,
    # So that an untrained model finds boxes.
    "SCORE_THRESH": 0.0,
}


def make_frame(checkout: Checkout, split: str, index: int) -> None:
    """One object of each class, on a patch of road."""
    random, folder = np.random.default_rng(index), f"data/kitti/{split}"
    clouds, labels = [random.uniform([8, -5, GROUND - 0.1, 0], [22, 5, GROUND - 0.05, 1], (100, 4))], ""
    for name, (length, width, height, left) in OBJECTS.items():
        ahead = random.uniform(10, 20)
        low = np.array([ahead - length / 2, left - width / 2, GROUND, 0])
        clouds.append(random.uniform(low, low + [length, width, height, 1], (int(30 * length), 4)))
        sides = np.array([-left - width / 2, -GROUND - height, -left + width / 2, -GROUND])
        box = " ".join(map(str, (sides * 700 / ahead + [620, 180, 620, 180]).round(2)))
        labels += f"{name} 0 0 -1.57 {box} {height} {width} {length} {-left} {-GROUND} {ahead:.2f} -1.57\n"
    checkout.write(f"{folder}/label_2/{index:06}.txt", labels)
    checkout.write(f"{folder}/calib/{index:06}.txt", "".join(f"{k}: {v}\n" for k, v in CALIBRATION.items()))
    checkout.write(f"{folder}/planes/{index:06}.txt", f"# Plane\nWidth 4\nHeight 1\n0 -1 0 {-GROUND}\n")
    for kind in ("image_2", "velodyne"):
        (checkout.root / folder / kind).mkdir(exist_ok=True)
    np.concatenate(clouds).astype(np.float32).tofile(checkout.root / f"{folder}/velodyne/{index:06}.bin")
    # Only its size is used.
    Image.new("L", (1240, 370)).save(checkout.root / f"{folder}/image_2/{index:06}.png")


def make_data(checkout: Checkout) -> None:
    make_frame(checkout, "testing", 0)
    for index in range(FRAMES):
        make_frame(checkout, "training", index)
    for split, count in {"train": FRAMES, "val": FRAMES, "test": 1}.items():
        checkout.write(f"data/kitti/ImageSets/{split}.txt", "".join(f"{index:06}\n" for index in range(count)))
    checkout.run(f"-m pcdet.datasets.kitti.kitti_dataset create_kitti_infos tools/{DATA}")


def shrink(settings: dict) -> None:
    for key, value in settings.items():
        if key in SMALLER:
            settings[key] = SMALLER[key](value) if callable(SMALLER[key]) else SMALLER[key]
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                shrink(inner)


def write_settings(checkout: Checkout, model: str) -> str:
    settings = yaml.safe_load((checkout.root / f"tools/cfgs/{MODELS[model]}.yaml").read_text())
    if not MODELS[model].startswith("kitti"):
        settings.update(CLASS_NAMES=list(OBJECTS), DATA_CONFIG={"_BASE_CONFIG_": DATA})
        settings["MODEL"]["DENSE_HEAD"]["CLASS_NAMES_EACH_HEAD"] = [list(OBJECTS)]
        settings["MODEL"]["POST_PROCESSING"]["EVAL_METRIC"] = "kitti"
    # The data set's own settings are shrunk too.
    base = yaml.safe_load((checkout.root / "tools" / settings["DATA_CONFIG"].pop("_BASE_CONFIG_")).read_text())
    settings["DATA_CONFIG"] = {**base, **settings["DATA_CONFIG"]}
    shrink(settings)
    checkout.write(f"tools/cfgs/small/{model}.yaml", yaml.safe_dump(settings, sort_keys=False))
    return f"--cfg_file cfgs/small/{model}.yaml --batch_size 2 --workers 1"


def check_gradients(checkout: Checkout, model: str) -> None:
    """Adam's means of them show that they are finite, and reached the first layer."""
    path = checkout.root / f"output/small/{model}/default/ckpt/checkpoint_epoch_1.pth"
    means = [
        state["exp_avg"] for state in torch.load(path, "cpu", weights_only=False)["optimizer_state"]["state"].values()
    ]
    assert means[0].any() and all(mean.isfinite().all() for mean in means)
    print(f"  weights with gradients: {sum(bool(mean.any()) for mean in means)} of {len(means)}")


def check_boxes(checkout: Checkout, model: str, folder: str, output: str) -> None:
    (path,) = (checkout.root / f"output/small/{model}/default/eval/{folder}").rglob("result.pkl")
    boxes = np.concatenate([frame["boxes_lidar"] for frame in pickle.loads(path.read_bytes())])
    assert len(boxes) and np.isfinite(boxes).all(), boxes
    print(f"  boxes: {len(boxes)}")
    report("3D AP", r"3d   AP:\s*([\d.]+)", output)


def drive(checkout: Checkout) -> None:
    make_data(checkout)
    for model in checkout.models:
        options = write_settings(checkout, model)
        # Compiling the metric takes longer than training, so only `test.py` does.
        output = checkout.run(f"train.py {options} --epochs 1 --fix_random_seed", "tools", NUMBA_DISABLE_JIT="1")
        report("losses", r"(?s)Loss: (\S+).*Loss: (\S+)", output)
        check_gradients(checkout, model)
        check_boxes(checkout, model, "eval_with_train", output)
        if checkout.stops_early:
            return

    output = checkout.run(
        f"test.py {options} --ckpt ../output/small/{model}/default/ckpt/checkpoint_epoch_1.pth", "tools"
    )
    assert "Not updated weight" not in output
    check_boxes(checkout, model, "epoch_1", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__, MODELS) as copy:
        drive(copy)
