"""Chooses the rules for a run, and words them as the environment variables that its processes read."""

from __future__ import annotations

import ast
import ctypes
import importlib.util
import os
import runpy
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import VARIABLE, note
from .checkouts import root_of
from .repositories import EVERY_SET, REPOSITORIES, Repository
from .rule import RULES
from .target import DEVICE_VARIABLE


def _has_cuda() -> bool:
    """Whether PyTorch will find a GPU. Importing it to ask would take seconds, and the rules ask it before they act."""
    spec = importlib.util.find_spec("torch")
    version = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    build = runpy.run_path(str(version)) if version and version.exists() else {}
    if build.get("hip"):
        return os.path.exists("/dev/kfd")
    if not build.get("cuda"):
        return False
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def _parses(path: Path) -> bool:
    try:
        ast.parse(path.read_bytes())
    except (OSError, SyntaxError):
        return False
    return True


def variables(sets: Sequence[str], folders: Sequence[Path], device: str | None, lists: bool) -> dict[str, str]:
    """`folders` are where the checkout may be. PYTHONPATH has only what must be added to it."""
    names, roots = EVERY_SET.split(), []
    for name in sets:
        repository, root = REPOSITORIES.get(name, Repository()), root_of(name, folders)
        names += repository.rules.split()
        if root and repository.is_on_path:
            roots.append(str(root))
        if root and repository.library:
            roots.append(str(root / repository.library))
        if root and repository.python2_script and _parses(root / repository.python2_script):
            names.remove("python2-files")
    if device is None and _has_cuda():
        names = [name for name in names if not RULES[name].without_cuda]
    return {
        # The comma keeps the variable from being empty, which turns the note off too.
        VARIABLE: ",".join(dict.fromkeys(names)) + ",",
        note.FOLDER_VARIABLE: tempfile.gettempdir(),
        note.FILE_VARIABLE: "",
        note.LIST_VARIABLE: "1" if lists else "",
        "PYTHONPATH": os.pathsep.join(roots),
        # A program that asks must not find CUDA and then mix it with the device that was named.
        **({DEVICE_VARIABLE: device, "CUDA_VISIBLE_DEVICES": "-1"} if device else {}),
    }
