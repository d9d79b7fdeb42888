"""Turns on the sets and repairs that the environment names. A new interpreter runs this file before its program."""

import importlib.util
import os
import sys
from types import ModuleType


def load(package: str) -> ModuleType:
    """Importing `anyops` would import NumPy, before the program has had its say on variables like OMP_NUM_THREADS."""
    source = os.path.join(os.path.dirname(os.path.dirname(__file__)), package, "__init__.py")
    spec = importlib.util.spec_from_file_location(f"anyops.{package}", source)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if "anyops._replace" not in sys.modules:
    load("_replace").activate(filter(None, os.environ["ANYOPS_REPLACE"].split(",")))
    if os.environ.get("ANYOPS_REPAIRS"):
        load("_repair").activate()
