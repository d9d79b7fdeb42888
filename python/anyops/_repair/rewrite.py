"""Applies rules to a file's syntax tree. New nodes take the positions of the old, so line numbers hold."""

from __future__ import annotations

import ast
import functools
import importlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .rule import Rule

# What rewritten code calls. It is a built-in, so that modules gain no variable, and `torch.compile` takes only
# built-ins that can be called.
HOOKS = type("__anyops__", (), {})
# Numba compiles bytecode, and would not know our hooks. TorchScript reads the file, and never sees them.
_COMPILERS = re.compile(r"\b(n?jit|jitclass|(gu)?vectorize|stencil|cfunc|register_jitable)$")
_NOT_CODE = ("annotation", "returns", "pattern", "type_params", "ctx", "op", "ops")
_hook_names: dict[Callable[..., Any], str] = {}


def publish(functions: Iterable[Callable[..., Any]]) -> None:
    """Names the functions that rewritten code may call. All processes agree, as such code may be pickled."""
    ours: list[Any] = [functools.partial, importlib.import_module, _bound]
    for function in dict.fromkeys([*ours, *functions]):
        _hook_names[function] = f"{function.__name__.lstrip('_')}_{len(_hook_names)}"
        setattr(HOOKS, _hook_names[function], function)


def hook(function: Callable[..., Any]) -> ast.expr:
    """An expression for one of our functions."""
    return ast.Attribute(ast.Name(HOOKS.__name__, ast.Load()), _hook_names[function], ast.Load())


def call(function: Callable[..., Any], *arguments: ast.expr | str) -> ast.Call:
    """An expression that calls one of our functions."""
    return ast.Call(hook(function), [ast.Constant(one) if isinstance(one, str) else one for one in arguments], [])


def _bound(function: Callable[..., Any], original: Any) -> Any:
    return functools.update_wrapper(functools.partial(function, original), original, updated=())


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _statements(child)


