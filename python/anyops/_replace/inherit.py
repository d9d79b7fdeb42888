"""Turns on the sets named in ANYOPS_REPLACE. A new interpreter runs this file as a script, before its program."""

import importlib.util
import os
import sys

# Importing `anyops` would import NumPy, before the program has had its say on variables like OMP_NUM_THREADS.
if "anyops._replace" not in sys.modules:
    source = os.path.join(os.path.dirname(__file__), "__init__.py")
    spec = importlib.util.spec_from_file_location("anyops._replace", source)
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    sys.modules[spec.name].activate(filter(None, os.environ["ANYOPS_REPLACE"].split(",")))
