"""Trains faster-rcnn.pytorch (pytorch-1.0) for two steps with each pooling on a made-up picture, and tests it.

At commit 6f0c63b it passes on lavapipe with CPU tensors, on Python 3.11 and PyTorch 2.10.
"""

from common import Checkout, copy_of_checkout, report
from detectors import run_counting

VOC = "data/VOCdevkit2007/VOC2007"
OBJECT = (
    "<object><name>{}</name><pose>Left</pose><truncated>0</truncated><difficult>0</difficult>"
    "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)
SETTINGS = """
TRAIN: {{SCALES: [192], BATCH_SIZE: 16, RPN_POST_NMS_TOP_N: 50, BG_THRESH_LO: 0.0}}
TEST: {{SCALES: [192], RPN_POST_NMS_TOP_N: 20}}
POOLING_MODE: {}
"""


def make_data(checkout: Checkout) -> None:
    checkout.picture(f"{VOC}/JPEGImages/1.jpg", 240, 192, 0)
    objects = OBJECT.format("cat", 20, 20, 150, 150) + OBJECT.format("dog", 90, 40, 220, 180)
    checkout.write(f"{VOC}/Annotations/1.xml", f"<annotation>{objects}</annotation>")
    for split in ("trainval", "test"):
        checkout.write(f"{VOC}/ImageSets/Main/{split}.txt", "1\n")
    checkout.seed_vgg16()
    (weights,) = checkout.root.glob("torch-home/hub/checkpoints/*")
    weights.replace(checkout.write("data/pretrained_model/vgg16_caffe.pth", ""))


def drive(checkout: Checkout) -> None:
    make_data(checkout)
    for mode in ("align", "pool"):
        checkout.write("cfgs/vgg16.yml", SETTINGS.format(mode))
        command = "trainval_net.py --net vgg16 --cuda --epochs 1 --disp_interval 1 --lr 1e-5"
        report("loss", r"loss: (\S+),", run_counting(checkout, command, f"nms roi_{mode} roi_{mode}_backward"))
        if checkout.stops_early:
            return
    output = run_counting(checkout, "test_net.py --net vgg16 --cuda --checkpoint 1", "nms roi_pool")
    report("mAP", r"Mean AP = (\S+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
