#!/usr/bin/env python3
"""Times the Python package beside the peers, both called from PyTorch on CUDA tensors, and compares their answers.

Times are median microseconds of wall time, until the results are ready on the GPU.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from race import PEERS, Options, Peers, Tensors, load, measure, optional, sample_windows, verdict, with_gradients
from torch import nn
from workloads import flow, scan

import anyops.torch as anyops

WARM_UP_SECONDS = 0.2

Call = Callable[[], Tensors]
Race = tuple[str, Call, Peers]


def our_call(op: str, t: Tensors, o: Options) -> Call:
    levels = [t[key] for key in sorted(t) if "." in key]
    grid = {key: o[key] for key in ("batch_size", "spatial_shape") if key in o}
    rest = {key: value for key, value in o.items() if key not in grid}

    def roi_align() -> Tensors:
        features = t["features"].detach().requires_grad_("grad_output" in t)
        output = anyops.roi_align(features, t["rois"], **o)
        if "grad_output" not in t:
            return {"output": output}
        return {"output": output, "grad_features": torch.autograd.grad(output, features, t["grad_output"])[0]}

    def indice_pairs() -> Tensors:
        found = anyops.indice_pairs(anyops.Sites(t["coords"], **grid), **rest)
        return {"out_coords": found.sites.coords, "pairs": found.pairs}

    def sparse_conv(given: Tensors) -> torch.Tensor:
        return anyops.sparse_conv(given["features"], anyops.Sites(t["coords"], **grid), given["weight"], **rest)[0]

    def deformable(given: Tensors) -> torch.Tensor:
        return getattr(anyops, op)(**given, **o)

    return {
        "roi_align": roi_align,
        "multi_scale_roi_align": lambda: {"output": anyops.multi_scale_roi_align(levels, t["rois"], **o)},
        "nms": lambda: {"keep": anyops.nms(t["boxes"], t["scores"], groups=t.get("groups"), **o)},
        "detect": lambda: anyops.detect(t["head"], **o)._asdict(),
        "indice_pairs": indice_pairs,
        "sparse_conv": with_gradients(sparse_conv, t) if "grad_output" in t else lambda: {"output": sparse_conv(t)},
        "correlation_lookup": lambda: {"output": anyops.correlation_lookup(levels, t["coords"], **o)},
        "correlation": lambda: {"output": anyops.correlation(t["fmap1"], t["fmap2"], t["coords"], **o)},
        "deformable_attention": with_gradients(deformable, t),
        "deform_conv": with_gradients(deformable, t),
    }[op]


def case_file(path: Path) -> Race:
    op, tensors, options = load(path)
    return path.stem, our_call(op, tensors, options), PEERS[op](tensors, options)


def fixed_cost() -> Race:
    tensors = {"features": torch.ones(1, 1, 2, 2).cuda(), "rois": torch.tensor([[0.0, 0, 0, 1, 1]]).cuda()}
    options = {"output_size": [1, 1], "spatial_scale": 1.0, "sampling_ratio": 1}
    return "one ROI of one cell", our_call("roi_align", tensors, options), PEERS["roi_align"](tensors, options)


def corr_block() -> Race:
    """A lookup at the size of corr-lookup-droid, in volumes that each side has built."""
    from anyops.dropins.droid_slam import CorrBlock

    first, second = torch.randn(2, 48, 128, 48, 64, device="cuda", dtype=torch.float16)
    coords = torch.from_numpy(flow(48, 48, 64)).cuda()
    block, pixels = CorrBlock(first[None], second[None]), coords.permute(0, 2, 3, 1).contiguous()[None]
    volumes = [(first.flatten(2).mT / 16 @ second.flatten(2)).view(-1, 1, 48, 64)]
    while len(volumes) < 4:
        volumes.append(F.avg_pool2d(volumes[-1], 2))
    peer = "grid_sample", lambda: {"output": sample_windows(volumes, coords, 3)}
    return "CorrBlock lookup", lambda: {"output": block(pixels)[0]}, iter([peer])


def sp_middle_fhd(spconv: ModuleType) -> nn.Module:
    def same(count: int, channels: int, key: str) -> list[nn.Module]:
        return [spconv.SubMConv3d(channels, channels, 3, bias=False, indice_key=key) for _ in range(count)]

    convolutions: list[Any] = [
        spconv.SubMConv3d(4, 16, 3, bias=False, indice_key="subm0"),
        *same(1, 16, "subm0"),
        spconv.SparseConv3d(16, 32, 3, 2, padding=1, bias=False),
        *same(2, 32, "subm1"),
        spconv.SparseConv3d(32, 64, 3, 2, padding=1, bias=False),
        *same(3, 64, "subm2"),
        spconv.SparseConv3d(64, 64, 3, 2, padding=[0, 1, 1], bias=False),
        *same(3, 64, "subm3"),
        spconv.SparseConv3d(64, 64, (3, 1, 1), (2, 1, 1), bias=False),
    ]
    stages = ([conv, nn.BatchNorm1d(conv.out_channels, eps=1e-3), nn.ReLU()] for conv in convolutions)
    return spconv.SparseSequential(*(module for stage in stages for module in stage)).cuda().eval()


def backbone(frame: Path | None) -> Iterator[Race]:
    """SECOND's 14 layers, with their batch norms and the dense map."""
    import anyops.dropins.spconv.pytorch as ours

    if not (theirs := optional("spconv.pytorch")):
        return
    points = np.fromfile(frame, np.float32).reshape(-1, 4) if frame else np.pad(scan(17_000, 0.7), [(0, 0), (0, 1)])
    voxels = anyops.voxelize(
        torch.tensor(points[:, :4]).float().cuda(), [0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], 5, 40_000
    )
    coords, weights = F.pad(voxels.coords, (1, 0)), sp_middle_fhd(theirs).state_dict()

    def call_of(spconv: ModuleType) -> Call:
        network = sp_middle_fhd(spconv).requires_grad_(False)
        network.load_state_dict(weights)
        return lambda: {"output": network(spconv.SparseConvTensor(voxels.means, coords, [41, 1600, 1408], 1)).dense()}

    yield "SpMiddleFHD", call_of(ours), iter([("spconv", call_of(theirs))])


def settled(call: Call, repeat: int) -> tuple[float, Tensors]:
    call()
    start = time.perf_counter()
    while time.perf_counter() - start < WARM_UP_SECONDS:
        measure(call, 1)
    return measure(call, repeat)[1:]


def report(name: str, ours: Call, peers: Peers, args: argparse.Namespace) -> None:
    our_wall, answers = settled(ours, args.repeat)
    walls = []
    for peer, call in peers:
        wall, outputs = settled(call, args.repeat)
        walls.append(wall)
        verdicts = [verdict(key, answers[key].detach(), value) for key, value in outputs.items() if key != "unchecked"]
        print(f"{name:24} {our_wall:7.0f}  {peer:22} {wall:7.0f} {wall / our_wall:6.2f}x ", *verdicts, flush=True)
    if args.results and walls:
        result = {"workload": name, "wall_us": our_wall, "peer_wall_us": min(walls)}
        print(json.dumps(result), file=args.results, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help="case files from workloads.py")
    parser.add_argument("--frame", type=Path, help="a KITTI .bin file for SpMiddleFHD, in place of a generated scan")
    parser.add_argument("--repeat", type=int, default=20)
    parser.add_argument("--results", type=argparse.FileType("w"), help="a file for report.py")
    args = parser.parse_args()
    for race in [fixed_cost(), corr_block(), *backbone(args.frame)]:
        report(*race, args)
    for path in args.files:
        report(*case_file(path), args)
