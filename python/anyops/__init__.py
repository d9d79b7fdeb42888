"""The custom ops of vision models, for any GPU.

Every op takes NumPy arrays or PyTorch tensors of any strides, and gives the same kind back. It runs as a shader on the
GPU or, with `cpu=True` or where there is no GPU, as a plain reference.

Lists count as NumPy arrays, and `[]` as no boxes, ROIs or points to search. If one input is a tensor, all must be, on
one device. Features are computed on as float16 if they are that, and all else as float32. A result that takes the type
of an input of integers is float32.

Besides the errors that it names, an op raises TypeError for an argument of the wrong kind, ValueError for one past a
limit, MemoryError if memory runs out, and RuntimeError if the device fails. Every example assumes these imports:

>>> import anyops
>>> import numpy as np
>>> anyops.nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]], [0.8, 0.9, 0.7], iou_threshold=0.5).tolist()
[1, 2]
"""

import importlib as _importlib
import typing as _typing

from ._boxes import *  # noqa: F403
from ._capture import capture as capture
from ._chain import *  # noqa: F403
from ._correlation import *  # noqa: F403
from ._deformable import *  # noqa: F403
from ._heads import *  # noqa: F403
from ._native import __version__ as __version__
from ._places import empty_cache as empty_cache
from ._points import *  # noqa: F403
from ._pyramid import CorrelationPyramid as CorrelationPyramid
from ._regions import *  # noqa: F403
from ._replace import replace as replace
from ._sites import Sites as Sites
from ._slam import *  # noqa: F403
from ._sparse import *  # noqa: F403

if _typing.TYPE_CHECKING:
    from . import torch as torch
else:
    __all__ = sorted(name for name in dir() if not name.startswith("_"))

    def __getattr__(name: str) -> object:
        # On first use, as the other names need no PyTorch.
        if name == "torch":
            return _importlib.import_module("anyops.torch")
        raise AttributeError(f"module 'anyops' has no attribute {name!r}")
