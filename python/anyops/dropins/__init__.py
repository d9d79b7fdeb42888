"""Our ops under the names, signatures and parameter layouts of the CUDA extensions that they replace.

`anyops.replace` makes a repository's own imports find these modules. They can also be imported directly.

A checkpoint loads if it holds state dicts. A whole model that was pickled with the original's layers may not. Helpers
that take NumPy arrays need no PyTorch.
"""
