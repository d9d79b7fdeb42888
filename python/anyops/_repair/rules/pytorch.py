"""What older releases of PyTorch and torchvision allowed."""

from __future__ import annotations

import ast
import copy
import functools
import importlib
import io
import pickle
import sys
import tokenize
from collections.abc import Iterator
from typing import Any

from ..rewrite import File, call
from ..rule import Rule
from ..target import is_tensor
from .cuda_tensors import rewinder

async_keyword = Rule("async-keyword")


@async_keyword.text
def _rename_async(source: str, path: str) -> str:
    lines = io.StringIO(source).readlines()
    try:
        tokens = list(tokenize.generate_tokens(iter(lines).__next__))
    except (SyntaxError, tokenize.TokenError):
        return source
    for token, following in reversed(list(zip(tokens, tokens[1:]))):
        if token.string == "async" and following.string not in ("def", "for", "with"):
            row, column = token.start
            lines[row - 1] = f"{lines[row - 1][:column]}non_blocking{lines[row - 1][token.end[1] :]}"
            async_keyword.acted(path, row)
    return "".join(lines)


plain_checkpoints = Rule("plain-checkpoints")


def _plain_types() -> list[Any]:
    import argparse

    import numpy as np

    makers = {"scalar": np.float64().__reduce__()[0], "_reconstruct": np.empty(0).__reduce__()[0]}
    named = [(maker, f"numpy.{core}.multiarray.{name}") for name, maker in makers.items() for core in ("core", "_core")]
    return [argparse.Namespace, np.ndarray, np.dtype, *named, *{type(np.dtype(code)) for code in "?bhilqBHILQefdFDSU"}]


@plain_checkpoints.calls("torch.load")
def _load(load: Any, /, f: Any, *arguments: Any, **options: Any) -> Any:
    """The restricted unpickler stays on, and learns only types that hold data."""
    rewind, serialization = rewinder(f), sys.modules["torch"].serialization
    try:
        return load(f, *arguments, **options)
    except pickle.UnpicklingError:
        if "weights_only" in options or not hasattr(serialization, "safe_globals"):
            raise
    rewind()
    with serialization.safe_globals([one for one in _plain_types() if one not in serialization.get_safe_globals()]):
        loaded = load(f, *arguments, **options)
    plain_checkpoints.acted()
    return loaded


forked_workers = Rule("forked-workers")


def _workers(count: Any, loader: Any) -> Any:
    """Old loaders hold lambdas, and old scripts have no main guard, so their workers cannot be spawned."""
    import multiprocessing

    data = sys.modules.get("torch.utils.data")
    if not (count and data and isinstance(loader, type) and issubclass(loader, data.DataLoader)):
        return count
    if multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0] == "fork":
        return count
    forked_workers.acted()
    if sys.platform != "linux":
        return 0
    multiprocessing.set_start_method("fork")
    return count


@forked_workers.nodes(ast.keyword, "num_workers")
def _workers_keyword(node: ast.keyword, file: File) -> ast.AST | None:
    around = file.parents[-1]
    if node.arg != "num_workers" or not isinstance(around, ast.Call) or not file.name_of(around.func):
        return None
    if any(one.arg in ("multiprocessing_context", "persistent_workers", "prefetch_factor") for one in around.keywords):
        return None
    node.value = call(_workers, node.value, copy.deepcopy(around.func))
    return node


byte_masks = Rule("byte-masks")


def _with_mask_at(place: int) -> Any:
    def hook(function: Any, /, *arguments: Any, **options: Any) -> Any:
        if len(arguments) > place and is_tensor(arguments[place]) and str(arguments[place].dtype) == "torch.uint8":
            byte_masks.acted()
            arguments = (*arguments[:place], arguments[place].bool(), *arguments[place + 1 :])
        return function(*arguments, **options)

    return hook


_MASKED = ("masked_fill", "masked_fill_", "masked_scatter", "masked_scatter_", "masked_select")
byte_masks.calls("torch.where", *(f".{name}" for name in _MASKED))(_with_mask_at(0))
byte_masks.calls(*(f"torch.{name}" for name in _MASKED))(_with_mask_at(1))

