"""Trains FactorizableNet on two made-up VRD images, evaluates its checkpoint, and resumes from it.

The layers are narrowed. At commit 1e3e181 of the branch master it passes without a GPU on Python 3.12, PyTorch 2.13 and
NumPy 2.5, and on an H200 with PyTorch 2.11.
"""

import json

from common import Checkout, copy_of_checkout, report

OBJECTS, PREDICATES = 3, 12
SETTINGS = {
    "options/data_VRD.yaml": {"SCALES: ": "[128]"},
    # Anchors shrink with the image.
    "options/RPN/RPN_FN_VRD.yaml": {"num_box_post_NMS: ": "24", "min_size: ": "4", "batch_size: ": "32"},
    "options/models/VRD.yaml": {"dim_h[rop]: ": "32", "dim_mm: ": "16", " lr: ": "0.0001"},
}


def make_data(checkout: Checkout) -> None:
    boxes = [[10, 10, 70, 70], [30, 50, 140, 120], [90, 10, 150, 80]]
    image = {
        "objects": [{"bbox": box, "class": index + 1} for index, box in enumerate(boxes)],
        "relationships": [{"sub_id": index, "obj_id": 1, "predicate": index + 1} for index in (0, 2)],
    }
    files = {
        "objects": [f"object {index}" for index in range(OBJECTS)],
        "predicates": [f"predicate {index}" for index in range(PREDICATES)],
        "inverse_weight": {"object": [1] * (OBJECTS + 1), "predicate": [1] * (PREDICATES + 1)},
        "kmeans_anchors": {"anchor_scales_kmeans": [18, 24, 30], "anchor_ratios_kmeans": [1, 0.7, 1.2]},
        # Without this file it runs VGG on a thousand sizes of image.
        "vgg16_mappings": {size: size // 16 for size in range(16, 1001)},
    }
    for split in ("train", "test"):
        files[split] = [{**image, "path": f"{index}.jpg"} for index in range(2)]
        for index in range(2):
            checkout.picture(f"data/VRD/images/sg_{split}_images/{index}.jpg", 160, 128, index)
    for name, value in files.items():
        checkout.write(f"data/VRD/{name}.json", json.dumps(value))
    for path, settings in SETTINGS.items():
        for pattern, text in settings.items():
            checkout.set(path, pattern, text)
    checkout.seed_vgg16()


def drive(checkout: Checkout) -> None:
    make_data(checkout)
    script = "train_FN.py --path_opt options/models/VRD.yaml --workers 1 --print_freq 1"
    output = checkout.run(f"{script} --epochs 1")
    report("first step's losses", r"FRCNN Loss:\s+(\S+)\s+RPN Loss:\s+(\S+)", output)
    if checkout.stops_early:
        return

    (trained,) = checkout.root.glob("output/*/ckpt_model.h5")
    model = trained.relative_to(checkout.root)
    output = checkout.run(f"{script} --evaluate --dir_logs evaluated --pretrained_model {model}")
    report("recall at 100", r"Top-100 Recall\s+\[Pred\]: (\S+)%", output)
    # This checkpoint holds objects of the repository's own classes, so only its owner can vouch for it.
    output = checkout.run(f"{script} --epochs 1 --resume ckpt", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")
    report("losses", r"FRCNN Loss:\s+(\S+)\s+RPN Loss:\s+(\S+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
