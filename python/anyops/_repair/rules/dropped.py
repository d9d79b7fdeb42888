"""What old detectors take from libraries that have since dropped it, or that they carry a copy of."""

from __future__ import annotations

import ast
import collections.abc
import copy
import importlib
import importlib.util
import math
import os
import re
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from typing import Any

from ..places import is_users
from ..rewrite import File, call
from ..rule import Rule

Rule("hub-download").restores(
    "torch.hub", {"_download_url_to_file": lambda: sys.modules["torch.hub"].download_url_to_file}
)

# By the name of a module that may be gone altogether: its rule, and the names that the rule gives back.
_REVIVED: dict[str, tuple[Rule, Mapping[str, Any]]] = {}


def _revived(module: str, name: str) -> Any:
    rule, values = _REVIVED[module]
    rule.acted()
    return values[name]


def _revives(rule: Rule, module: str, values: Mapping[str, Any]) -> None:
    """As `Rule.restores`, but the module is never imported."""
    _REVIVED[module] = rule, values

    @rule.nodes((ast.Attribute, ast.ImportFrom), re.escape(module))
    def use(node: ast.Attribute | ast.ImportFrom, file: File) -> ast.AST | list[ast.stmt] | None:
        if isinstance(node, ast.Attribute):
            is_ours = file.name_of(node.value) == module and node.attr in values and isinstance(node.ctx, ast.Load)
            return call(_revived, module, node.attr) if is_ours else None
        if node.level or node.module != module or not any(alias.name in values for alias in node.names):
            return None
        return [
            ast.Assign([ast.Name(alias.asname or alias.name, ast.Store())], call(_revived, module, alias.name))
            if alias.name in values
            else ast.ImportFrom(module, [alias], 0)
            for alias in node.names
        ]


_SIX = {"PY2": False, "PY3": True, "PY37": True, "container_abcs": collections.abc, "inf": math.inf}
_revives(Rule("torch-six"), "torch._six", {**_SIX, "int_classes": int, "string_classes": (str, bytes)})


def _imread(name: Any, flatten: bool = False, mode: str | None = None) -> Any:
    import numpy as np
    from PIL import Image

    with Image.open(name) as file:
        # A palette's indices and single bits were never given out.
        usual = {"P": "RGBA" if "transparency" in file.info else "RGB", "1": "L"}.get(file.mode, file.mode)
        image = file.convert(mode or usual)
        return np.array(image.convert("F") if flatten else image)


_revives(Rule("scipy-imread"), "scipy.misc", {"imread": _imread})

torchvision_version = Rule("torchvision-version")


def _three_characters(version: str) -> str:
    if not re.match(r"0\.\d\d", version):
        return version[:3]
    torchvision_version.acted()
    return "0.9"


@torchvision_version.nodes(ast.Subscript, r"__version__\s*\[")
def _cut_version(node: ast.Subscript, file: File) -> ast.AST | None:
    """Three characters of 0.26 read as 0.2, which is older than any."""
    is_cut = isinstance(node.slice, ast.Slice) and ast.unparse(node.slice) in (":3", "0:3")
    return (
        call(_three_characters, node.value)
        if is_cut and file.name_of(node.value) == "torchvision.__version__"
        else None
    )


array_equals_list = Rule("array-equals-list")


def _equals_empty_list(value: Any) -> Any:
    numpy = sys.modules.get("numpy")
    if not (numpy and isinstance(value, numpy.ndarray) and value.ndim):
        return value == []
    array_equals_list.acted()
    return False


@array_equals_list.nodes(ast.If, r"==\s*\[\]")
def _test_for_empty_list(node: ast.If, file: File) -> ast.AST | None:
    """`if array == []` was never true. NumPy now refuses the comparison, or the truth of its empty result."""
    test = node.test
    if not (isinstance(test, ast.Compare) and [*map(type, test.ops)] == [ast.Eq]):
        return None
    if ast.unparse(test.comparators[0]) != "[]":
        return None
    node.test = ast.copy_location(call(_equals_empty_list, test.left), test)
    return node


easydict_lists = Rule("easydict-lists")


def _as_stored(owner: Any, value: tuple[Any, ...]) -> Any:
    if not isinstance(owner, getattr(sys.modules.get("easydict"), "EasyDict", ())):
        return value
    easydict_lists.acted()
    return list(value)


@easydict_lists.nodes(ast.Assign, "easydict")
def _tuple_setting(node: ast.Assign, file: File) -> ast.AST | None:
    """EasyDict once stored a tuple as a list. Programs refuse a list from YAML for a setting of another type."""
    target = node.targets[0]
    if len(node.targets) > 1 or not (isinstance(target, ast.Attribute) and isinstance(node.value, ast.Tuple)):
        return None
    # The owner is evaluated twice.
    if not re.fullmatch(r"[\w.]+", ast.unparse(target.value)):
        return None
    node.value = call(_as_stored, copy.deepcopy(target.value), node.value)
    return node


installed_pycocotools = Rule("installed-pycocotools")


def _prefer_installed(package: str) -> None:
    found = None if package in sys.modules else importlib.util.find_spec(package)
    if not (found and found.origin and is_users(found.origin)):
        return
    folder = os.path.dirname(found.origin)
    if PathFinder.find_spec(f"{package}._mask", [folder]):
        return
    spec = PathFinder.find_spec(
        package, [path for path in sys.path if os.path.abspath(path) != os.path.dirname(folder)]
    )
    if not (spec and spec.loader):
        raise ModuleNotFoundError(f"{folder} is not built, and no other {package} is installed", name=package)
    installed_pycocotools.acted()
    sys.modules[package] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


@installed_pycocotools.nodes((ast.Import, ast.ImportFrom), "pycocotools")
def _import(node: ast.Import | ast.ImportFrom, file: File) -> list[ast.stmt] | None:
    """The checkout's own copy, which is first on the path, cannot be imported until it is built."""
    modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
    if getattr(node, "level", 0) or "pycocotools" not in (module.partition(".")[0] for module in modules):
        return None
    return [ast.Expr(call(_prefer_installed, "pycocotools")), node]
