"""The ops of `anyops` for PyTorch, with autograd and autocast.

From PyTorch 2.4 on, importing this registers each as a custom op in `torch.ops.anyops`.
"""

from . import *  # noqa: F403
from . import __all__ as __all__  # type: ignore[attr-defined]
from . import _tensors as _tensors