scheduler_verbose = Rule("scheduler-verbose")


@scheduler_verbose.calls("torch.optim.lr_scheduler.ReduceLROnPlateau")
def _scheduler(kind: Any, /, *arguments: Any, **options: Any) -> Any:
    import inspect

    if "verbose" in options and "verbose" not in inspect.signature(kind).parameters:
        scheduler_verbose.acted()
        del options["verbose"]
    return kind(*arguments, **options)


model_urls = Rule("model-urls")


def _urls(family: str) -> dict[str, str]:
    members = vars(importlib.import_module(f"torchvision.models.{family}")).items()
    weights = {name.removesuffix("_Weights").lower(): one for name, one in members if name.endswith("_Weights")}
    return {name: one.IMAGENET1K_V1.url for name, one in weights.items()}


for _family in ("alexnet", "densenet", "resnet", "squeezenet", "vgg"):
    model_urls.restores(f"torchvision.models.{_family}", {"model_urls": functools.partial(_urls, _family)})

first_of_scalar = Rule("first-of-scalar")


def _first(data: Any) -> Any:
    if is_tensor(data) and data.dim() == 0:
        first_of_scalar.acted()
        return data.item()
    return data[0]


@first_of_scalar.nodes(ast.Subscript, r"\.data\s*\[")
def _data_zero(node: ast.Subscript, file: File) -> ast.AST | None:
    is_data = getattr(node.value, "attr", None) == "data" and isinstance(node.ctx, ast.Load)
    return call(_first, node.value) if is_data and ast.dump(node.slice) == ast.dump(ast.Constant(0)) else None


scalar_as_size = Rule("scalar-as-size")


@scalar_as_size.calls(".new")
def _new(method: Any, /, *arguments: Any, **options: Any) -> Any:
    """Indexing used to give a number, which `new` takes for a size."""
    if len(arguments) == 1 and is_tensor(arguments[0]) and is_tensor(getattr(method, "__self__", None)):
        if arguments[0].dim() == 0 and not arguments[0].is_floating_point():
            scalar_as_size.acted()
            arguments = (int(arguments[0]),)
    return method(*arguments, **options)


packed_pair = Rule("packed-pair")


@functools.cache
def _pair_type(base: Any) -> Any:
    class PackedPair(base):
        """Unpacks as the data and a list of batch sizes."""

        def __iter__(self) -> Iterator[Any]:
            return iter((self.data, self.batch_sizes.tolist()))

        def _replace(self, **changes: Any) -> Any:
            return type(self)(*base(*self[:])._replace(**changes))

    return PackedPair


@packed_pair.calls("torch.nn.utils.rnn.PackedSequence")
def _packed(kind: Any, /, data: Any, batch_sizes: Any = None, *arguments: Any, **options: Any) -> Any:
    if isinstance(batch_sizes, (list, tuple)):
        packed_pair.acted()
        kind, batch_sizes = _pair_type(kind), sys.modules["torch"].tensor(batch_sizes)
    return kind(data, batch_sizes, *arguments, **options)


volatile = Rule("volatile")


@volatile.nodes(ast.keyword, "volatile")
def _volatile(node: ast.keyword, file: File) -> None:
    if node.arg == "volatile" and getattr(node.value, "value", None) is not False:
        volatile.warn(file.path, node.lineno, "volatile= no longer turns gradients off, so they take memory")


empty_by_dim = Rule("empty-by-dim")


@empty_by_dim.nodes(ast.Compare, r"\.dim\(\)")
def _dim_against_zero(node: ast.Compare, file: File) -> None:
    is_dim = isinstance(node.left, ast.Call) and getattr(node.left.func, "attr", None) == "dim"
    if is_dim and ast.dump(node.comparators[0]) == ast.dump(ast.Constant(0)):
        empty_by_dim.warn(file.path, node.lineno, "dim() is no longer 0 for an empty tensor")
