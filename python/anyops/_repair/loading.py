"""Puts rewritten code in the way of imports, `runpy` and the main script. None of it is ever written to disk."""

from __future__ import annotations

import ast
import builtins
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType, FunctionType
from typing import Any

from .places import is_users
from .rewrite import HOOKS, File, publish
from .rule import RULES, Rule
from .rules import MODULES
from .rules.python2 import is_python2

_rules: list[Rule] = []


def _parse(source: str, path: str) -> tuple[ast.Module, list[Rule]]:
    """The tree, and the rules that had to mend the text first."""
    used: list[Rule] = []
    for rule in _rules:
        if rule.text_hook:
            try:
                return ast.parse(source, path), used
            except SyntaxError:
                mended = rule.text_hook(source, path)
            if mended != source:
                source, used = mended, [*used, rule]
    return ast.parse(source, path), used


def repaired(path: str, package: str = "") -> CodeType | None:
    """The code of one of the user's files, if any rule changes it."""
    try:
        with open(path, "rb") as stream:
            source = decode_source(stream.read())
    except (OSError, SyntaxError, ValueError):
        return None
    rules = [rule for rule in _rules if rule.text_hook or rule.may_apply(source)]
    if not rules:
        return None
    try:
        tree, used = _parse(source, path)
        file = File(tree, path, package)
        old = any(rule.python2 for rule in rules) and is_python2(file, used)
        file.apply([rule for rule in rules if old or not rule.python2])
        if not (used or file.is_changed):
            return None
        return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
    except (SyntaxError, RecursionError):
        # Python is left to say what is wrong, or to compile an expression that is too deep for us.
        return None


def _take_imports() -> None:
    get_code = SourceFileLoader.get_code
    # An old checkout, where most files are rewritten anyway, gains no `__pycache__` either.
    may_cache = all(rule.without_cuda for rule in _rules)

    def get_repaired_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        path = os.fspath(self.path)
        # These may be run from their own checkouts.
        if fullname.partition(".")[0] in ("numpy", "torch", "torchvision") or not is_users(path):
            return get_code(self, fullname)
        code = repaired(path, fullname if os.path.basename(path) == "__init__.py" else fullname.rpartition(".")[0])
        return code or (get_code(self, fullname) if may_cache else self.source_to_code(self.get_data(path), path))

    SourceFileLoader.get_code = get_repaired_code  # type: ignore[assignment]


def _compile_for_runpy(source: bytes, path: str, mode: str) -> CodeType:
    code = repaired(os.fspath(path)) if is_users(os.fspath(path)) else None
    return code or compile(source, path, mode, dont_inherit=True)


def _take_script(path: str) -> Any:
    """A path hook. Python asks these about its script, and if one accepts, has `runpy` run it as it would a folder."""
    # Once the program runs, the question is `runpy.run_path`'s, and has a caller.
    is_script = sys._getframe().f_back is None and os.path.isfile(path) and not path.endswith(".pyc")
    try:
        code = repaired(path) if is_script and is_users(path) else None
    except ModuleNotFoundError as error:
        # Python would take this error for a refusal, and hide which package a rule lacks.
        code = compile(f"import {error.name}", "<anyops>", "exec")
    if code is None:
        raise ImportError
    run_module_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]

    def run_script(*_: Any) -> None:
        runpy._run_module_as_main = run_module_as_main  # type: ignore[attr-defined]
        del sys.path_importer_cache[path]
        is_safe = sys.flags.isolated or getattr(sys.flags, "safe_path", False)
        sys.path[:1] = [] if is_safe else [os.path.dirname(os.path.realpath(path))]
        variables = vars(sys.modules["__main__"])
        variables.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        try:
            exec(code, variables)
        except BaseException as error:
            # A traceback starts at the script, as usual.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    runpy._run_module_as_main = run_script  # type: ignore[attr-defined]
    return object()


def install(rules: Sequence[Rule]) -> None:
    _rules[:] = rules
    hooks = (hook for rule in RULES.values() for hook in (*rule.call_hooks.values(), *rule.name_hooks.values()))
    publish([*hooks, *(one for module in MODULES for one in vars(module).values() if isinstance(one, FunctionType))])
    setattr(builtins, HOOKS.__name__, HOOKS)
    _take_imports()
    # Spawned workers run the main script through `runpy.run_path`.
    runpy.compile = _compile_for_runpy  # type: ignore[attr-defined]
    sys.path_hooks.append(_take_script)
