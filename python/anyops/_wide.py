"""Positions and scores with more digits than float32 has, in a form that keeps their answer when it is narrowed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._catalog import Input, Op, plain
from ._clouds import local_clouds
from ._hosts import FEATURES_NARROWED, Host, warn_once, warned
from ._poses import LocalPoses

# The most that narrowing may move a box, as a part of its longer side, without a warning.
_TOLERANCE = 1e-3
_SPREAD = (
    "anyops computes in float32, and these boxes lie too far apart for that: even from a local origin, some move by "
    "more than a thousandth of their size. Pass those that are near each other together."
)


class Narrowed:
    """A call's inputs and options, for the same answer from float32."""

    def __init__(self, op: Op, host: Host, inputs: dict[str, Any], options: dict[str, Any]) -> None:
        self._op, self._host, self._given = op, host, inputs
        self.inputs, self.options = dict(inputs), dict(options)
        self._poses: LocalPoses | None = None
        given = [entry for entry in op.precise if inputs.get(entry.name) is not None]
        wide = [entry for entry in given if host.kind(inputs[entry.name]) in ("f8", "f16", "i4", "i8", "u4", "u8")]
        self._origins = {entry.name: self._move_range(entry) for entry in wide if entry.role == "points"}
        # The copies that follow are as large as the inputs.
        shapes = {entry.name: [inputs[entry.name].shape] for entry in op.arrays if inputs.get(entry.name) is not None}
        op.native.check(shapes, self.options, plain)
        with np.errstate(all="ignore"):
            if any(entry.role in ("corners", "centres") for entry in wide):
                self._move_boxes([entry for entry in given if entry.role in ("corners", "centres")])
            if any(entry.role == "clouds" for entry in wide):
                self.inputs.update(local_clouds(op, host, inputs, self.options))
            for entry in wide:
                if entry.role == "ranks":
                    self._rank(entry)
                elif entry.role == "points":
                    self._move_points(entry)
                elif entry.role == "poses" and host.kind(inputs[entry.name]) == "f8":
                    self._poses = LocalPoses(host, inputs, options)
                    self.inputs[entry.name] = self._poses.narrow

    def restore(self, outputs: dict[str, Any]) -> dict[str, Any]:
        for output in self._op.outputs:
            if output.like and output.name in outputs:
                array = outputs[output.name] = self._host.cast(outputs[output.name], self._given[output.like])
                for axis, origin in self._origins.get(output.like, {}).items():
                    array[..., axis] += origin * self._wide(array[..., axis] != 0)
        return self._poses.restore(outputs) if self._poses else outputs

    def _wide(self, array: Any) -> Any:
        return self._host.as_type(array, self._host.library.float64)

    def _narrow(self, array: Any) -> Any:
        return self._host.as_type(array, self._host.dtypes[0])

    def _move_range(self, points: Input) -> dict[int, float]:
        """Gives the origin of each axis that is far from 0. It is outside the range, so only padding lies there."""
        name = str(points.option)
        ends = self.options[name] = plain(self._op.name, name, self.options[name])
        origins = {}
        for axis, (low, high) in enumerate(zip(ends[:3], ends[3:6])):
            if 0 < high - low < min(abs(low), abs(high)):
                origins[axis] = low - 2.0 ** (math.frexp(high - low)[1] - 12)
                ends[axis], ends[axis + 3] = low - origins[axis], high - origins[axis]
        return origins

    def _move_points(self, entry: Input) -> None:
        points = self._wide(self._given[entry.name]) + 0
        for axis, origin in self._origins[entry.name].items():
            points[:, axis] -= origin
        if points.shape[1] > 3 and self._host.kind(self._given[entry.name])[0] == "f":
            warn_once(FEATURES_NARROWED)
        self.inputs[entry.name] = self._narrow(points)

    def _move_boxes(self, entries: list[Input]) -> None:
        """Moves them all by their median, unless they lose less as they are."""
        library, are_corners = self._host.library, entries[0].role == "corners"
        boxes = library.concatenate([self._wide(self._given[entry.name]) for entry in entries])
        if not len(boxes):
            return
        sides = boxes[:, 2:4] - boxes[:, :2] if are_corners else boxes[:, 2:4]
        sizes = library.maximum(abs(sides[:, 0]), abs(sides[:, 1]))
        moved = boxes + 0
        for axis in (0, 1):
            middle = library.nan_to_num(boxes[boxes[:, axis].argsort()[len(boxes) // 2 :][:1], axis])
            moved[:, axis : 4 if are_corners else 2 : 2] -= middle

        def losses(rows: Any) -> Any:
            errors = abs(self._wide(self._narrow(rows[:, :4])) - rows[:, :4]).sum(1)
            return library.nan_to_num((errors / sizes) * (sizes > 0)).clip(0, 1)

        stay, move = losses(boxes), losses(moved)
        is_better = move.sum() < stay.sum()
        if _SPREAD not in warned and not self._host.is_in_graph():
            if library.where(is_better, move, stay).max() > _TOLERANCE:
                warn_once(_SPREAD)
        rest = self._narrow(library.where(is_better, moved, boxes))
        for entry in entries:
            count = len(self._given[entry.name])
            self.inputs[entry.name], rest = rest[:count], rest[count:]

    def _rank(self, entry: Input) -> None:
        library, name, scores = self._host.library, str(entry.option), self._given[entry.name]
        is_nan = scores != scores
        numbers = library.where(is_nan, math.inf, scores) if self._host.kind(scores)[0] == "f" else scores
        ranks = self._narrow(self._host.ranks(numbers)) + 1
        threshold = plain(self._op.name, name, self.options.get(name))
        if threshold is not None:
            ranks, self.options[name] = ranks * self._narrow(self._wide(scores) > threshold), 0.0
        self.inputs[entry.name] = self._narrow(library.where(is_nan, math.nan, ranks))
