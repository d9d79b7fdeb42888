"""Trains two of Pointcept's models for two steps on made-up rooms, mixed in pairs, then validates and tests each.

SpUNet and Point Transformer run at full size and under autocast. Mixing repeats some of SpUNet's voxels. At commit
d74c646 it passes without a GPU on Python 3.12, PyTorch 2.13 and NumPy 2.5. It passes on an H200 with PyTorch 2.11, with
empty stand-ins for open3d and wandb.
"""

import numpy as np
from common import Checkout, copy_of_checkout, report

MODELS = {"spunet": "semseg-spunet-v1m1-0-base", "ptv1": "semseg-pt-v1-0-base"}
POINTS = 400
# Added to a copy of the model's settings. A mixed batch repeats voxels, as the rooms are small and alike.
SMALLER = """
seed, epoch, eval_epoch, batch_size, num_worker, mix_prob, enable_wandb = 0, 1, 1, 4, 1, 1, False
data["test"]["test_cfg"]["aug_transform"] = data["test"]["test_cfg"]["aug_transform"][:1]
custom_imports = dict(imports=["checks"])
hooks = [dict(type=name) for name in ("InformationWriter", "Checks", "SemSegEvaluator", "CheckpointSaver")]
"""
CHECKS = """
import torch
from pointcept.engines.hooks import HookBase
from pointcept.engines.hooks.builder import HOOKS
from pointcept.models.utils import offset2batch

@HOOKS.register_module()
class Checks(HookBase):
    def before_train(self):
        # The first steps would only look for a scale that does not overflow.
        if scaler := self.trainer.scaler:
            assert scaler.is_enabled()
            scaler.load_state_dict({**scaler.state_dict(), "scale": 256.0})

    def before_step(self):
        batch = self.trainer.comm_info["input_dict"]
        if "grid_coord" in batch:
            voxels = torch.cat([offset2batch(batch["offset"])[:, None], batch["grid_coord"]], 1)
            print("repeated voxels:", len(voxels) - len(voxels.unique(dim=0)))

    def after_epoch(self):
        assert self.trainer.optimizer.state, "the gradient scaler skipped every step"
        assert all(weight.isfinite().all() for weight in self.trainer.model.parameters())
"""


def make_room(checkout: Checkout, split: str, index: int) -> None:
    """A wall and a floor, which are the first two classes."""
    random = np.random.default_rng(index)
    segment = random.integers(0, 2, POINTS)
    normal = np.eye(3, dtype=np.float32)[2 * segment]
    coord = random.uniform(0, 0.5, (POINTS, 3)).astype(np.float32) * (1 - normal)
    folder = checkout.root / f"data/scannet/{split}/scene{index:04}_00"
    folder.mkdir(parents=True)
    color = random.integers(0, 256, (POINTS, 3), np.uint8)
    for name, array in dict(coord=coord, color=color, normal=normal, segment20=segment, instance=segment).items():
        np.save(folder / name, array)


def drive(checkout: Checkout) -> None:
    for index, split in enumerate(["train"] * 8 + ["val"]):
        make_room(checkout, split, index)
    checkout.write("checks.py", CHECKS)
    for model in checkout.models:
        settings = (checkout.root / f"configs/scannet/{MODELS[model]}.py").read_text()
        checkout.write(f"configs/scannet/{model}.py", settings + SMALLER)
        options = f"--config-file configs/scannet/{model}.py --options save_path=exp/{model}"
        output = checkout.run(f"tools/train.py {options}")
        report("losses", r"(?s)Train: .*? loss: (\S+).*Train: .*? loss: (\S+)", output)
        if model == "spunet":
            report("repeated voxels", r"repeated voxels: ([1-9]\d*)", output)
        report("mIoU", r"Val result: mIoU/mAcc/allAcc ([^/]+)", output)
        if checkout.stops_early:
            return

        output = checkout.run(f"tools/test.py {options}-test weight=exp/{model}/model/model_last.pth")
        report("mIoU", r"Val result: mIoU/mAcc/allAcc ([^/]+)", output)
        (labels,) = map(np.load, (checkout.root / f"exp/{model}-test/result").glob("*_pred.npy"))
        assert labels.shape == (POINTS,)


if __name__ == "__main__":
    with copy_of_checkout(__doc__, MODELS) as copy:
        drive(copy)
