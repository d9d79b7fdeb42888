"""Trains a small Deformable-DETR for two steps on made-up pictures, and evaluates its checkpoint.

At commit 11169a6 it passes on lavapipe with CPU tensors, on PyTorch 2.10.
"""

import torch
import torchvision
from common import Checkout, copy_of_checkout, report
from detectors import make_coco, run_counting

SETTINGS = (
    "--coco_path coco --output_dir out --epochs 1 --batch_size 1 --num_workers 1 --hidden_dim 64 --nheads 2 "
    "--dim_feedforward 64 --enc_layers 1 --dec_layers 2 --num_queries 60 --dropout 0 --with_box_refine"
)


def drive(checkout: Checkout) -> None:
    for split in ("train", "val"):
        # The loader scales the long side to 1,333, so narrow pictures stay small.
        make_coco(
            checkout,
            f"coco/{split}2017",
            f"coco/annotations/instances_{split}2017.json",
            (400, 40),
            {1: "cat", 2: "dog"},
        )
    torch.manual_seed(0)
    name = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.url.rpartition("/")[2]
    weights = torchvision.models.resnet50(zero_init_residual=True).state_dict()
    torch.save(weights, checkout.write(f"torch-home/hub/checkpoints/{name}", ""))

    output = run_counting(checkout, f"main.py {SETTINGS}", "deformable_attention deformable_attention_backward")
    report("first step's gradient norm and loss", r"grad_norm: (\S+)  loss: (\S+)", output)
    if checkout.stops_early:
        return
    output = run_counting(checkout, f"main.py {SETTINGS} --eval --resume out/checkpoint.pth", "deformable_attention")
    report("AP", r"Average Precision.*IoU=0.50 .*= (\S+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
