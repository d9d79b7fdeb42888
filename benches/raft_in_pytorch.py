#!/usr/bin/env python3
"""Times PyTorch on the work of the bench `build-and-12-lookups/raft`: RAFT's pyramid, built once and read 12 times."""

from functools import partial

import torch
import torch.nn.functional as F
from race import Tensors, measure, sample_windows
from workloads import flow

CHANNELS, HEIGHT, WIDTH, LEVELS, RADIUS, LOOKUPS = 256, 55, 128, 4, 4, 12

if __name__ == "__main__":
    first, second = torch.randn(2, 1, CHANNELS, HEIGHT, WIDTH, device="cuda")
    coords = torch.from_numpy(flow(1, HEIGHT, WIDTH)).cuda()

    def build_and_look_up(waits: bool) -> Tensors:
        volumes = [(first.flatten(2).mT / CHANNELS**0.5 @ second.flatten(2)).view(-1, 1, HEIGHT, WIDTH)]
        while len(volumes) < LEVELS:
            volumes.append(F.avg_pool2d(volumes[-1], 2))
        for _ in range(LOOKUPS):
            if waits:
                torch.cuda.synchronize()
            output = sample_windows(volumes, coords, RADIUS)
        return {"output": output}

    for name, waits in [("one-wait", False), ("each-waited-for", True)]:
        wall = measure(partial(build_and_look_up, waits), 20)[1]
        print(f"{name}: {wall:.0f} µs")
