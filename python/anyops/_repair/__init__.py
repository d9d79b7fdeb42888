"""Repairs old programs in memory, for `python -m anyops run`.

`rules` has the repairs, and `repositories` says which of them each set gets. Every process of the program loads this
package at start-up, without the rest of `anyops`, so until a rule acts it imports only the standard library.
For the same reason its modules are never first imported by `from . import name`, which imports `anyops`.

The standard library, installed packages and functions that Numba compiles are left alone, and so is code given to `-c`
or `exec`.
"""

from __future__ import annotations

import os

from .loading import install
from .note import start
from .repositories import needed_packages
from .rule import RULES

VARIABLE = "ANYOPS_REPAIRS"


def activate() -> None:
    """Turns on, in this process, the rules that the environment names."""
    chosen = os.environ[VARIABLE].split(",")
    for name, rule in RULES.items():
        rule.is_on = name in chosen
    start(needed_packages(os.environ.get("ANYOPS_REPLACE", "").split(",")))
    if any(rule.is_on for rule in RULES.values()):
        install([rule for rule in RULES.values() if rule.is_on])
