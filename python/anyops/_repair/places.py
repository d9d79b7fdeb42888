"""Tells the user's code from libraries."""

from __future__ import annotations

import functools
import os
import sys

_ANYOPS = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__))


@functools.cache
def _holds_installed_packages(folder: str) -> bool:
    """As one that `pip install --target` has filled."""
    try:
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    except OSError:
        return False


@functools.cache
def is_users(path: str) -> bool:
    real = os.path.realpath(path)
    if path.startswith("<") or {"site-packages", "dist-packages"} & {*path.split(os.sep), *real.split(os.sep)}:
        return False
    targets = [folder for folder in sys.path[1:] if path.startswith(folder + os.sep) and folder != os.getcwd()]
    if any(map(_holds_installed_packages, targets)):
        return False
    return not real.startswith((_ANYOPS + os.sep, _STANDARD_LIBRARY + os.sep))
