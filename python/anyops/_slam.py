"""The geometry of dense SLAM, as DROID-SLAM has it. None of it has gradients.

`poses [N, 7]` are `tx ty tz qx qy qz qw`, from world to camera. `disps [N, H, W]` are inverse depths, and `intrinsics`
are `fx fy cx cy`. Edge `e` goes from frame `ii[e]` to frame `jj[e]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._dispatch import Array, apply, on_host

__all__ = ["back_project", "bundle_adjust", "depth_filter", "frame_distance", "reproject"]


def _apply(op: str, poses: Any, disps: Any, intrinsics: Any, options: dict[str, Any], cpu: bool, **more: Any) -> Any:
    return apply(op, {"poses": poses, "disps": disps, "intrinsics": intrinsics, **more}, on_host(options), cpu)


def bundle_adjust(
    poses: Array,
    disps: Array,
    intrinsics: Array,
    ii: Sequence[int] | Array,
    jj: Sequence[int] | Array,
    targets: Array,
    weights: Array,
    eta: Array | None = None,
    sensor_disps: Array | None = None,
    *,
    t0: int = 1,
    t1: int | None = None,
    iterations: int = 2,
    lm: float = 1e-4,
    ep: float = 0.1,
    motion_only: bool = False,
    cpu: bool = False,
) -> tuple[Array, Array, Array, Array | None]:
    """Damped Gauss-Newton steps that move poses and depths until the edges take each pixel to `targets [E, 2, H, W]`.

    The poses from `t0` to before `t1` are free. The depths of those frames, and of all in `ii`, move unless
    `motion_only` is set. `eta` damps them, with a map for each of these K frames or one for all. Where `sensor_disps`
    is above 0, it draws the depth toward itself instead. If the poses' system cannot be solved, the poses stay.

    Gives new `poses` and `disps`, and their last steps `[t1 - t0, 6]` and `[K, H, W]`, or None with `motion_only`.
    """
    options = dict(ii=ii, jj=jj, t0=t0, t1=t1, iterations=iterations, lm=lm, ep=ep, motion_only=motion_only)
    inputs = dict(targets=targets, weights=weights, eta=None if motion_only else eta, sensor_disps=sensor_disps)
    found = _apply("bundle_adjust", poses, disps, intrinsics, options, cpu, **inputs)
    return found["poses"], found["disps"], found["pose_step"], None if motion_only else found["disp_step"]


def frame_distance(
    poses: Array,
    disps: Array,
    intrinsics: Array,
    ii: Sequence[int] | Array,
    jj: Sequence[int] | Array,
    *,
    beta: float = 0.3,
    cpu: bool = False,
) -> Array:
    """The mean flow along each edge, in pixels: under its motion, weighing `beta`, and under its translation alone.

    It is 1000 if over a quarter of the points come too close to the second camera.
    """
    return _apply("frame_distance", poses, disps, intrinsics, {"ii": ii, "jj": jj, "beta": beta}, cpu)["distance"]


def reproject(
    poses: Array,
    disps: Array,
    intrinsics: Array,
    ii: Sequence[int] | Array,
    jj: Sequence[int] | Array,
    *,
    cpu: bool = False,
) -> tuple[Array, Array]:
    """Where each edge takes each pixel, `[E, H, W, 2]`, and an int32 1 where its point keeps a quarter of its depth."""
    found = _apply("reproject", poses, disps, intrinsics, {"ii": ii, "jj": jj}, cpu)
    return found["coords"], found["valid"]


def back_project(poses: Array, disps: Array, intrinsics: Array, *, cpu: bool = False) -> Array:
    """Each pixel's point, `[N, H, W, 3]`. For points in the world, `poses` must here go from camera to world."""
    return _apply("back_project", poses, disps, intrinsics, {}, cpu)["points"]


def depth_filter(
    poses: Array,
    disps: Array,
    intrinsics: Array,
    frames: Sequence[int] | Array,
    thresholds: Array,
    *,
    cpu: bool = False,
) -> Array:
    """For each pixel of each of `frames`, how many neighbours agree with its depth to within that frame's threshold.

    The result is int32 `[M, H, W]`. As in DROID-SLAM, frame i's neighbours are i-1, i-2, i-3, i+3, i+4 and i+5.
    """
    return _apply("depth_filter", poses, disps, intrinsics, {"frames": frames}, cpu, thresholds=thresholds)["counts"]
