"""The rules. Where two take hold of one call, the earlier is nearer to it."""

import importlib

importlib.import_module("..target", __name__)
MODULES = [
    importlib.import_module(f".{name}", __name__)
    for name in ("cuda_tensors", "cuda_functions", "cuda_precision", "pytorch", "libraries", "dropped", "python2")
]
