"""Python 2."""

from __future__ import annotations

import ast
import copy
import functools
import importlib
import numbers
import operator
import os
from collections.abc import Sequence
from typing import Any

from ..rewrite import File, call
from ..rule import Rule
from ..target import is_tensor

python2_grammar = Rule("python2-grammar")
# With this one, a file that parses as both is taken for Python 2 unless something in it says otherwise.
python2_files = Rule("python2-files")

_ONLY_PYTHON_3 = (ast.AnnAssign, ast.AsyncFunctionDef, ast.JoinedStr, ast.MatMult, ast.NamedExpr, ast.Nonlocal)


def _shows_python3(node: ast.AST, file: File) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        has_print_options = node.func.id == "print" and bool(node.keywords) and "print_function" not in file.futures
        return has_print_options or (node.func.id == "super" and not node.args)
    return isinstance(node, _ONLY_PYTHON_3) or any(getattr(node, one, None) for one in ("annotation", "returns"))


def is_python2(file: File, text_rules: Sequence[Rule]) -> bool:
    if python2_grammar in text_rules:
        return True
    return python2_files.is_on and not any(_shows_python3(node, file) for node in ast.walk(file.tree))


@functools.cache
def _converter() -> Any:
    from fissix.refactor import RefactoringTool

    # Only fixers of grammar, which keep every line in its place.
    fixers = ("except", "exec", "ne", "numliterals", "print", "raise", "repr", "tuple_params")
    tool = RefactoringTool([f"fissix.fixes.fix_{name}" for name in fixers])
    # In a `def` this one would add a line.
    tuples = next(fixer for fixer in tool.post_order if hasattr(fixer, "transform_lambda"))
    tuples.transform = lambda node, found: tuples.transform_lambda(node, found) if "lambda" in found else None
    return tool


@python2_grammar.text
def _convert(source: str, path: str) -> str:
    from fissix.pgen2 import parse, token, tokenize

    try:
        tree = _converter().refactor_string(source + "\n", path)
    except (parse.ParseError, tokenize.TokenError, SyntaxError):
        return source
    for leaf in tree.leaves():
        # A tab reached the next multiple of 8 columns.
        leaf.prefix = leaf.prefix.expandtabs(8)
        if leaf.type == token.INDENT:
            leaf.value = leaf.value.expandtabs(8)
        elif leaf.type == token.STRING and leaf.value[:2].lower() == "ur":
            leaf.value = leaf.value[1:]
    python2_grammar.acted(path)
    return str(tree)


python2_imports = Rule("python2-imports", python2=True)
_MODULES = {"ConfigParser": "configparser", "Queue": "queue", "__builtin__": "builtins", "cPickle": "pickle"}


def _is_sibling(module: str, file: File) -> bool:
    stem = os.path.join(os.path.dirname(file.path), module.partition(".")[0])
    paths = (f"{stem}.py", os.path.join(stem, "__init__.py"))
    is_other = any(os.path.isfile(path) and not os.path.samefile(path, file.path) for path in paths)
    return is_other and bool(file.package) and "absolute_import" not in file.futures


def _import_sibling(package: str, module: str, bound: str) -> Any:
    importlib.import_module(f"{package}.{module}")
    return importlib.import_module(f"{package}.{bound}")


@python2_imports.nodes(ast.Import, "import")
def _import(node: ast.Import, file: File) -> list[ast.stmt] | None:
    if not any(alias.name in _MODULES or _is_sibling(alias.name, file) for alias in node.names):
        return None
    python2_imports.acted(file.path, node.lineno)
    statements: list[ast.stmt] = []
    for alias in node.names:
        top = alias.name.partition(".")[0]
        if _is_sibling(alias.name, file):
            value = call(_import_sibling, file.package, alias.name, alias.name if alias.asname else top)
            statements.append(ast.Assign([ast.Name(alias.asname or top, ast.Store())], value))
        elif alias.name in _MODULES:
            statements.append(ast.Import([ast.alias(_MODULES[alias.name], alias.asname or alias.name)]))
        else:
            statements.append(ast.Import([alias]))
    return statements


