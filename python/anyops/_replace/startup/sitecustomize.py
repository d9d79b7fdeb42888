"""Passes sets of drop-ins on to an interpreter that does not read our `.pth` file, as when anyops is on PYTHONPATH.

Any Python that the program starts reads this file, so its syntax must suit the oldest.
"""

import os
import sys

if sys.version_info >= (3, 5):  # noqa: UP036
    import importlib.machinery
    import importlib.util
    import runpy

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    if os.environ.get("ANYOPS_REPLACE") and sys.version_info >= (3, 9):
        runpy.run_path(os.path.join(os.path.dirname(here), "inherit.py"))

    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(module)
