"""Trains narrow models of MMDetection for two steps on made-up pictures, and evaluates them.

It needs mmdet and `mmcv-lite<2.2` installed. The folder `mmdet/.mim` of that package will do for a checkout.
"""

from common import Checkout, copy_of_checkout, report
from detectors import make_coco, run_counting

SMALL = """
_base_ = "configs/{}.py"
backbone = dict(init_cfg=None, stem_channels=8, base_channels=8, frozen_stages=-1)
model = dict(backbone=backbone, {})
load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_mask=True)]
pipeline = [*load, dict(type="Resize", scale=(160, 128), keep_ratio=True), dict(type="PackDetInputs")]
dataset = dict(pipeline=pipeline, metainfo=dict(classes=("person", "bicycle")))
train_dataloader = val_dataloader = dict(num_workers=1, dataset=dataset)
train_cfg = dict(max_epochs=2, val_interval=2)
default_hooks = dict(logger=dict(interval=1))
randomness = dict(seed=0)
"""
# Each has its configuration, what else makes it small, and the ops that it must call.
MODELS = {
    "mask-rcnn": (
        "dcnv2/mask-rcnn_r50-mdconv-c3-c5_fpn_1x_coco",
        "neck=dict(in_channels=[32, 64, 128, 256]), "
        "roi_head=dict(bbox_head=dict(num_classes=2), mask_head=dict(num_classes=2)), "
        "train_cfg=dict(rpn_proposal=dict(max_per_img=50), rcnn=dict(sampler=dict(num=16))), "
        "test_cfg=dict(rpn=dict(max_per_img=20), rcnn=dict(score_thr=0.0, max_per_img=5))",
        "deform_conv deform_conv_backward nms roi_align roi_align_backward",
    ),
    "deformable-detr": (
        "deformable_detr/deformable-detr_r50_16xb2-50e_coco",
        "neck=dict(in_channels=[64, 128, 256]), bbox_head=dict(num_classes=2), num_queries=10, "
        "encoder=dict(num_layers=2), decoder=dict(num_layers=2), test_cfg=dict(max_per_img=5)",
        "deformable_attention deformable_attention_backward",
    ),
}


def drive(checkout: Checkout) -> None:
    names = {1: "person", 2: "bicycle"}
    for split in ("train2017", "val2017"):
        make_coco(checkout, f"data/coco/{split}", f"data/coco/annotations/instances_{split}.json", (160, 128), names)
    for name in checkout.models:
        config, narrow, ops = MODELS[name]
        checkout.write(f"{name}.py", SMALL.format(config, narrow))
        output = run_counting(checkout, f"--replace mmcv tools/train.py {name}.py", ops)
        report("loss", r" loss: (\S+)", output)
        report("AP", r"Average Precision.*IoU=0.50 .*= (\S+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__, MODELS) as copy:
        drive(copy)
