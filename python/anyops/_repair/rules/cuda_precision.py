"""Half precision, on the device that stands in for CUDA."""

from __future__ import annotations

import ast
import contextlib
import sys
from typing import Any

from .. import target
from ..rewrite import File, hook
from ..rule import Rule
from ..target import TARGET_TYPE, lacks_cuda

cuda_autocast = Rule("cuda-autocast", without_cuda=True)


class _Autocast(contextlib.ContextDecorator):
    """CUDA's autocast, which is off without CUDA. It moves to our device once the program sends tensors there."""

    def __init__(self, dtype: Any = None, enabled: bool = True, cache_enabled: bool | None = None) -> None:
        self._options = {"dtype": dtype, "enabled": enabled, "cache_enabled": cache_enabled}
        self._contexts: list[Any] = []

    def __enter__(self) -> _Autocast:
        self._contexts.append(None)
        if target.was_sent:
            self.redirect()
        else:
            target.when_sent.append(self.redirect)
        return self

    def redirect(self) -> None:
        torch = sys.modules["torch"]
        if self._contexts[-1] is None and not (half_as_float.is_on and TARGET_TYPE == "cpu"):
            # Before 2.2 the CPU has only bfloat16.
            half = torch.bfloat16 if torch.__version__ < "2.2" else self._options["dtype"] or torch.float16
            context = self._contexts[-1] = torch.autocast(TARGET_TYPE, **{**self._options, "dtype": half})
            context.__enter__()
            cuda_autocast.acted()

    def __exit__(self, *error: Any) -> None:
        if self.redirect in target.when_sent:
            target.when_sent.remove(self.redirect)
        context = self._contexts.pop()
        if context is not None:
            context.__exit__(*error)

    def _recreate_cm(self) -> Any:
        return contextlib.nullcontext() if not target.was_sent and _is_tracing() else _Autocast(**self._options)


def _is_tracing() -> bool:
    compiler = getattr(sys.modules["torch"], "compiler", None)
    return hasattr(compiler, "is_compiling") and compiler.is_compiling()  # type: ignore[union-attr]


@cuda_autocast.calls("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast")
def _autocast(kind: Any, /, device_type: str, *arguments: Any, **options: Any) -> Any:
    if device_type != "cuda" or (not target.was_sent and _is_tracing()) or not lacks_cuda():
        return kind(device_type, *arguments, **options)
    return _Autocast(*arguments, **options)


@cuda_autocast.calls("torch.cuda.amp.autocast", "torch.cuda.amp.autocast_mode.autocast")
def _old_autocast(kind: Any, /, *arguments: Any, **options: Any) -> Any:
    if (not target.was_sent and _is_tracing()) or not lacks_cuda():
        return kind(*arguments, **options)
    return _Autocast(**dict(zip(("enabled", "dtype", "cache_enabled"), arguments)), **options)


@cuda_autocast.calls("torch.dot")
def _dot(function: Any, /, input: Any, tensor: Any, **options: Any) -> Any:
    """Only CUDA's autocast brings these to one type."""
    if target.was_sent and input.dtype != tensor.dtype and input.is_floating_point() and tensor.is_floating_point():
        cuda_autocast.acted()
        wider = sys.modules["torch"].promote_types(input.dtype, tensor.dtype)
        input, tensor = input.to(wider), tensor.to(wider)
    return function(input, tensor, **options)


@cuda_autocast.calls("torch.amp.GradScaler", "torch.cuda.amp.GradScaler")
def _scaler(kind: Any, /, *arguments: Any, **options: Any) -> Any:
    """CUDA's would be off, and half-precision gradients would vanish."""
    general = getattr(sys.modules["torch"].amp, "GradScaler", None)
    if not target.was_sent or general is None:
        return kind(*arguments, **options)
    cuda_autocast.acted()
    options.pop("device", None)
    return general(TARGET_TYPE, *arguments[kind is general :], **options)


@cuda_autocast.nodes(ast.Call, r"partial\(\s*[\w.]*GradScaler")
def _partial_scaler(node: ast.Call, file: File) -> ast.AST | None:
    """Hooks for calls miss a class that is passed on."""
    is_partial = file.name_of(node.func) == "functools.partial" and node.args
    if not is_partial or cuda_autocast.call_hooks.get(file.name_of(node.args[0])) is not _scaler:
        return None
    node.args.insert(0, hook(_scaler))
    return node


half_as_float = Rule("half-as-float", without_cuda=True)


@half_as_float.names("torch.float16", "torch.half")
def _half_type(module: Any, name: str) -> Any:
    """Most CPUs convolve far faster in float32. With this rule, autocast stays off there."""
    if TARGET_TYPE != "cpu" or not lacks_cuda():
        return getattr(module, name)
    half_as_float.acted()
    return module.float32


@half_as_float.calls(".half")
def _half(method: Any, /, *arguments: Any, **options: Any) -> Any:
    owner: Any = getattr(method, "__self__", None)
    if TARGET_TYPE != "cpu" or not lacks_cuda() or not hasattr(owner, "float"):
        return method(*arguments, **options)
    half_as_float.acted()
    return owner.float()
