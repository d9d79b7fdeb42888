"""Writing calls as case files."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import _native

# Not for one thread alone: PyTorch runs backward passes on threads of its own.
folders: list[Path] = []
_numbers = itertools.count()


@contextmanager
def capture(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Writes each call of any thread as a case file in `folder`, for `anyops replay`.

    A case expects the answer that the call gave. A call that failed is written too, without one.

    Raises OSError if the folder cannot be made.

    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder, anyops.capture(folder):
    ...     iou = anyops.box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1]])
    ...     [name.split("-")[-1] for name in os.listdir(folder)]
    ['box_iou.safetensors']
    """
    path = Path(folder).absolute()
    path.mkdir(parents=True, exist_ok=True)
    folders.append(path)
    try:
        yield
    finally:
        folders.remove(path)


def write(cases: list[_native.Captured]) -> None:
    for case, folder in itertools.product(cases, set(folders)):
        paths = (folder / f"{os.getpid()}-{number:06}-{case.op}.safetensors" for number in _numbers)
        case.write(next(path for path in paths if not path.exists()))
