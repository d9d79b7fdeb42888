"""Makes a repository's own imports find our drop-ins.

Child processes load this package at start-up, without the rest of `anyops`, so it imports only the standard library.
The sets travel to them in `ANYOPS_REPLACE`, which the wheel's `anyops_replace.pth` reads. So does a `sitecustomize`
that we put on PYTHONPATH, for when anyops is not installed; the user's own still runs after it.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType

from .importing import ACTIVE, ORIGINALS, Finder, StandIn, patch
from .sets import SETS, Entry, set_named

VARIABLE = "ANYOPS_REPLACE"
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")

# By the name of a global variable and the identity of its value: the old value and the new.
_Swaps = dict[tuple[str, int], tuple[object, object]]


def replace(*names: str) -> None:
    """Turns on sets of drop-ins, for this process and for the Python processes that it starts afterwards.

    `names` are sets such as "torchvision", "spconv" and "mmcv"; `python -m anyops run --help` lists them all. Modules
    that have already imported an original under its own name get ours too. Layers that are already built stay as they
    are, except torchvision's. It cannot be undone.

    Raises ValueError for no name or an unknown one, and TypeError for one that is no string.

    >>> anyops.replace("torch-scatter")
    >>> import torch, torch_scatter
    >>> torch_scatter.scatter_sum(torch.tensor([1, 2, 4]), torch.tensor([0, 1, 0])).tolist()
    [5, 2]
    """
    if not names:
        raise ValueError(f"name at least one set of drop-ins: {', '.join(SETS)}")
    sets = [set_named(name) for name in names]
    os.environ.update(inherited_variables(sets))
    activate(sets)


def inherited_variables(sets: Iterable[str]) -> dict[str, str]:
    """The environment variables that turn these sets on in a new interpreter, along with those that are on."""

    def joined(variable: str, separator: str, first: Iterable[str]) -> str:
        earlier = os.environ[variable].split(separator) if os.environ.get(variable) else []
        return separator.join(dict.fromkeys([*first, *earlier]))

    return {VARIABLE: joined(VARIABLE, ",", sets), "PYTHONPATH": joined("PYTHONPATH", os.pathsep, [_STARTUP])}


def activate(names: Iterable[str]) -> None:
    """Turns sets on in this process."""
    entries = {
        module: entry for name in names for module, entry in SETS[set_named(name)].items() if module not in ACTIVE
    }
    ACTIVE.update(entries)
    sys.meta_path[:] = [Finder, *(finder for finder in sys.meta_path if finder is not Finder)]
    swaps = _take_over(entries)
    if swaps:
        _rebind(swaps)


def _take_over(entries: Mapping[str, Entry]) -> _Swaps:
    """Patches or displaces the originals that are already imported."""
    imported = {name: sys.modules[name] for name in entries if sys.modules.get(name) is not None}
    displaced = {name: module for name, module in imported.items() if entries[name].patches is None}
    for name in list(sys.modules):
        if any(name == package or name.startswith(f"{package}.") for package in displaced):
            del sys.modules[name]

    changes = [change for name in imported if name not in displaced for change in patch(imported[name])]
    for name, theirs in displaced.items():
        spec = Finder.find_spec(name)
        assert spec is not None
        sys.modules[name] = ours = importlib.util.module_from_spec(spec)
        if entries[name].falls_back:
            ORIGINALS[name] = theirs
        # `import spconv.pytorch as spconv` binds a module to another part of its name.
        changes += [(part, theirs, ours) for part in name.split(".")]
        shared = (key for key in entries[name].names if callable(vars(theirs).get(key)))
        changes += [(key, vars(theirs)[key], getattr(ours, key)) for key in shared]
    return {(name, id(old)): (old, new) for name, old, new in changes}


def _rebind(swaps: _Swaps) -> None:
    """Redoes earlier imports. An original that is kept under another name stays, so that it can be compared."""
    names = {name for name, _ in swaps}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType) and type(module) is not StandIn:
            # Ordinary attribute access would make lazy modules load.
            variables = object.__getattribute__(module, "__dict__")
            for name in names & variables.keys():
                if (name, id(variables[name])) in swaps:
                    variables[name] = swaps[name, id(variables[name])][1]
