"""The import hook, and the modules that it makes."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .sets import Entry

# The entries of the sets that are on.
ACTIVE: dict[str, Entry] = {}
# The originals that have been run, of modules that fall back.
ORIGINALS: dict[str, ModuleType] = {}

# A package on the way to one of our modules, where the repository has none.
_BARE = Entry({})
# The module that loads torchvision's compiled library.
_EXTENSION = "torchvision.extension"


def _is_package(name: str) -> bool:
    return any(other.startswith(f"{name}.") for other in ACTIVE)


def _ours(place: str) -> Any:
    module, attribute = place.split(":")
    return getattr(importlib.import_module(f"anyops.dropins.{module}"), attribute)


def _original_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    others = (finder for finder in sys.meta_path if finder is not Finder and hasattr(finder, "find_spec"))
    return next(filter(None, (finder.find_spec(name, path) for finder in others)), None)


def _original(name: str) -> ModuleType:
    if name not in ORIGINALS:
        parent = name.rpartition(".")[0]
        spec = _original_spec(name, importlib.import_module(parent).__path__ if parent else None)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        stand_in = importlib.import_module(name)
        try:
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        finally:
            sys.modules[name] = stand_in
        ORIGINALS[name] = module
    return ORIGINALS[name]


def _lacking(module: str, name: str, falls_back: bool) -> Callable[..., Any]:
    def theirs(*arguments: Any, **options: Any) -> Any:
        if not falls_back:
            raise NotImplementedError(f"anyops has no {module}.{name}")
        try:
            return getattr(_original(module), name)
        except Exception as error:
            raise NotImplementedError(
                f"anyops has no {module}.{name}, and the original is not usable: {error}"
            ) from error

    def call(*arguments: Any, **options: Any) -> Any:
        return theirs()(*arguments, **options)

    if name.lstrip("_")[0].isupper():
        # A class may be a base or be tested against, so the original cannot wait for a call.
        try:
            return theirs()
        except NotImplementedError:
            return type(name, (), {"__new__": theirs, "__module__": module})
    call.__module__, call.__name__, call.__qualname__ = module, name, name
    return call


class StandIn(ModuleType):
    """Finds each name on first use, so that NumPy's helpers never import PyTorch."""

    def __getattr__(self, name: str) -> Any:
        module = self.__name__
        entry, child = ACTIVE.get(module, _BARE), f"{module}.{name}"
        if name == "__all__":
            return [name for name in (*entry.names, *entry.lacking) if not name.startswith("_")]
        if name in entry.names:
            value = _ours(entry.names[name])
        elif name in entry.lacking or (entry.lacks_the_rest and not name.startswith("_")):
            value = _lacking(module, name, entry.falls_back)
        elif child in ACTIVE or _is_package(child):
            value = importlib.import_module(child)
        elif entry.falls_back and not name.startswith("_"):
            try:
                value = getattr(_original(module), name)
            except Exception as error:
                raise AttributeError(f"anyops has no {child}, and the original is not usable: {error}") from error
        else:
            raise AttributeError(f"anyops stands in for the module {module!r}, and has no {name!r}")
        self.__dict__[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a submodule must not hide the function of the same name.
        if not (isinstance(value, StandIn) and name in ACTIVE.get(self.__name__, _BARE).names):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.__all__})


def patch(module: ModuleType) -> list[tuple[str, object, object]]:
    """Puts our functions into an original. Gives each one's name, with the old and the new."""
    entry, changes = ACTIVE[module.__name__], []
    if module.__name__ == _EXTENSION and not getattr(module, "_has_ops", lambda: True)():
        changes += _ours("_torchvision_library:define")(module)
    for name in entry.patches or ():
        theirs, ours = getattr(module, name, None), _ours(entry.names[name])
        if theirs is not None and theirs is not ours:
            # TorchScript cannot compile ours, and asks this for what it should compile.
            ours.__prepare_scriptable__ = lambda theirs=theirs: theirs
            # PyTorch 1 asks these.
            ours.__script_if_tracing_wrapper, ours.__original_fn = True, theirs
            setattr(module, name, ours)
            changes.append((name, theirs, ours))
    return changes


class _Patcher:
    """Runs an original, then patches it."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        try:
            self._loader.exec_module(module)
        except RuntimeError as error:
            # Its last statement refuses a library that has loaded, but was built for another CUDA.
            if module.__name__ != _EXTENSION or "compiled with different CUDA" not in str(error):
                raise
            module._check_cuda_version = lambda: -1
        patch(module)


class Finder:
    """The first entry of `sys.meta_path`, and the loader of stand-ins."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        entry = ACTIVE.get(name)
        if entry is None and not _is_package(name):
            return None
        if entry is None or entry.patches is not None:
            spec = _original_spec(name, path)
            if spec is not None:
                if entry is not None and (entry.patches or name == _EXTENSION):
                    spec.loader = _Patcher(spec.loader)  # type: ignore[assignment]
                return spec
        return ModuleSpec(name, Finder, origin="anyops", is_package=_is_package(name))  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """A stand-in starts empty."""

    @staticmethod
    def get_code(name: str) -> Any:
        """For `python -m`, which runs the original."""
        parent = name.rpartition(".")[0]
        spec: Any = _original_spec(name, importlib.import_module(parent).__path__ if parent else None)
        return spec and spec.loader.get_code(name)
