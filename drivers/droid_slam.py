"""Runs DROID-SLAM on a generated flight: a step of its training, its `Droid` class, and demo.py in both modes.

Its weights are seeded, so those runs show only that it works. Accuracy is checked with a stand-in for the network that
reports the true flow.

At commit 2dfd39f, of May 2025, each part passes on an H100's CUDA tensors, and with no GPU. train.py itself needs NCCL
and its data set, so the step takes only its model and losses.
"""

import shutil
from pathlib import Path

import torch
from common import Checkout, copy_of_checkout, report

COMMON = """
import argparse
import sys

import numpy as np
import torch

sys.path.append("droid_slam")
from droid import Droid
from droid_net import DroidNet
from lietorch import SE3
from slam_workloads import Scene, pack

torch.manual_seed(0)


def settings(height, width, **changes):
    # Those of demo.py, with thresholds in proportion to the width.
    flow = dict(filter_thresh=2.4, keyframe_thresh=4.0, frontend_thresh=16.0, backend_thresh=22.0)
    fixed = dict(beta=0.3, warmup=8, frontend_window=25, frontend_radius=2, frontend_nms=1, backend_radius=2)
    fixed.update(backend_nms=3, buffer=64, weights="seeded.pth", disable_vis=True, stereo=False, upsample=False)
    flow = {name: value * width / 512 for name, value in flow.items()}
    return argparse.Namespace(**{**flow, **fixed, **changes}, image_size=[height, width])


def stream(scene):
    noise = torch.Generator().manual_seed(0)
    for frame in range(scene.count):
        image = torch.randint(256, (1, 3, 8 * scene.shape[0], 8 * scene.shape[1]), generator=noise, dtype=torch.uint8)
        yield frame, image, 8 * torch.as_tensor(scene.intrinsics)


def track(droid, scene):
    for frame, image, intrinsics in stream(scene):
        droid.track(frame, image, intrinsics=intrinsics)
    return droid.terminate(stream(scene))[:, :3]
"""

# The body of train.py's loop, without its data set and its NCCL.
TRAIN = """
from geom import losses

model = DroidNet().cuda().train()
torch.save(model.state_dict(), "seeded.pth")
scene = Scene(np.random.default_rng(0), 4, 64, 64)
images = torch.cat([image[..., ::8, ::8] for _, image, _ in stream(scene)])[None].float().cuda()
given = pack(scene.turn, scene.place), scene.disps, np.tile(scene.intrinsics, (4, 1))
poses, disps, intrinsics = (torch.as_tensor(array)[None].float().cuda() for array in given)
graph = {i: [j for j in range(4) if 0 < abs(i - j) <= 2] for i in range(4)}
truth = SE3(poses)
start = SE3.IdentityLike(truth)
start.data[:, 0], start.data[:, 1:] = truth.data[:, 0], truth.data[:, [1]]
found, depths, residuals = model(start, images, torch.ones_like(disps[..., 3::8, 3::8]), intrinsics / 8, graph, 2)
loss = 10 * losses.geodesic_loss(truth, found, graph, do_scale=False)[0] + 0.01 * losses.residual_loss(residuals)[0]
loss = loss + 0.05 * losses.flow_loss(truth, disps, found, depths, intrinsics, graph)[0]
loss.backward()
assert all(parameter.grad.any() for name, parameter in model.named_parameters() if name.endswith("weight"))
print("loss", loss.item(), "gradient", torch.nn.utils.clip_grad_norm_(model.parameters(), 2.5).item())
torch.optim.Adam(model.parameters(), lr=2.5e-4).step()
"""

SEEDED = """
scene = Scene(np.random.default_rng(0), 7, 8, 8)
droid = Droid(settings(64, 64, warmup=5, filter_thresh=0, keyframe_thresh=0, upsample=True))
print("reach", abs(track(droid, scene)).max())
"""

