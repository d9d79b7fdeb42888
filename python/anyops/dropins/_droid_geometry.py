"""The geometry functions of `droid_backends`.

Callers pass their whole buffers, of 512 frames by default, so these hand on only the frames that a call touches.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import torch
from torch import Tensor

import anyops.torch as ops
from anyops._dispatch import untraced

from ._tracing import refuse_tracing


def _on_host(name: str, indices: Tensor) -> Any:
    refuse_tracing(f"droid_backends, which reads {name} on the host")
    return indices.cpu().numpy()


def _are_below(count: int, *lists: np.ndarray) -> bool:
    """If not, the op gets the arguments as they are, and names the fault."""
    return all(frames.dtype.kind in "iu" and ((frames >= 0) & (frames < count)).all() for frames in lists)


def _compact(count: int, *lists: np.ndarray) -> tuple[Any, list[Any]]:
    """An index of the frames that the lists name, and the lists as positions among those."""
    is_used = np.zeros(count, bool)
    for frames in lists:
        is_used[frames] = True
    positions = is_used.cumsum() - 1
    return _index(is_used.nonzero()[0]), [positions[frames] for frames in lists]


def _index(frames: np.ndarray) -> Any:
    """Ascending frames, as a slice if they can be one."""
    first = int(frames[0]) if len(frames) else 0
    is_run = not len(frames) or frames[-1] - first + 1 == len(frames)
    return slice(first, first + len(frames)) if is_run else torch.from_numpy(frames)


def _edges(poses: Tensor, disps: Tensor, intrinsics: Tensor, ii: Tensor, jj: Tensor) -> list[Any]:
    edges, count = [_on_host("ii", ii), _on_host("jj", jj)], min(len(poses), len(disps))
    used, edges = _compact(count, *edges) if _are_below(count, *edges) else (slice(None), edges)
    return [poses[used], disps[used], intrinsics, *edges]


@untraced
@torch.no_grad()
def ba(
    poses: Tensor,
    disps: Tensor,
    intrinsics: Tensor,
    disps_sens: Tensor,
    targets: Tensor,
    weights: Tensor,
    eta: Tensor,
    ii: Tensor,
    jj: Tensor,
    t0: int,
    t1: int,
    iterations: int,
    lm: float,
    ep: float,
    motion_only: bool,
) -> list[Tensor | None]:
    """`bundle_adjust`, in place. Gives the last steps: `[t1 - t0, 6]`, and `[K, H·W]` or None."""
    sources, ends, t0, t1 = _on_host("ii", ii), _on_host("jj", jj), operator.index(t0), operator.index(t1)
    options: Any = dict(t0=t0, t1=t1, iterations=iterations, lm=lm, ep=ep, motion_only=motion_only)
    used, edges = slice(None), [sources, ends]
    if 0 <= t0 <= t1 <= min(len(poses), len(disps)) and _are_below(t1, sources, ends):
        used, (*edges, free) = _compact(t1, sources, ends, np.arange(t0, t1))
        # The free frames are the last.
        count = len(poses[used])
        options.update(t0=count - len(free), t1=count)
    sensed = None if motion_only else disps_sens[used]
    new_poses, new_disps, pose_step, disp_step = ops.bundle_adjust(
        poses[used], disps[used], intrinsics, edges[0], edges[1], targets, weights, eta, sensed, **options
    )
    poses[t0:t1] = new_poses[options["t0"] :]
    if disp_step is None:
        return [pose_step, None]
    disps[_index(np.union1d(sources, np.arange(t0, t1)))] = new_disps[_index(np.union1d(edges[0], free))]
    return [pose_step, disp_step.flatten(1)]


@untraced
def frame_distance(poses: Tensor, disps: Tensor, intrinsics: Tensor, ii: Tensor, jj: Tensor, beta: float) -> Tensor:
    return ops.frame_distance(*_edges(poses, disps, intrinsics, ii, jj), beta=beta)


@untraced
def projmap(poses: Tensor, disps: Tensor, intrinsics: Tensor, ii: Tensor, jj: Tensor) -> list[Tensor]:
    """`reproject`, as `[E,H,W,3]` with a last column of zeros, and floats `[E,H,W,1]`."""
    coords, valid = ops.reproject(*_edges(poses, disps, intrinsics, ii, jj))
    return [torch.nn.functional.pad(coords, (0, 1)), valid[..., None].to(coords.dtype)]


def iproj(poses: Tensor, disps: Tensor, intrinsics: Tensor) -> Tensor:
    return ops.back_project(poses, disps, intrinsics)


@untraced
def depth_filter(poses: Tensor, disps: Tensor, intrinsics: Tensor, ix: Tensor, thresh: Tensor) -> Tensor:
    """The counts, as floats."""
    frames = _on_host("ix", ix)
    # No neighbour is more than 5 frames later.
    end = int(frames.max(initial=0)) + 6 if _are_below(len(disps), frames) else None
    return ops.depth_filter(poses[:end], disps[:end], intrinsics, frames, thresh).to(disps.dtype)
