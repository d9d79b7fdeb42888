"""Writing calls as case files."""

from __future__ import annotations

import itertools
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._hosts import Host
from ._table import OPS

# Not for one thread alone: PyTorch runs backward passes on threads of its own.
_folders: list[Path] = []
_numbers = itertools.count()


@dataclass
class Step:
    """An op that was asked of a device."""

    op: str
    inputs: dict[str, _native.Value]
    options: dict[str, Any]
    outputs: dict[str, _native.Value] = field(default_factory=dict)


@contextmanager
def capture(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Writes each call of any thread as a case file in `folder`, for `anyops replay`.

    A case expects the answer that the call gave. A call that failed is written too, without one.
    """
    path = Path(folder).absolute()
    path.mkdir(parents=True, exist_ok=True)
    _folders.append(path)
    try:
        yield
    finally:
        _folders.remove(path)


def is_capturing() -> bool:
    return bool(_folders)


def write(steps: list[Step], host: Host, has_failed: bool) -> None:
    if not _folders:
        return
    host.wait_for_inputs()
    try:
        _write_steps(steps, has_failed)
    except (ValueError, OverflowError, RuntimeError, OSError) as error:
        if not has_failed:
            raise
        # The call's own error matters more. It may also be why: an input was never computed, or the device is lost.
        logging.getLogger("anyops").warning("anyops could not capture all of a call that failed: %s", error)


def _write_steps(steps: list[Step], has_failed: bool) -> None:
    for step in steps:
        # Where a site map is refused at once, no layer gets to follow it.
        is_refused_map = step.op == "site_map" and not step.outputs
        op = "indice_pairs" if is_refused_map else step.op.removesuffix("_backward")
        if op in OPS:
            _write_case(op, _download(step.inputs), dict(step.options), {} if has_failed else _download(step.outputs))


def _download(values: dict[str, _native.Value]) -> dict[str, Any]:
    return {name: value.numpy() for name, value in values.items() if value.dtype}


def _write_case(op: str, arrays: dict[str, Any], options: dict[str, Any], answers: dict[str, Any]) -> None:
    options.pop("owner", None)
    # A case runs both passes, so it needs even the inputs of which a gradient took only the shapes.
    for name, shape in zip(options.pop("shaped", []), options.pop("shapes", [])):
        arrays[name] = np.zeros(shape, arrays["grad_output"].dtype)
    arrays.update(
        {name: np.array(options.pop(name), np.int32) for name in ("ii", "jj") if options.get(name) is not None}
    )
    arrays.update({f"expected.{name}": answer for name, answer in answers.items()})

    # Adapters add in different orders, which moves a sum by a few roundings of its largest terms.
    floats = [answer for answer in answers.values() if answer.dtype.kind == "f"]
    relative = 4e-3 if any(answer.dtype == np.float16 for answer in floats) else 1e-4
    largest = max((float(np.abs(answer[np.isfinite(answer)]).max(initial=0)) for answer in floats), default=0)
    # JSON has no infinity, but this number rounds to it in an f32.
    text = json.dumps({name: value for name, value in options.items() if value is not None}).replace("Infinity", "1e39")
    for folder in set(_folders):
        paths = (folder / f"{os.getpid()}-{number:06}-{op}.safetensors" for number in _numbers)
        path = next(path for path in paths if not path.exists())
        _native.write_case(path, op, text, arrays, relative * largest, relative)
