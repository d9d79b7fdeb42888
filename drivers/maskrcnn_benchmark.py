"""Trains narrow models of maskrcnn-benchmark for two steps each on made-up pictures, and evaluates them.

They are Mask R-CNN and Faster R-CNN, each with one version of deformable convolution, and RetinaNet. At commit 57eec25
it passes on lavapipe with CPU tensors, on Python 3.11 and PyTorch 2.10.
"""

from common import Checkout, copy_of_checkout, report
from detectors import make_coco, run_counting

NARROW = (
    "MODEL.RESNETS.STEM_OUT_CHANNELS 8 MODEL.RESNETS.WIDTH_PER_GROUP 4 MODEL.RESNETS.RES2_OUT_CHANNELS 16 "
    "MODEL.RESNETS.BACKBONE_OUT_CHANNELS 16 MODEL.ROI_BOX_HEAD.MLP_HEAD_DIM 32 MODEL.ROI_MASK_HEAD.CONV_LAYERS (16,) "
    "MODEL.ROI_BOX_HEAD.NUM_CLASSES 3 MODEL.RETINANET.NUM_CLASSES 3 MODEL.RETINANET.INFERENCE_TH 0.0 "
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE 32 MODEL.RPN.FPN_POST_NMS_TOP_N_TEST 50 INPUT.PIXEL_STD [58.0,58.0,58.0] "
    "INPUT.MIN_SIZE_TRAIN (128,) INPUT.MIN_SIZE_TEST 128 DATASETS.TRAIN ('coco_2014_train',) DATALOADER.NUM_WORKERS 1 "
    "SOLVER.MAX_ITER 2 SOLVER.IMS_PER_BATCH 2 SOLVER.BASE_LR 0.001 TEST.IMS_PER_BATCH 1"
)
DEFORMABLE = "deform_conv deform_conv_backward roi_align roi_align_backward nms"
MODELS = {
    "dcn/e2e_mask_rcnn_mdconv_R_50_FPN_1x.yaml": DEFORMABLE,
    "dcn/e2e_faster_rcnn_dconv_R_50_FPN_1x.yaml": DEFORMABLE,
    "retinanet/retinanet_R-50-FPN_1x.yaml": "nms",
}


def drive(checkout: Checkout) -> None:
    for folder, split in (("train", "train"), ("val", "minival")):
        annotations = f"datasets/coco/annotations/instances_{split}2014.json"
        make_coco(checkout, f"datasets/coco/{folder}2014", annotations, (160, 128), {1: "cat", 2: "dog"})
    for index, (config, ops) in enumerate(MODELS.items()):
        # With no weights named, a model starts from random ones.
        checkout.set(f"configs/{config}", "  WEIGHT: ", '""')
        settings = f"--config-file configs/{config} {NARROW} OUTPUT_DIR out/{index}"
        output = run_counting(checkout, f"tools/train_net.py {settings}", ops)
        report("loss", r"iter: 2 +loss: (\S+)", output)
        report("AP", r"Average Precision.*IoU=0.50 .*= (\S+)", output)
        if checkout.stops_early:
            return
    output = run_counting(checkout, f"tools/test_net.py {settings}", "nms")
    assert "Loading checkpoint from out/" in output
    report("AP", r"Average Precision.*IoU=0.50 .*= (\S+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
