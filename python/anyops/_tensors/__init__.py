"""The ops on PyTorch's tensors. Importing this registers them as custom ops, where PyTorch has those."""

from . import library as library
