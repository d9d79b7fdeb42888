"""Trains STEP for two steps on a made-up video, validates it, and runs test.py and demo.py on its checkpoint.

At commit 59da38a it passes without a GPU on Python 3.12, PyTorch 2.13 and NumPy 2.5, and on an H100 with PyTorch 2.11.
STEP turns cuDNN's tuning on, which added a minute to train.py there.
"""

from common import Checkout, copy_of_checkout, report

SEED_BACKBONE = """
import torch
from models.i3dpt import I3D

torch.manual_seed(0)
network = I3D(num_classes=400)
for weight in network.parameters():
    if weight.dim() > 1:
        torch.nn.init.kaiming_normal_(weight, a=0.5)
torch.save(network.state_dict(), "seeded.pth")
"""
SETTINGS = (
    "--data_root ava/ --save_root cache/ --name tiny --kinetics_pretrain seeded.pth --proposal_path_val proposals.csv "
    "--T 1 --max_iter 3 --temporal_mode predict --pool_mode align --fc_dim 16 --dropout 0 --batch_size 1 "
    "--max_epochs 1 --optimizer adam --print_step 1 --save_step 2 --topk 300 --evaluate_topk 300 "
    "--do_flip true --do_crop true --do_photometric true --do_erase true"
)


def make_data(checkout: Checkout) -> None:
    for second in range(901, 905):
        for frame in range(2):
            checkout.picture(f"ava/frames/video/{second:05}/{frame:05}.jpg", 160, 120, 2 * second + frame)
    actions = "".join(f'item {{\n  name: "action {index}"\n  id: {index}\n}}\n' for index in range(1, 61))
    checkout.write("ava/label/ava_action_list_v2.1_for_activitynet_2018.pbtxt", actions)
    checkout.write("ava/label/ava_val_excluded_timestamps_v2.1.csv", "")
    people = ["0.1,0.2,0.6,0.9,1,0", "0.1,0.2,0.6,0.9,5,0", "0.5,0.1,0.9,0.8,2,1"]
    for split in ("train", "val"):
        checkout.write(f"ava/label/{split}.csv", "".join(f"video,{t},{one}\n" for t in (902, 903) for one in people))
        checkout.run(f"scripts/generate_label.py ava/label/{split}.csv")
    # Without proposals, validation visits all 897 seconds of a video.
    checkout.write("proposals.csv", "video,902,0.1,0.2,0.6,0.9,1,0.9\nvideo,902,0.5,0.1,0.9,0.8,1,0.9\n")
    checkout.picture("demo/frames/video/frame0000.jpg", 160, 120, 0)


def drive(checkout: Checkout) -> None:
    make_data(checkout)
    checkout.write("seed.py", SEED_BACKBONE)
    checkout.run("seed.py")
    output = checkout.run(f"train.py {SETTINGS}")
    report("first step's losses", r"loss-1 (\S+) loss-2 (\S+) loss-3 (\S+)", output)
    report("mAP", r"Iter 3: MEANAP =>(\S+)", output)
    if checkout.stops_early:
        return

    for script in ("test.py", "demo.py"):
        checkout.set(script, "checkpoint_path = ", "'cache/tiny-max3-i3d-two_branch/checkpoint_2.pth'")
    checkout.run("test.py")
    (log,) = checkout.root.glob("cache/*/testing_results.log")
    report("mAP", r"Iter 3: MEANAP =>(\S+)", log.read_text())
    checkout.set("demo.py", r"args\.data_root = ", "'demo/frames'")
    checkout.run("demo.py")
    report("first detection's score", r"video,0000,.*,(\S+)", (checkout.root / "demo/results/results.txt").read_text())
    assert (checkout.root / "demo/results/video/frame0000.jpg").exists()


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
