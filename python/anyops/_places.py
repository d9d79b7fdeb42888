"""Where calls on the host's arrays run: on the best adapter, or in the references."""

from __future__ import annotations

import atexit
import logging
import os

from . import _native

log = logging.getLogger("anyops")

# The engines that calls have used, by CUDA's ordinal, by "card N", or by None for the best adapter.
# There, None stands for the references.
ENGINES: dict[int | str | None, _native.Engine | None] = {}

atexit.register(_native.wait_at_exit)


def empty_cache() -> None:
    """Gives the device memory that is kept for later calls back to the driver. What is in use stays.

    >>> pyramid = anyops.CorrelationPyramid(np.float32([[[[2]]]]), np.float32([[[[3]]]]), 0, 1)
    >>> anyops.empty_cache()
    >>> pyramid.lookup(np.zeros((1, 2, 1, 1))).item()
    6.0
    """
    for engine in filter(None, list(ENGINES.values())):
        engine.release_idle_memory()


def default_engine() -> _native.Engine | None:
    """None if the references run in place of the shaders, which the first call says."""
    if None not in ENGINES:
        reason = why_references()
        if ENGINES.setdefault(None, None if reason else _native.Engine.best()) is None:
            log.warning("anyops runs its ops on the CPU, as %s", reason)
    return ENGINES[None]


def card_engine(name: str, address: str | None, ordinal: int) -> _native.Engine | None:
    """The engine on the card of a tensor. Without its PCI address, `ordinal` chooses among the cards of that name."""
    if _native.are_drivers_inherited():
        return default_engine()
    cards = _native.Engine.cards()
    found = [number for number, (_, _, at) in enumerate(cards) if address and at and at.startswith(address)]
    if not found:
        unplaced = [number for number, (_, _, at) in enumerate(cards) if not (address and at)]
        found = [number for number in unplaced if name.lower() in cards[number][0].lower()]
    # Each back end lists the same cards again.
    found = [number for number in found if cards[number][1] == cards[found[0]][1]]
    if not found and not is_adapter_named():
        log.warning("anyops cannot run on %s, which has no Vulkan driver here. AMD Instinct cards have none.", name)
    number = found[ordinal % len(found)] if found else 0
    if number and f"card {number}" not in ENGINES:
        ENGINES[f"card {number}"] = _native.Engine.card(number)
    return ENGINES[f"card {number}"] if number else default_engine()


def is_adapter_named() -> bool:
    return any(os.environ.get(name, "").strip() for name in ("WGPU_BACKEND", "WGPU_ADAPTER_NAME", "ANYOPS_ADAPTER"))


def why_references() -> str | None:
    if _native.are_drivers_inherited():
        return "this process was forked after its parent had used a GPU. A worker started by 'spawn' can use one too."
    if os.environ.get("ANYOPS_SHADERS") == "1" or is_adapter_named():
        return None
    try:
        name, is_software, _ = _native.Engine.adapters()[0]
    except RuntimeError as error:
        return str(error)
    return f"it found no GPU. ANYOPS_SHADERS=1 runs the shaders on {name}, which is slower." if is_software else None


def _forget_engines() -> None:
    for key in [key for key, engine in ENGINES.items() if engine]:
        del ENGINES[key]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_engines)
