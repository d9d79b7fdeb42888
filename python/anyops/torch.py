"""The ops of `anyops` for PyTorch, with autograd and autocast.

From PyTorch 2.4 on, importing this registers each as a custom op in `torch.ops.anyops`.

>>> import anyops.torch, torch
>>> features = torch.tensor([[[[1.0, 4.0], [3.0, 2.0]]]], requires_grad=True)
>>> largest = anyops.torch.roi_pool(features, torch.tensor([[0.0, 0, 0, 1, 1]]), 1)
>>> largest.sum().backward()
>>> largest.item(), features.grad.tolist()
(4.0, [[[[0.0, 1.0], [0.0, 0.0]]]])
"""

from . import *  # noqa: F403
from . import __all__ as __all__  # type: ignore[attr-defined]
from . import _tensors as _tensors
