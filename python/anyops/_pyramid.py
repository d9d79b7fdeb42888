"""Correlation volumes that stay on the device between lookups."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Generic

import numpy as np

from . import _capture
from ._call import calling
from ._correlation import Method
from ._dispatch import Array, convert_options, host_for, untraced
from ._hosts import is_tensor, require_instance
from ._native import Value
from ._table import FEATURES, FLOATS, OPS, convert_option

_CORRELATION = OPS["correlation"]

# One of the caller's maps, and a place along its first axis.
_Frame = tuple[Any, int]


class CorrelationPyramid(Generic[Array]):
    """The maps of `correlation`, ready for many lookups: RAFT's and DROID-SLAM's `CorrBlock`.

    It is a list of edges, each of which joins a frame of `fmap1` to one of `fmap2`. It never changes. With the method
    "auto", it holds volumes if they take at most 2 GiB, and otherwise computes what each lookup needs.
    """

    @untraced
    def __init__(
        self,
        fmap1: Array,
        fmap2: Array,
        radius: int,
        levels: int,
        *,
        scale: float | None = None,
        method: Method = "auto",
    ) -> None:
        options = {"radius": radius, "levels": levels, "scale": scale, "method": method, "ii": None, "jj": None}
        self._options = convert_options(_CORRELATION, options)
        self._host, maps = host_for(_CORRELATION, {"fmap1": fmap1, "fmap2": fmap2}, cpu=False)
        self._is_half = self._host.is_half(maps["fmap1"])
        with calling(self._host) as call:
            values = {"fmap1": call.put("fmap1", maps["fmap1"], FEATURES, self._is_half)}
            is_same = fmap2 is fmap1
            values["fmap2"] = values["fmap1"] if is_same else call.put("fmap2", maps["fmap2"], FEATURES, self._is_half)
            self._pyramid = call.add("correlation_pyramid", values, self._options)["output"]
            call.finish()
        if _any_needs_gradients(maps):
            # Gradients belong to the maps as they are now, and under `no_grad` to nothing.
            maps = {name: array.clone() for name, array in maps.items()}
        self._like = maps["fmap1"][:0]
        # The maps serve gradients and captured cases.
        self._edges = [((maps["fmap1"], frame), (maps["fmap2"], frame)) for frame in range(len(maps["fmap1"]))]
        self._needs_gradients = _any_needs_gradients(maps)

    def __len__(self) -> int:
        return len(self._edges)

    def __deepcopy__(self, memo: object) -> CorrelationPyramid[Array]:
        return self

    @untraced
    def lookup(self, coords: Array) -> Array:
        """The `correlation` of the edges at `[len(self), 2, H, W]` coordinates."""
        _, inputs = host_for(_CORRELATION, {"fmap1": self._like, "coords": coords}, cpu=False)
        if self._needs_gradients and self._edges:
            from .torch._gradients import with_gradients

            maps, options = self._as_correlation()
            inputs = {**maps, "coords": inputs["coords"]}
            outputs: Any = with_gradients(
                _CORRELATION, inputs, options, False, lambda: {"output": self._look_up(coords)}
            )
            return outputs["output"]
        return self._look_up(inputs["coords"])

    def append(self, other: CorrelationPyramid[Array]) -> CorrelationPyramid[Array]:
        """A pyramid of these edges, then those of `other`. Nothing is copied."""
        require_instance("other", other, CorrelationPyramid)
        joined = self._edited("pyramid_append", {"other": other._pyramid}, {})
        joined._edges = self._edges + other._edges
        joined._needs_gradients |= other._needs_gradients
        return joined

    def select(self, indices: Sequence[int] | Array) -> CorrelationPyramid[Array]:
        """A pyramid of the given edges, in that order. Their volumes are copied."""
        edges = convert_option("indices", "int[]", indices)
        selected = self._edited("pyramid_select", {}, {"edges": edges})
        selected._edges = [self._edges[edge] for edge in edges]
        return selected

    def pair(self, ii: Sequence[int] | Array, jj: Sequence[int] | Array) -> CorrelationPyramid[Array]:
        """A pyramid without volumes, which joins the first frames of the edges `ii` to the second frames of `jj`."""
        frames = {"ii": convert_option("ii", "int[]", ii), "jj": convert_option("jj", "int[]", jj)}
        paired = self._edited("pyramid_pair", {}, frames)
        paired._edges = [(self._edges[i][0], self._edges[j][1]) for i, j in zip(*frames.values())]
        return paired

    @untraced
    def _edited(self, op: str, values: dict[str, Value], options: dict[str, Any]) -> CorrelationPyramid[Array]:
        edited = copy.copy(self)
        with calling(self._host) as call:
            values = {"pyramid": self._pyramid, **values}
            edited._pyramid = call.add(op, values, {**options, "half": self._is_half})["output"]
            call.finish()
        return edited

    def _look_up(self, coords: Any) -> Any:
        with calling(self._host) as call:
            values = {"pyramid": self._pyramid, "coords": call.put("coords", coords, FLOATS)}
            output = call.add("pyramid_lookup", values, {"half": self._is_half})["output"]
            step = call.steps[-1]
            step.op = "correlation"
            if _capture.is_capturing() and self._edges:
                maps, step.options = self._as_correlation()
                values.update({name: call.put(name, array, FEATURES, self._is_half) for name, array in maps.items()})
            call.finish()
            return self._host.fetch(output, self._like)

    def _as_correlation(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The maps and options with which `correlation` gives what a lookup does."""
        fmap1, ii = _join([first for first, _ in self._edges])
        fmap2, jj = _join([second for _, second in self._edges])
        return {"fmap1": fmap1, "fmap2": fmap2}, {**self._options, "ii": ii, "jj": jj}


def _any_needs_gradients(maps: dict[str, Any]) -> bool:
    return any(getattr(array, "requires_grad", False) for array in maps.values())


def _join(frames: list[_Frame]) -> tuple[Any, list[int]]:
    """One array that has all the frames, and their places in it."""
    arrays = {id(array): array for array, _ in frames}
    starts = dict(zip(arrays, np.cumsum([0, *map(len, arrays.values())]).tolist()))
    first, *others = arrays.values()
    if not others:
        joined = first
    elif is_tensor(first):
        import torch

        joined = torch.cat([first, *others])
    else:
        joined = np.concatenate([first, *others])
    return joined, [starts[id(array)] + place for array, place in frames]
