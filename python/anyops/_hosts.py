"""Where a caller's arrays live, and how they get the types that ops read."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._catalog import plain

INT32 = np.iinfo(np.int32)

# The warnings that have been given.
warned: set[str] = set()
FEATURES_NARROWED = "anyops computes on float64 features in float32, so its results have only that precision"


def warn_once(message: str) -> None:
    if message not in warned:
        warned.add(message)
        warnings.warn(message, RuntimeWarning)


class Host:
    """NumPy's arrays. The native module reads the attributes, and calls the methods only for arrays that need them."""

    library: Any = np
    dtypes: tuple[Any, ...] = tuple(map(np.dtype, ("float32", "float16", "int32")))
    plain = staticmethod(plain)
    # Turns a new NumPy array into the caller's kind.
    adopt: Callable[[Any], Any] = staticmethod(np.asarray)
    # Present if arrays are used where they lie on a GPU.
    current_stream: Callable[[], int] | None = None
    out_of_memory: type[MemoryError] = MemoryError

    def __init__(self, engine: _native.Engine | None) -> None:
        self.engine = engine

    def is_in_graph(self) -> bool:
        """Whether calls are being captured into a CUDA graph, where nothing may wait."""
        return False

    def kind(self, array: Any) -> str:
        """The kind and size of the elements, as in "f4"."""
        return f"{array.dtype.kind}{array.dtype.itemsize}"

    def is_half(self, array: Any) -> bool:
        return self.kind(array) == "f2"

    def as_type(self, array: Any, dtype: Any) -> Any:
        with np.errstate(over="ignore"):
            return array.astype(dtype, copy=False)

    def convert(self, name: str, array: Any, role: str, dtype: Any) -> Any:
        kind = self.kind(array)
        check_kind(name, array, kind, role)
        if role == "labels" and kind not in ("b1", "i1", "i2", "u1", "u2"):
            array = self.ranks(array)
        elif role == "integers":
            array = self.within_int32(name, array)
        elif role in ("features", "maps", "widefeatures") and kind in ("f8", "f16"):
            warn_once(FEATURES_NARROWED)
        return self.as_type(array, dtype)

    def ranks(self, array: Any) -> Any:
        """For each element, how many are less."""
        flat = array.ravel()
        return self.library.searchsorted(flat[flat.argsort()], flat).reshape(array.shape)

    def within_int32(self, name: str, array: Any) -> Any:
        if 0 not in array.shape and not INT32.min <= int(array.min()) <= int(array.max()) <= INT32.max:
            raise ValueError(f"{name} must hold numbers that fit 32 bits")
        return array

    def explain(self, op: Any, inputs: dict[str, Any]) -> None:
        """Raises a better error for a call that was refused, if there is one."""

    def cast(self, array: Any, model: Any) -> Any:
        """A float output in the type of an input or, without one, rows as int64."""
        if model is None:
            return self.as_type(array, self.library.int64)
        return self.as_type(array, self.type_of(model)) if self.kind(model)[0] == "f" else array

    def type_of(self, array: Any) -> Any:
        return array.dtype.type


def check_kind(name: str, array: Any, kind: str, role: str) -> None:
    if role in ("features", "maps") and kind[0] != "f":
        wanted = "floats"
    elif role == "integers" and kind[0] not in "biu" and 0 not in array.shape:
        wanted = "integers"
    elif kind[0] not in "biuf":
        wanted = "real numbers"
    else:
        return
    raise TypeError(f"{name} must hold {wanted}, but has the type {array.dtype}")


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def copy_of(array: Any) -> Any:
    return array.clone() if is_tensor(array) else array.copy()


def as_array(name: str, value: Any) -> Any:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be an array: {error}") from None
    check_kind(name, array, array.dtype.kind, "floats")
    return array


def require_instance(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, but is a {type(value).__name__}")
