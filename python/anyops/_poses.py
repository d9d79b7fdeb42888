"""Cameras far from the origin, whose poses have more digits than float32 has."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._hosts import Host, is_tensor, warn_once

# In units of the scene's depth: from how far out the origin is moved, and how far out narrowing costs a warning.
_FAR, _TOO_FAR = 16, 1000
_SPREAD = (
    "anyops computes in float32, and these cameras lie too far apart for that: even from a local origin, some are "
    "more than a thousand times their scene's depth away. Pass those that are near each other together."
)


def _doubles(array: Any) -> np.ndarray:
    return np.asarray(array.detach().cpu().double() if is_tensor(array) else array, np.float64)


def _rotated(quaternions: np.ndarray, points: np.ndarray) -> np.ndarray:
    twice = 2 * np.cross(quaternions[:, :3], points)
    return points + quaternions[:, 3:] * twice + np.cross(quaternions[:, :3], twice)


def _seen_from(origin: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return np.hstack([poses[:, :3] + _rotated(poses[:, 3:], origin), poses[:, 3:]])


class LocalPoses:
    """The poses of a call that has passed its check, in a world whose origin is among the cameras that it names."""

    def __init__(self, host: Host, inputs: dict[str, Any], options: dict[str, Any]) -> None:
        self._host, self._given, self._origin = host, _doubles(inputs["poses"]), np.zeros(3)
        lists = [np.asarray(options[name], int) for name in ("ii", "jj", "frames") if name in options]
        # Only `back_project` names none, and its translations can be added afterwards.
        local = self._localised(np.unique(np.concatenate(lists)), inputs["disps"]) if lists else self._turns()
        self._narrow = local.astype(np.float32)
        self.narrow = host.adopt(self._narrow)

    def _turns(self) -> np.ndarray:
        return np.hstack([np.zeros((len(self._given), 3)), self._given[:, 3:]])

    def _localised(self, frames: np.ndarray, disps: Any) -> np.ndarray:
        used = self._given[frames]
        used = used[np.isfinite(used).all(1)]
        if not len(used) or 0 in disps.shape:
            return self._given
        nearness = np.median(np.nan_to_num(np.abs(_doubles(disps[int(frames[0])]))))
        if np.abs(used[:, :3]).max() * nearness <= _FAR:
            return self._given
        self._origin = np.median(-_rotated(used[:, 3:] * [-1, -1, -1, 1], used[:, :3]), 0)
        if np.abs(_seen_from(self._origin, used)[:, :3]).max() * nearness > _TOO_FAR:
            warn_once(_SPREAD)
        return _seen_from(self._origin, self._given)

    def restore(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """Takes outputs of the poses' type back to the caller's world. Poses that did not move are as they were."""
        if "points" in outputs:
            outputs["points"] += self._host.adopt(self._given[: len(outputs["points"]), None, None, :3].copy())
        if "poses" in outputs:
            poses = _doubles(outputs["poses"])
            is_unmoved = (poses == self._narrow).all(1, keepdims=True)
            with np.errstate(all="ignore"):
                # Rounding has changed each quaternion's length, which the distance to the origin would magnify.
                poses[:, 3:] *= np.sqrt((self._given[:, 3:] ** 2).sum(1) / (poses[:, 3:] ** 2).sum(1))[:, None]
                outputs["poses"] = self._host.adopt(np.where(is_unmoved, self._given, _seen_from(-self._origin, poses)))
        return outputs
