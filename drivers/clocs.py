"""Prepares 50 made-up KITTI frames, trains CLOCs' fusion for three steps, and evaluates its checkpoint.

The detector is seeded, and its dense head narrowed. At commit d7d78f6 it passes without a GPU on Python 3.12, PyTorch
2.13 and NumPy 2.5, with Numba 0.68 and protobuf 7, and on an H100 with PyTorch 2.11.
"""

import numpy as np
from common import Checkout, copy_of_checkout, report
from PIL import Image

# Its metric splits the frames into 50 parts.
FRAMES = 50
CONFIG = "second/configs/car.fhd.config"
SEED_DETECTOR = """
import os
import torch
import torchplus
from second.pytorch.train import build_inference_net

torch.manual_seed(0)
network = build_inference_net("configs/car.fhd.config", "../model_dir").cpu()
for name, weight in network.named_parameters():
    if weight.dim() > 1:
        # A site has few of its 27 neighbours. Boxes stay near their anchors.
        inputs = 4 * weight.shape[3] if weight.dim() == 5 else weight[0].numel()
        weight.data.normal_(0, (0.01 if "conv_box" in name else 1) * inputs**-0.5)
os.mkdir("../model_dir")
torchplus.train.save_models("../model_dir", [network], 0)
"""
CAMERA = "700 0 620 0 0 700 180 0 0 0 1 0"
CALIBRATION = {
    **{f"P{index}": CAMERA for index in range(4)},
    "R0_rect": "1 0 0 0 1 0 0 0 1",
    "Tr_velo_to_cam": "0 -1 0 0 0 0 -1 0 1 0 0 0",
    "Tr_imu_to_velo": "1 0 0 0 0 1 0 0 0 0 1 0",
}


def make_frame(checkout: Checkout, split: str, index: int) -> None:
    """One car, ahead of the sensor."""
    random = np.random.default_rng(index)
    ahead, left = random.uniform([12, -3], [20, 3])
    points = random.uniform([ahead - 1.9, left - 0.8, -1.75, 0], [ahead + 1.9, left + 0.8, -0.25, 1], (60, 4))
    for folder in ("image_2", "velodyne", "velodyne_reduced"):
        (checkout.root / f"kitti/{split}/{folder}").mkdir(parents=True, exist_ok=True)
    points.astype(np.float32).tofile(checkout.root / f"kitti/{split}/velodyne/{index:06}.bin")
    # Only its size is used.
    Image.new("L", (1240, 370)).save(checkout.root / f"kitti/{split}/image_2/{index:06}.png")
    checkout.write(f"kitti/{split}/calib/{index:06}.txt", "".join(f"{k}: {v}\n" for k, v in CALIBRATION.items()))
    box = np.array([-left - 0.8, 0.22, -left + 0.8, 1.78]) * 700 / (ahead - 1) + [620, 180, 620, 180]
    label = f"Car 0 0 -1.57 {' '.join(map(str, box.round(2)))} 1.56 1.6 3.9 {-left:.2f} 1.78 {ahead:.2f} -1.57"
    checkout.write(f"kitti/{split}/label_2/{index:06}.txt", f"{label}\n")
    checkout.write(f"d2_detection_data/{index:06}.txt", f"{label} 0.9\n")


def make_data(checkout: Checkout) -> None:
    make_frame(checkout, "testing", 0)
    for index in range(FRAMES):
        make_frame(checkout, "training", index)
    for split, count in {"train": 2, "val": FRAMES, "trainval": FRAMES, "test": 1}.items():
        checkout.write(f"second/data/ImageSets/{split}.txt", "".join(f"{index:06}\n" for index in range(count)))
    settings = {
        r"\bsteps: ": "3",
        "steps_per_eval: ": "3",
        "num_workers: ": "1",
        # Its workers take their seed from the clock.
        "shuffle_points: ": "false",
        "layer_nums: ": "[1, 1]",
        r"num_filters: (?=\[128)": "[8, 8]",
        "num_upsample_filters: ": "[8, 8]",
    }
    for pattern, value in settings.items():
        checkout.set(CONFIG, pattern, value)
    config = (checkout.root / CONFIG).read_text()
    checkout.write(CONFIG, config.replace("/home/xi/KITTI_DATASET_ROOT", "../kitti"))
    for stage in ("kitti_info_file", "reduced_point_cloud", "groundtruth_database"):
        checkout.run(f"create_data.py create_{stage} --data_path=../kitti", "second")


def drive(checkout: Checkout) -> None:
    make_data(checkout)
    checkout.write("second/seed.py", SEED_DETECTOR)
    checkout.run("seed.py", "second")
    paths = "--config_path=configs/car.fhd.config --model_dir=../trained"
    output = checkout.run(f"pytorch/train.py train {paths} --display_step=1", "second")
    report("first step's loss", r"cls_loss is : tensor\(([^,)]+)", output)
    report("validation loss", r"validation_loss: (\S+)", output)
    if checkout.stops_early:
        return

    output = checkout.run(f"pytorch/train.py evaluate {paths} --measure_time=True --batch_size=1", "second")
    assert "Restoring parameters from ../trained/fusion_layer-3.tckpt" in output
    report("validation loss", r"validation_loss: (\S+)", output)
    report("2D AP", r"bbox AP:\s*([\d.]+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
