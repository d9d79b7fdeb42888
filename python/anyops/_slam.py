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
    """Damped Gauss-Newton steps that move poses and depths until the edges take each pixel to its target.

    The frames and edges are those of `reproject`. `targets` and `weights` are `[E, 2, H, W]`: x, then y. The poses from
    `t0` to before `t1` are free. The depths of those frames, and of all in `ii`, move unless `motion_only` is set.
    `eta [K, H, W]` damps them, with a map for each of these K frames or one for all. Where `sensor_disps [N, H, W]` is
    above 0, it draws the depth toward itself instead. If the poses' system cannot be solved, the poses stay.

    Gives new `poses` and `disps`, and in their types their last steps: `[t1 - t0, 6]`, and `[K, H, W]` or, with
    `motion_only`, None.

    Raises ValueError as `reproject` does, for an edge that reaches `t1`, and if depths move but `eta` is missing.

    >>> poses, disps, intrinsics = [[0, 0, 0, 0, 0, 0, 1]] * 2, np.ones((2, 3, 3)), [4, 4, 1, 1]
    >>> y, x = np.mgrid[:3, :3]
    >>> targets, weights = [[x + 1, y]], np.full((1, 2, 3, 3), 1e6)  # One pixel to the right, at a focal length of 4.
    >>> poses, *_ = anyops.bundle_adjust(poses, disps, intrinsics, [0], [1], targets, weights, motion_only=True, lm=0)
    >>> round(poses[1, 0].item(), 2)
    0.25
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

    The frames and edges are those of `reproject`.

    Gives `[E]` in the type of `disps`, with 1000 where over a quarter of the points come too close to the second
    camera.

    Raises ValueError as `reproject` does.

    >>> poses = [[0, 0, 0, 0, 0, 0, 1], [3, 4, 0, 0, 0, 0, 1], [0, 0, -1, 0, 0, 0, 1]]
    >>> anyops.frame_distance(poses, np.ones((3, 2, 2)), [1, 1, 0, 0], [0, 0], [1, 2]).round(3).tolist()
    [5.0, 1000.0]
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
    """Where each edge takes each pixel of its first frame.

    `poses [N, 7]` are `tx ty tz qx qy qz qw`, from world to camera. `disps [N, H, W]` are inverse depths, and
    `intrinsics [4]` are `fx fy cx cy`. Edge `e` goes from frame `ii[e]` to frame `jj[e]`.

    Gives `[E, H, W, 2]`, x then y, in the type of `disps`, and int32 `[E, H, W]`: 1 where the point keeps over a
    quarter of its depth.

    Raises ValueError for a wrong shape, an edge that names no frame, or `ii` and `jj` of different lengths.

    >>> poses, disps = [[0, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 1]], [[[1.0, 0.5]]] * 2
    >>> coords, valid = anyops.reproject(poses, disps, [8, 8, 0, 0], ii=[0], jj=[1])
    >>> coords.round(3).tolist(), valid.tolist()  # The nearer point moves by 8 pixels, and the other by 4.
    ([[[[8.0, 0.0], [5.0, 0.0]]]], [[[1, 1]]])
    """
    found = _apply("reproject", poses, disps, intrinsics, {"ii": ii, "jj": jj}, cpu)
    return found["coords"], found["valid"]


def back_project(poses: Array, disps: Array, intrinsics: Array, *, cpu: bool = False) -> Array:
    """Each pixel's point in space.

    `poses [N, 7]`, `disps [N, H, W]` and `intrinsics [4]` are as for `reproject`. But for points in the world, the
    poses must here go from camera to world.

    Gives `[N, H, W, 3]` in the type of `poses`.

    Raises ValueError for a wrong shape, or for fewer poses than maps.

    >>> anyops.back_project([[10, 0, 0, 0, 0, 0, 1]], [[[1.0, 0.5]]], [1, 1, 0, 0]).round(3).tolist()
    [[[[10.0, 0.0, 1.0], [12.0, 0.0, 2.0]]]]
    """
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
    """For each pixel of some frames, how many neighbouring frames agree with its depth.

    `poses`, `disps` and `intrinsics` are those of `reproject`. Each of `frames [M]` has its entry of `thresholds [M]`,
    in units of depth. As in DROID-SLAM, frame i's neighbours are i-1, i-2, i-3, i+3, i+4 and i+5.

    Gives int32 `[M, H, W]`.

    Raises ValueError for a wrong shape, or an index that names no frame.

    >>> poses, disps = [[0, 0, 0, 0, 0, 0, 1]] * 3, np.ones((3, 4, 4))
    >>> disps[0] = 0.5  # Frame 0 sees the wall at a depth of 2, and the others at 1.
    >>> anyops.depth_filter(poses, disps, [1, 1, 0, 0], frames=[2, 2], thresholds=[0.1, 1.5])[:, 1, 1].tolist()
    [1, 2]
    """
    return _apply("depth_filter", poses, disps, intrinsics, {"frames": frames}, cpu, thresholds=thresholds)["counts"]