@python2_imports.nodes(ast.ImportFrom, "import")
def _import_from(node: ast.ImportFrom, file: File) -> ast.AST | None:
    module = node.module or ""
    if node.level or not (module in _MODULES or _is_sibling(module, file)):
        return None
    python2_imports.acted(file.path, node.lineno)
    return ast.ImportFrom(_MODULES.get(module, module), node.names, int(module not in _MODULES))


python2_names = Rule("python2-names", python2=True)
_BUILTINS = dict(basestring=str, long=int, raw_input=input, reduce=functools.reduce, unicode=str, xrange=range)
python2_names.restores("builtins", {name: functools.partial(_BUILTINS.get, name) for name in _BUILTINS})
_DICT_METHODS = {"has_key": "__contains__", "iteritems": "items", "iterkeys": "keys", "itervalues": "values"}


def _dict_method(owner: Any, name: str) -> Any:
    if hasattr(owner, name):
        return getattr(owner, name)
    python2_names.acted()
    method = getattr(owner, _DICT_METHODS[name])
    return method if name == "has_key" else lambda: iter(method())


@python2_names.nodes(ast.Attribute, "|".join(_DICT_METHODS))
def _dict_attribute(node: ast.Attribute, file: File) -> ast.AST | None:
    is_old = node.attr in _DICT_METHODS and isinstance(node.ctx, ast.Load)
    return call(_dict_method, node.value, node.attr) if is_old else None


python2_lists = Rule("python2-lists", python2=True)


@python2_lists.calls("builtins.filter", "builtins.map", "builtins.zip", ".items", ".keys", ".values")
def _listed(function: Any, /, *arguments: Any, **options: Any) -> Any:
    result = function(*arguments, **options)
    if not isinstance(result, (filter, map, zip, type({}.items()), type({}.keys()), type({}.values()))):
        return result
    python2_lists.acted()
    return list(result)


def _range_list(numbers: Any) -> Any:
    if not isinstance(numbers, range):
        return numbers
    python2_lists.acted()
    return list(numbers)


@python2_lists.nodes(ast.Call, r"\brange\(")
def _range(node: ast.Call, file: File) -> ast.AST | None:
    around = file.parents[-1]
    is_done = getattr(around, "iter", None) is node or getattr(node, "is_listed", False)
    if is_done or file.name_of(node.func) != "builtins.range":
        return None
    node.is_listed = True  # type: ignore[attr-defined]
    return call(_range_list, node)


python2_division = Rule("python2-division", python2=True)


def _is_whole(value: Any) -> bool:
    if is_tensor(value):
        return not (value.is_floating_point() or value.is_complex())
    return isinstance(value, numbers.Integral) or getattr(getattr(value, "dtype", None), "kind", "") in ("i", "u")


def _divide(left: Any, right: Any, in_place: Any = False) -> Any:
    if not (_is_whole(left) and _is_whole(right)):
        return operator.itruediv(left, right) if in_place else left / right
    python2_division.acted()
    if is_tensor(left):
        # The PyTorch of that time rounded as C does.
        return (left.div_ if in_place else left.div)(right, rounding_mode="trunc")
    return operator.ifloordiv(left, right) if in_place else left // right


@python2_division.nodes(ast.BinOp, "/")
def _quotient(node: ast.BinOp, file: File) -> ast.AST | None:
    is_classic = isinstance(node.op, ast.Div) and "division" not in file.futures
    return call(_divide, node.left, node.right) if is_classic else None


@python2_division.nodes(ast.AugAssign, "/=")
def _quotient_in_place(node: ast.AugAssign, file: File) -> list[ast.stmt] | None:
    if not isinstance(node.op, ast.Div) or "division" in file.futures:
        return None
    # The target is read and then written, but its parts must be evaluated once.
    statements: list[ast.stmt] = []
    for part in ("value", "slice"):
        if any(isinstance(one, ast.Call) for one in ast.walk(getattr(node.target, part, ast.Pass()))):
            statements.append(ast.Assign([ast.Name(f"__anyops_{part}__", ast.Store())], getattr(node.target, part)))
            setattr(node.target, part, ast.Name(f"__anyops_{part}__", ast.Load()))
    old = copy.deepcopy(node.target)
    old.ctx = ast.Load()
    return [*statements, ast.Assign([node.target], call(_divide, old, node.value, ast.Constant(True)))]
