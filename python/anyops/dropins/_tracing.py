"""Whether PyTorch is recording a call, to run it later on other inputs."""

from __future__ import annotations

import torch

# PyTorch has the first from 2.3, and the second from 2.7.
is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)
is_exporting = getattr(getattr(torch, "compiler", None), "is_exporting", lambda: False)


def is_recording() -> bool:
    """If so, a branch on a tensor's size would be taken once and for all."""
    return is_compiling() or torch.jit.is_tracing()


def refuse_tracing(what: str) -> None:
    """For numbers that pass through Python. `torch.export` follows or refuses those by itself."""
    if torch.jit.is_tracing():
        raise RuntimeError(f"anyops cannot trace {what}: the trace would hold this call's numbers as constants")
