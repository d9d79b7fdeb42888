"""The device that stands in for CUDA, and whether the program has used it as such.

The rules that every set has meet healthy programs. So they act only where CUDA is asked for and absent, or after that
has happened. Until then their hooks must stay plain enough for `torch.compile` and `torch.fx` to trace.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from .rule import Rule

DEVICE_VARIABLE = "ANYOPS_DEVICE"
# Workers are handed tensors that their parent took for CUDA's.
_SENT_VARIABLE = "ANYOPS_CUDA_WAS_SENT"

NAMED = os.environ.get(DEVICE_VARIABLE)
TARGET = NAMED or "cpu"
TARGET_TYPE = TARGET.partition(":")[0]
was_sent = bool(os.environ.get(_SENT_VARIABLE))
# What must be done when that first happens.
when_sent: list[Callable[[], None]] = []


def lacks_cuda() -> bool:
    return "torch" in sys.modules and bool(NAMED or not sys.modules["torch"].cuda.is_available())


def is_cuda(device: Any) -> bool:
    """Whether this names a CUDA device that is not there."""
    if isinstance(device, str):
        return (device == "cuda" or device.startswith("cuda:")) and lacks_cuda()
    if type(device) is int:
        # A bare index is for whichever accelerator there is, and `get_device` gives -1 on the CPU.
        accelerator = getattr(sys.modules.get("torch"), "accelerator", None)
        return lacks_cuda() and (was_sent or not (accelerator and accelerator.is_available()))
    return type(device).__name__ == "device" and getattr(device, "type", None) == "cuda" and lacks_cuda()


def send(rule: Rule) -> str:
    """Notes that the program now takes our device for CUDA, and names it."""
    global was_sent
    rule.acted()
    if not was_sent:
        was_sent, os.environ[_SENT_VARIABLE] = True, "1"
        if not NAMED and sys.modules["torch"].version.cuda:
            # With this build, the user may well believe that a GPU is at work.
            print('anyops: PyTorch finds no GPU, so "cuda" is the CPU', file=sys.stderr)
        for action in when_sent:
            action()
    return TARGET


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)
