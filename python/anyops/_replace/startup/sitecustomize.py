"""Turns on the sets named in ANYOPS_REPLACE. Python runs this at start-up, as its folder is on PYTHONPATH.

Any Python that the program starts reads this file, so its syntax must suit the oldest.
"""

import os
import sys


def _start():  # type: () -> None
    import importlib.machinery
    import importlib.util

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]

    names = [name for name in os.environ.get("ANYOPS_REPLACE", "").split(",") if name]
    if names and sys.version_info >= (3, 9):
        # Importing `anyops` would import NumPy, before a script has had its say on variables like OMP_NUM_THREADS.
        source = os.path.join(os.path.dirname(here), "__init__.py")
        spec = importlib.util.spec_from_file_location("anyops._replace", source)
        assert spec and spec.loader
        sys.modules[spec.name] = replacing = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(replacing)
        replacing.activate(names)

    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(module)


if sys.version_info >= (3, 5):  # noqa: UP036
    _start()
