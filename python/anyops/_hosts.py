"""Where a caller's arrays live, and how they reach a device."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from . import _native
from ._table import LABELS

INT32 = np.iinfo(np.int32)

# The engines that calls have used, by their hosts' keys.
ENGINES: dict[Hashable, _native.Engine] = {}


def empty_cache() -> None:
    """Gives the device memory that is kept for later calls back to the driver."""
    for engine in list(ENGINES.values()):
        engine.release_idle_memory()


class Host:
    """NumPy's arrays, which go to the best adapter or, with `cpu`, to the references."""

    def __init__(self, cpu: bool) -> None:
        self.engine = None if cpu else _native.Engine.best()
        # Hosts with equal keys can use each other's values.
        self.key: Hashable = "cpu" if cpu else "best"
        if self.engine:
            ENGINES[self.key] = self.engine

    def turn(self) -> AbstractContextManager[object]:
        """Surrounds a call."""
        return nullcontext()

    def make_room(self) -> bool:
        """Frees device memory that others hold idle, and says whether a call that ran out is worth repeating."""
        return False

    def is_half(self, array: Any) -> bool:
        return bool(array.dtype.type is np.float16)

    def put(self, call: _native.Call, name: str, array: Any, dtype: str, are_maps: bool) -> _native.Value:
        if dtype in ("int32", LABELS):
            array, dtype = _within_int32(name, array, dtype == LABELS), "int32"
        with np.errstate(over="ignore"):
            if are_maps and array.ndim == 4 and not array.flags.c_contiguous:
                pixels = array.transpose(0, 2, 3, 1)
                if pixels.flags.c_contiguous:
                    return call.put(name, np.require(pixels, dtype, ["C", "A"]).transpose(0, 3, 1, 2), dtype, True)
            return call.put(name, np.require(array, dtype, ["C", "A"]), dtype, False)

    def wait_for_inputs(self) -> None:
        """Returns once all that was put has arrived."""

    def fetch(self, value: _native.Value, like: Any) -> Any:
        """`like` is an integer type's name, or the input whose type a float output takes."""
        dtype = like if isinstance(like, str) else like.dtype.type if like.dtype.kind == "f" else np.float32
        return value.numpy().astype(dtype, copy=False)


def _within_int32(name: str, array: Any, are_labels: bool) -> Any:
    is_integer = array.dtype.kind in "biu"
    if array.size == 0 or (is_integer and INT32.min <= int(array.min()) and int(array.max()) <= INT32.max):
        return array
    if are_labels:
        return np.unique(array, return_inverse=True)[1].reshape(array.shape)
    raise not_int32(name, array.dtype, is_integer)


def not_int32(name: str, dtype: object, is_integer: bool) -> Exception:
    if is_integer:
        return ValueError(f"{name} must hold numbers that fit 32 bits")
    return TypeError(f"{name} must hold integers, but has the type {dtype}")


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def any_tensor(values: Iterable[object]) -> bool:
    return any(is_tensor(value) for value in values)


def as_array(name: str, value: Any, needs_floats: bool = False) -> Any:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be an array: {error}") from None
    if array.dtype.kind not in ("f" if needs_floats else "biuf"):
        raise wrong_type(name, array.dtype, needs_floats)
    return array


def require_instance(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, but is a {type(value).__name__}")


def wrong_type(name: str, dtype: object, needs_floats: bool) -> TypeError:
    return TypeError(f"{name} must hold {'floats' if needs_floats else 'real numbers'}, but has the type {dtype}")