class File:
    """One file, as rules see it while it is rewritten."""

    def __init__(self, tree: ast.Module, path: str, package: str) -> None:
        self.tree, self.path = tree, path
        # Empty for a script or a top-level module.
        self.package = package
        # The nodes around the one that a hook is given, innermost last.
        self.parents: list[ast.AST] = []
        self.is_changed = False
        self.futures: set[str] = set()
        # A star import may bring these two.
        self._imports = {"torch": "torch", "np": "numpy"}
        # The calls that are assigned to something, as in `fast = njit(slow)`.
        self._wrappings: list[ast.Call] = []
        for node in _statements(tree):
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and node.value.args:
                self._wrappings.append(node.value)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._imports[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom) and node.module == "__future__":
                self.futures.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                self._imports.update({alias.asname or alias.name: f"{module}.{alias.name}" for alias in node.names})

    @functools.cached_property
    def _variables(self) -> set[str]:
        names = set()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                names.add(node.id)
            elif isinstance(node, ast.arg):
                names.add(node.arg)
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                names.add(node.name)
        return names

    def name_of(self, node: ast.AST) -> str:
        """The full name of an expression like `npr.choice`, by the file's imports. Empty if it is no dotted name."""
        if isinstance(node, ast.Name):
            return self._imports.get(node.id) or f"builtins.{node.id}"
        owner = self.name_of(node.value) if isinstance(node, ast.Attribute) else ""
        return owner and f"{owner}.{node.attr}"  # type: ignore[attr-defined]

    def apply(self, rules: Sequence[Rule]) -> None:
        self._call_hooks: dict[str, list[Callable[..., Any]]] = {}
        for rule in rules:
            for name, function in rule.call_hooks.items():
                self._call_hooks.setdefault(name, []).append(function)
        self._name_hooks = {name: function for rule in rules for name, function in rule.name_hooks.items()}
        self._node_hooks = [(kind, function) for rule in rules for kind, _, function in rule.node_hooks]
        if any(name.startswith("builtins.") for name in (*self._call_hooks, *self._name_hooks)):
            self._imports = {**{name: f"local.{name}" for name in self._variables}, **self._imports}
        compiled = (one.args[0] for one in self._wrappings if self._is_compiler(one.func))
        self._compiled = {one.id for one in compiled if isinstance(one, ast.Name)}
        self._visit(self.tree)

    def _is_compiler(self, node: ast.AST) -> bool:
        return bool(_COMPILERS.search(self.name_of(getattr(node, "func", node))))

    def _is_compiled(self, node: ast.AST) -> bool:
        is_definition = isinstance(node, (ast.FunctionDef, ast.ClassDef))
        return is_definition and (node.name in self._compiled or any(map(self._is_compiler, node.decorator_list)))  # type: ignore[attr-defined]

    def _visit(self, node: ast.AST) -> Any:
        name = self.name_of(node) if isinstance(getattr(node, "ctx", None), ast.Load) else ""
        # Hooks for nodes go first, while the names inside are still the program's.
        for kind, function in self._node_hooks:
            new = function(node, self) if isinstance(node, kind) else None
            if new is not None:
                self.is_changed = True
                if isinstance(new, list):
                    return [self._visit_children(ast.copy_location(one, node)) for one in new]
                node = ast.copy_location(new, node)
        self._visit_children(node)
        new = self._from_import(node) if isinstance(node, ast.ImportFrom) else self._named(node, name)
        if new is None:
            return node
        self.is_changed = True
        return [ast.copy_location(one, node) for one in new] if isinstance(new, list) else ast.copy_location(new, node)

    def _visit_children(self, node: ast.AST) -> ast.AST:
        self.parents.append(node)
        for field in ("decorator_list",) if self._is_compiled(node) else node._fields:
            value = None if field in _NOT_CODE else getattr(node, field, None)
            if isinstance(value, ast.AST):
                setattr(node, field, self._visit(value))
            elif isinstance(value, list):
                visited = [self._visit(one) if isinstance(one, ast.AST) else one for one in value]
                value[:] = [part for one in visited for part in (one if isinstance(one, list) else [one])]
        self.parents.pop()
        return node

    def _named(self, node: ast.AST, name: str) -> ast.expr | None:
        if not isinstance(node, (ast.Name, ast.Attribute)):
            return None
        parent = self.parents[-1]
        module, _, last = name.rpartition(".")
        if name in self._name_hooks and (isinstance(node, ast.Attribute) or module == "builtins"):
            owner = node.value if isinstance(node, ast.Attribute) else call(importlib.import_module, module)
            is_left = name.startswith("torch.") and self._is_tested_for()
            return None if is_left else call(self._name_hooks[name], owner, last)

        functions, new = self._call_hooks.get(name, []), node
        is_called = getattr(parent, "func", None) is node
        if is_called and isinstance(node, ast.Attribute) and not functions:
            functions = self._call_hooks.get(f".{node.attr}", [])
        if not functions:
            return None
        # A function may also be passed on, or be a decorator. Classes stay, to be subclassed and tested for.
        is_kept = isinstance(parent, (ast.Attribute, ast.Compare)) or node in getattr(parent, "bases", ())
        if not is_called and (is_kept or self._is_tested_for() or module == "builtins" or not last.islower()):
            return None
        for function in functions:
            new = call(functools.partial if is_called else _bound, hook(function), new)  # type: ignore[assignment]
        return new

    def _is_tested_for(self) -> bool:
        calls = (one for one in self.parents[-2:] if isinstance(one, ast.Call))
        return any(self.name_of(one.func) == "builtins.isinstance" for one in calls)

    def _from_import(self, node: ast.ImportFrom) -> list[ast.stmt] | None:
        module, statements = node.module or "", list[ast.stmt]()
        if node.level or not any(f"{module}.{alias.name}" in self._name_hooks for alias in node.names):
            return None
        for alias in node.names:
            function = self._name_hooks.get(f"{module}.{alias.name}")
            if function is None:
                statements.append(ast.ImportFrom(module, [alias], 0))
            else:
                value = call(function, call(importlib.import_module, module), alias.name)
                statements.append(ast.Assign([ast.Name(alias.asname or alias.name, ast.Store())], value))
        return statements
