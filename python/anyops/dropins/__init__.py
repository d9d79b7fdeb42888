"""Our ops under the names, signatures and parameter layouts of the CUDA extensions that they replace.

`anyops.replace` makes a repository's own imports find these modules. They can also be imported directly.
"""
