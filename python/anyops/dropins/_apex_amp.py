"""`apex.amp` for float32, where it does nothing. maskrcnn-benchmark imports it whatever the precision."""

from __future__ import annotations

import contextlib
from typing import Any


def init(enabled: bool = True, **options: Any) -> None:
    if enabled:
        raise NotImplementedError("anyops stands in for apex.amp in float32 only. Mixed precision needs the real one.")


def initialize(models: Any, optimizers: Any = None, enabled: bool = True, opt_level: str = "O1", **options: Any) -> Any:
    init(enabled and opt_level != "O0")
    return models if optimizers is None else (models, optimizers)


def float_function(function: Any) -> Any:
    return function


def scale_loss(loss: Any, optimizers: Any, *arguments: Any, **options: Any) -> Any:
    return contextlib.nullcontext(loss)