TRUE_FLOW = """
scene = Scene(np.random.default_rng(0), 30, 12, 16, lap=24, step=0.11)
grid = np.indices(scene.shape)[::-1]


class Flown(Droid):
    def load_weights(self, _):
        def blank(channels):
            return lambda images: images.new_zeros(*images.shape[:2], channels, *scene.shape)

        self.net = argparse.Namespace(fnet=blank(128), cnet=blank(256), update=self.update)

    def update(self, net, inp, corr, motion=None, ii=None, jj=None):
        if ii is None:
            # Two frames in three become keyframes.
            self.seen = getattr(self, "seen", 0) + 1
            return net, torch.full((1, 2), 99.0 * (self.seen % 3 != 2)), None
        edges = zip(*(self.video.tstamp[frames].long().tolist() for frames in (ii, jj)))
        flow = np.array([scene.flow(i, j) - grid if i != j else 0 * grid for i, j in edges])
        delta = (torch.as_tensor(flow).to(motion) - motion[:, :, :2]).permute(0, 1, 3, 4, 2).contiguous()
        return net, delta, torch.ones_like(delta), delta.new_full((1, len(ii.unique()), *scene.shape), 1e-4), None


droid = Flown(settings(96, 128))
found, truth = (path - path.mean(0) for path in (track(droid, scene), scene.place))
# One camera cannot tell scale, so the paths are compared after the best similarity.
left, sizes, right = np.linalg.svd(found.T @ truth)
assert np.linalg.det(left @ right) > 0
errors = np.linalg.norm(found @ left @ right * sizes.sum() / np.square(found).sum() - truth, axis=1)
share = np.sqrt(np.square(errors).mean()) / np.linalg.norm(np.diff(truth, axis=0), axis=1).sum()
print("keyframes", droid.video.counter.value, "error", 100 * share)
assert share < 0.01
"""

# demo.py scales every image to 384×512, so that three frames are already minutes of a CPU's work.
DEMO = (
    "demo.py --imagedir frames --calib calib.txt --weights seeded.pth --disable_vis --stride 1 --buffer 8 --warmup 3 "
    "--filter_thresh 0 --reconstruction_path map.pth"
)


def run(checkout: Checkout, name: str, script: str) -> str:
    shutil.copy(Path(__file__).parent.parent / "benches/slam_workloads.py", checkout.root)
    checkout.write(name, COMMON + script)
    return checkout.run(name)


def train(checkout: Checkout) -> None:
    report("loss and gradient", r"loss (\S+) gradient (\S+)", run(checkout, "train_step.py", TRAIN))


def follow_true_flow(checkout: Checkout) -> None:
    output = run(checkout, "true_flow.py", TRUE_FLOW)
    report("keyframes, and the path's error in %", r"keyframes (\S+) error (\S+)", output)


def track_with_seeded_weights(checkout: Checkout) -> None:
    report("the path's reach", r"reach (\S+)", run(checkout, "seeded.py", SEEDED))


def demo(checkout: Checkout, flags: str = "") -> None:
    checkout.write("calib.txt", "128 128 80 60")
    for frame in range(3):
        checkout.picture(f"frames/{frame}.png", 160, 120, frame)
    checkout.run(f"{DEMO} {flags}")
    saved = torch.load(checkout.root / "map.pth", "cpu")
    poses, disps = saved["poses"], saved["disps"]
    # The asynchronous back end's process can fail unseen, and then leaves no keyframes or no depths.
    assert len(poses) == 3 and poses[1:, :3].any() and disps.any()
    report(
        "the path's reach and the largest inverse depth", r"(\S+) (\S+)", f"{poses[:, :3].abs().max()} {disps.max()}"
    )


def drive(checkout: Checkout) -> None:
    train(checkout)
    if not checkout.stops_early:
        follow_true_flow(checkout)
        track_with_seeded_weights(checkout)
        demo(checkout)
        demo(checkout, "--asynchronous")


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
