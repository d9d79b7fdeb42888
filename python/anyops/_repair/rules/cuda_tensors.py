"""Puts on another device the tensors that a program puts on "cuda"."""

from __future__ import annotations

import ast
import copy
import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

from .. import target
from ..places import is_users
from ..rewrite import File, call
from ..rule import Rule
from ..target import TARGET, is_cuda, is_tensor, lacks_cuda, send

# By identity, the tensors that the program has moved to "cuda".
_moved: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _is_users(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and is_users(code.co_filename)


cuda_device = Rule("cuda-device", without_cuda=True)


def _move(owner: Any, to: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    result = to(*arguments, **options)
    if is_tensor(owner):
        # A real move copies, and programs write into the result.
        if result is owner and not owner.requires_grad and id(owner) not in _moved:
            result = owner.clone()
        _moved[id(result)] = result
    return result


@cuda_device.calls(".cuda")
def _cuda(method: Any, /, *arguments: Any, **options: Any) -> Any:
    if not lacks_cuda() or _is_users(method):
        return method(*arguments, **options)
    torch = sys.modules["torch"]
    owner = arguments[0] if method in (torch.Tensor.cuda, torch.nn.Module.cuda) else getattr(method, "__self__", None)
    if type(owner).__name__.endswith("Storage"):
        # From a `map_location` function.
        send(cuda_device)
        return owner
    if not hasattr(owner, "to"):
        return method(*arguments, **options)
    # The program's own `to` may be what called `cuda`.
    to = functools.partial(torch.nn.Module.to, owner) if isinstance(owner, torch.nn.Module) else owner.to  # type: ignore[union-attr]
    return _move(owner, to, send(cuda_device), **{key: options[key] for key in options if key == "memory_format"})


@cuda_device.calls(".to", ".to_empty")
def _to(method: Any, /, *arguments: Any, **options: Any) -> Any:
    device = arguments[0] if arguments else options.get("device")
    if not is_cuda(device) or _is_users(method):
        return method(*arguments, **options)
    owner = getattr(method, "__self__", None)
    if type(device) is int and not (is_tensor(owner) or isinstance(owner, sys.modules["torch"].nn.Module)):
        return method(*arguments, **options)
    if arguments:
        return _move(owner, method, send(cuda_device), *arguments[1:], **options)
    return _move(owner, method, **{**options, "device": send(cuda_device)})


def _device_for(device: Any, function: Any = None) -> Any:
    """Other libraries may have a CUDA of their own, and the program's functions are repaired inside."""
    if not is_cuda(device):
        return device
    function = getattr(function, "func", function)
    initialiser = function.__init__ if isinstance(function, type) else None  # type: ignore[misc]
    modules = (getattr(one, "__module__", None) or "" for one in (function, initialiser))
    is_ours = any(module.partition(".")[0] in ("anyops", "torch", "torchvision") for module in modules)
    if function is None or is_ours or is_tensor(getattr(function, "__self__", None)):
        return sys.modules["torch"].device(send(cuda_device))
    return device


def _options_for(options: Any) -> Any:
    return {**options, "device": _device_for(options["device"])} if "device" in options else options


@cuda_device.nodes(ast.Call, r"device\s*=|torch\.[\w.]+\(.*\*\*|\*\*\w*(kw|opt|factory)")
def _device_keyword(node: ast.Call, file: File) -> ast.AST | None:
    is_partial = file.name_of(node.func) == "functools.partial" and node.args
    function = node.args[0] if is_partial else node.func
    name, is_changed = file.name_of(function), False
    # These have hooks of their own, or do without CUDA.
    if getattr(function, "attr", None) in ("to", "to_empty", "cuda") or name.startswith(("torch.amp.", "torch.cuda.")):
        return None
    for keyword in node.keywords:
        if keyword.arg == "device":
            # A dotted name can be evaluated twice.
            keyword.value = call(_device_for, keyword.value, *([copy.deepcopy(function)] if name else []))
        elif keyword.arg is None and name.startswith("torch."):
            keyword.value = call(_options_for, keyword.value)
        else:
            continue
        is_changed = True
    return node if is_changed else None


@cuda_device.nodes(ast.withitem, r"with .*device")
def _default_device(node: ast.withitem, file: File) -> ast.AST | None:
    if file.name_of(getattr(node.context_expr, "func", node)) != "torch.device":
        return None
    node.context_expr = call(_device_for, node.context_expr)
    return node


@cuda_device.calls("torch.Generator", "torch.set_default_device")
def _device_first(function: Any, /, *arguments: Any, **options: Any) -> Any:
    return function(*map(_device_for, arguments), **options)


def _may_pass_for_cuda(tensor: Any) -> Any:
    return tensor.is_cuda or (target.was_sent and is_tensor(tensor) and bool(send(cuda_device)))


@cuda_device.nodes(ast.Attribute, r"assert .*\.is_cuda")
def _asserted_cuda(node: ast.Attribute, file: File) -> ast.AST | None:
    """Elsewhere `is_cuda` stays false, as the program may have a path for the CPU."""
    around = next(one for one in reversed(file.parents) if not isinstance(one, ast.BoolOp))
    return call(_may_pass_for_cuda, node.value) if node.attr == "is_cuda" and isinstance(around, ast.Assert) else None


cpu_copies = Rule("cpu-copies", without_cuda=True)


@cpu_copies.calls(".cpu")
def _cpu(method: Any, /, *arguments: Any, **options: Any) -> Any:
    result = method(*arguments, **options)
    if target.was_sent and is_tensor(result):
        # Another rule may have wrapped the method.
        owner: Any = getattr(getattr(method, "args", [method])[0], "__self__", None)
        if result is owner:
            cpu_copies.acted()
            return owner.clone()
    return result


@cpu_copies.calls(".to")
def _to_cpu(method: Any, /, *arguments: Any, **options: Any) -> Any:
    # Only by name: `x.to(y.device)` may be meant for CUDA.
    if target.was_sent and any(isinstance(one, str) and one == "cpu" for one in (*arguments, *options.values())):
        return _cpu(method, *arguments, **options)
    return method(*arguments, **options)


cuda_types = Rule("cuda-types", without_cuda=True)
_TYPES = [f"{kind}Tensor" for kind in "BFloat16 Bool Byte Char Double Float Half Int Long Short".split()]


class _TensorType:
    """`torch.cuda.FloatTensor` and the like, for a device that has no such types."""

    def __init__(self, on_cpu: Any) -> None:
        self._on_cpu, self.dtype = on_cpu, on_cpu.dtype

    def __call__(self, *arguments: Any) -> Any:
        return self._on_cpu(*arguments).to(TARGET)


@cuda_types.names(*(f"torch.cuda.{name}" for name in _TYPES))
def _tensor_type(module: Any, name: str) -> Any:
    if not lacks_cuda():
        return getattr(module, name)
    on_cpu = getattr(sys.modules["torch"], name)
    cuda_types.acted()
    return on_cpu if TARGET == "cpu" else _TensorType(on_cpu)


def _sending(function: Any) -> Any:
    if lacks_cuda():
        send(cuda_types)
    return function


@cuda_types.nodes(ast.Call, r"torch\.cuda\.\w+Tensor")
def _typed_call(node: ast.Call, file: File) -> ast.AST | None:
    """A program may name these types and never use them."""
    used = node.args[0] if node.args and getattr(node.func, "attr", None) == "type" else node.func
    if file.name_of(used) not in cuda_types.name_hooks:
        return None
    new = call(_sending, used)
    node.func, node.args = (new, node.args) if used is node.func else (node.func, [new, *node.args[1:]])
    return node


@cuda_types.calls(".type", "torch.set_default_tensor_type")
def _type(function: Any, /, *arguments: Any, **options: Any) -> Any:
    kind = arguments[0] if arguments else None
    if isinstance(kind, str) and kind.startswith("torch.cuda.") and lacks_cuda():
        kind = _sending(_tensor_type(None, kind.removeprefix("torch.cuda.")))
        arguments = (kind, *arguments[1:])
    if not isinstance(kind, _TensorType):
        return function(*arguments, **options)
    if function is sys.modules["torch"].set_default_tensor_type:
        sys.modules["torch"].set_default_dtype(kind.dtype)
        return sys.modules["torch"].set_default_device(TARGET)
    return function.__self__.to(TARGET, kind.dtype)


cuda_checkpoints = Rule("cuda-checkpoints", without_cuda=True)


def rewinder(file: Any) -> Callable[[], Any]:
    """What makes a path or an open file ready for a second try."""
    return functools.partial(file.seek, file.tell()) if hasattr(file, "seekable") and file.seekable() else lambda: None


@cuda_checkpoints.calls("torch.load", "torch.jit.load")
def _load(load: Any, /, f: Any, map_location: Any = None, *arguments: Any, **options: Any) -> Any:
    if is_cuda(map_location):
        return load(f, send(cuda_checkpoints), *arguments, **options)
    rewind = rewinder(f)
    try:
        return load(f, *arguments, **options) if map_location is None else load(f, map_location, *arguments, **options)
    except (AssertionError, RuntimeError) as error:
        if "CUDA" not in str(error) or not lacks_cuda():
            raise
    rewind()
    cuda_checkpoints.acted()
    return load(f, TARGET, *arguments, **options)
