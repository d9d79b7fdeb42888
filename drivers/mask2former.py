"""Trains a narrow Mask2Former for two steps on made-up pictures, and evaluates it. detectron2 must be importable.

At commit 9b0651c it passes on lavapipe with CPU tensors, on detectron2 0.6 and PyTorch 2.10.
"""

import torch
from common import Checkout, copy_of_checkout, report
from detectors import make_coco, run_counting

CONFIG = "configs/coco/instance-segmentation/maskformer2_R50_bs16_50ep.yaml"
NARROW = (
    "MODEL.WEIGHTS '' MODEL.RESNETS.STEM_OUT_CHANNELS 8 MODEL.RESNETS.WIDTH_PER_GROUP 4 "
    "MODEL.RESNETS.RES2_OUT_CHANNELS 16 MODEL.SEM_SEG_HEAD.CONVS_DIM 64 MODEL.SEM_SEG_HEAD.TRANSFORMER_ENC_LAYERS 2 "
    "MODEL.MASK_FORMER.DEC_LAYERS 3 MODEL.MASK_FORMER.NUM_OBJECT_QUERIES 10 MODEL.MASK_FORMER.TRAIN_NUM_POINTS 256 "
    "INPUT.IMAGE_SIZE 128 INPUT.MIN_SCALE 1.0 INPUT.MAX_SCALE 1.0 INPUT.MIN_SIZE_TEST 128 DATALOADER.NUM_WORKERS 1 "
    "SOLVER.MAX_ITER 2 SOLVER.IMS_PER_BATCH 2"
)


def drive(checkout: Checkout) -> None:
    from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES

    names = {one["id"]: one["name"] for one in COCO_CATEGORIES if one["isthing"]}
    for split in ("train2017", "val2017"):
        make_coco(
            checkout, f"datasets/coco/{split}", f"datasets/coco/annotations/instances_{split}.json", (160, 128), names
        )
    # detectron2 chooses the device, and installed packages are not repaired.
    device = "" if torch.cuda.is_available() else "MODEL.DEVICE cpu SOLVER.AMP.ENABLED False"
    command = f"train_net.py --config-file {CONFIG} {NARROW} {device}"
    output = run_counting(checkout, command, "deformable_attention deformable_attention_backward")
    report("loss", r"total_loss: (\S+)", output)
    report("AP", r"Average Precision.*IoU=0.50 .*= (\S+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
