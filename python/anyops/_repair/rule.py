"""A rule, and the ways in which it can take hold of a program."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from .note import record

if TYPE_CHECKING:
    from .rewrite import File

_Function = TypeVar("_Function", bound=Callable[..., Any])
NodeHook = Callable[[Any, "File"], "ast.AST | list[ast.stmt] | None"]

RULES: dict[str, Rule] = {}


class Rule:
    """One named repair. Its decorators say where it applies, and its functions call `acted` if they change anything."""

    def __init__(self, name: str, *, without_cuda: bool = False, python2: bool = False) -> None:
        self.name = name
        # Whether it is of no use where PyTorch has CUDA.
        self.without_cuda = without_cuda
        # Whether it is only for files that are taken for Python 2.
        self.python2 = python2
        self.is_on = False
        self.call_hooks: dict[str, Callable[..., Any]] = {}
        self.name_hooks: dict[str, Callable[[Any, str], Any]] = {}
        self.node_hooks: list[tuple[Any, str, NodeHook]] = []
        self.text_hook: Callable[[str, str], str] | None = None
        RULES[name] = self

    def calls(self, *names: str) -> Callable[[_Function], _Function]:
        """`f(*args)` becomes `hook(f, *args)`. Name it like "numpy.tile", "builtins.int", or ".to" for a method."""
        return lambda hook: self.call_hooks.update(dict.fromkeys(names, hook)) or hook

    def names(self, *names: str) -> Callable[[_Function], _Function]:
        """`module.name` becomes `hook(module, "name")`, in `from module import name` too."""
        return lambda hook: self.name_hooks.update(dict.fromkeys(names, hook)) or hook

    def nodes(self, kind: Any, pattern: str) -> Callable[[NodeHook], NodeHook]:
        """In files that match `pattern`, `hook(node, file)` sees each node of a kind, and may give one in its place."""
        return lambda hook: self.node_hooks.append((kind, pattern, hook)) or hook  # type: ignore[func-returns-value]

    def text(self, hook: Callable[[str, str], str]) -> Callable[[str, str], str]:
        """`hook(source, path)` gives new source, with the same lines, for a file that does not parse."""
        self.text_hook = hook
        return hook

    def restores(self, module: str, values: Mapping[str, Callable[[], Any]]) -> None:
        """Gives back names that a module has dropped. Each value is made on use."""

        @self.names(*(f"{module}.{name}" for name in values))
        def restored(owner: Any, name: str) -> Any:
            if not isinstance(owner, ModuleType) or name in vars(owner):
                return getattr(owner, name)
            self.acted()
            return values[name]()

    def acted(self, path: str | None = None, line: int = 0) -> None:
        """Notes a repair, at the user's line that is running unless another is given."""
        record(self.name, path, line)

    def warn(self, path: str, line: int, problem: str) -> None:
        """Notes what cannot be repaired."""
        record(self.name, path, line, problem)

    def may_apply(self, source: str) -> bool:
        """A quick look, which spares most files the parser."""
        for name in (*self.call_hooks, *self.name_hooks):
            first, *_, last = name.split(".")
            if not first:
                found = bool(re.search(rf"\.{last}\s*\(", source))
            else:
                found = last in source and (first in source or first == "builtins" or "import *" in source)
            if found:
                return True
        return any(re.search(pattern, source) for _, pattern, _ in self.node_hooks)
