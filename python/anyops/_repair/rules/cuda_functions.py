"""Stands in for the functions of `torch.cuda`, and for work across GPUs."""

from __future__ import annotations

import ast
import contextlib
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .. import target
from ..rewrite import File, call
from ..rule import Rule
from ..target import TARGET, TARGET_TYPE, is_tensor, lacks_cuda, send

cuda_functions = Rule("cuda-functions", without_cuda=True)


def _synchronize(*_: Any, **__: Any) -> None:
    wait = getattr(getattr(sys.modules["torch"], TARGET_TYPE, None), "synchronize", None)
    if wait:
        wait()


class _Stream(contextlib.nullcontext):
    """All work goes to one queue, so there is nothing to wait for."""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    synchronize = _synchronize

    def wait_stream(self, other: Any = None) -> None:
        pass

    wait = wait_event = wait_stream

    def query(self) -> bool:
        return True


class _Event(_Stream):
    def record(self, stream: Any = None) -> None:
        _synchronize()
        self._time = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return (end._time - self._time) * 1000


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Stream", "current_stream", "default_stream", "device", "stream"), _Stream),
    **dict.fromkeys(("init", "reset_max_memory_allocated", "reset_peak_memory_stats"), lambda *_, **__: None),
    "Event": _Event,
    "current_device": lambda: 0,
    "get_device_capability": lambda device=None: (0, 0),
    "get_device_name": lambda device=None: TARGET,
    "get_device_properties": lambda device=None: SimpleNamespace(name=TARGET, major=0, minor=0, total_memory=0),
    "set_device": lambda device: None,
    "synchronize": _synchronize,
}


def _standing_in(name: str) -> Callable[..., Any]:
    def hook(function: Any, /, *arguments: Any, **options: Any) -> Any:
        # These work without CUDA when given -1 or None, which is how programs say "the CPU".
        is_idle = name in ("device", "set_device", "stream") and arguments in ((-1,), (None,))
        if is_idle or not lacks_cuda():
            return function(*arguments, **options)
        cuda_functions.acted()
        return _FUNCTIONS[name](*arguments, **options)

    return hook


for _name in _FUNCTIONS:
    cuda_functions.calls(f"torch.cuda.{_name}")(_standing_in(_name))


@cuda_functions.calls(".pin_memory", ".record_stream")
def _only_for_cuda(method: Any, /, *arguments: Any, **options: Any) -> Any:
    try:
        return method(*arguments, **options)
    except (RuntimeError, TypeError):
        if not (lacks_cuda() and is_tensor(getattr(method, "__self__", None))):
            raise
    cuda_functions.acted()
    return method.__self__


@cuda_functions.calls(".share_memory_")
def _share_memory(method: Any, /, *arguments: Any, **options: Any) -> Any:
    owner: Any = getattr(method, "__self__", None)
    if TARGET_TYPE == "cpu" or not is_tensor(owner) or owner.device.type != TARGET_TYPE:
        return method(*arguments, **options)
    # As on CUDA, it does nothing.
    cuda_functions.acted()
    return owner


@cuda_functions.calls("torch.histc")
def _histogram(function: Any, /, input: Any, *arguments: Any, **options: Any) -> Any:
    """Only CUDA's counts integers."""
    if not target.was_sent or input.is_floating_point():
        return function(input, *arguments, **options)
    cuda_functions.acted()
    return function(input.cpu().double(), *arguments, **options).to(input)


@cuda_functions.calls("torch.distributed.init_process_group")
def _process_group(function: Any, /, backend: Any = None, *arguments: Any, **options: Any) -> Any:
    if backend == "nccl" and lacks_cuda():
        cuda_functions.acted()
        backend = "gloo"
        options.pop("device_id", None)
    return function(backend, *arguments, **options)


@cuda_functions.calls("torch.nn.parallel.DistributedDataParallel")
def _distributed(kind: Any, /, module: Any, device_ids: Any = None, *arguments: Any, **options: Any) -> Any:
    if device_ids and target.was_sent:
        cuda_functions.acted()
        device_ids = None
        options.pop("output_device", None)
    return kind(module, device_ids, *arguments, **options)


one_gpu = Rule("one-gpu", without_cuda=True)


@one_gpu.calls("torch.cuda.device_count")
def _device_count(count: Any) -> int:
    if not lacks_cuda():
        return count()
    one_gpu.acted()
    return 1


data_parallel = Rule("data-parallel", without_cuda=True)


def _on_one_device(base: Any) -> Any:
    if not lacks_cuda():
        return base

    class DataParallel(base):
        def __init__(self, module: Any, *_: Any, **__: Any) -> None:
            sys.modules["torch"].nn.Module.__init__(self)
            self.module, self.dim = module, 0
            self.output_device = self.src_device_obj = sys.modules["torch"].device(send(data_parallel))
            self.device_ids = [self.output_device]

        def forward(self, *inputs: Any, **options: Any) -> Any:
            return self.module(*inputs, **options)

        def scatter(self, inputs: Any, options: Any, device_ids: Any) -> Any:
            return [inputs], [options]

        def replicate(self, module: Any, device_ids: Any) -> Any:
            return [module]

        def parallel_apply(self, replicas: Any, inputs: Any, options: Any) -> Any:
            return [replicas[0](*inputs[0], **options[0])]

        def gather(self, outputs: Any, output_device: Any) -> Any:
            return outputs[0]

    return DataParallel


@data_parallel.nodes(ast.ClassDef, "DataParallel")
def _subclass(node: ast.ClassDef, file: File) -> ast.AST | None:
    """PyTorch's own class does without a GPU, but leaves a subclass no `device_ids` to walk."""
    names = [file.name_of(base) for base in node.bases]
    if len(names) != 1 or not (names[0].startswith("torch.nn.") and names[0].endswith(".DataParallel")):
        return None
    node.bases = [call(_on_one_device, node.bases[0])]
    return node
