"""What older releases of Python 3, NumPy, Numba, PyYAML and protobuf allowed."""

from __future__ import annotations

import ast
import collections.abc
import functools
import sys
from types import MethodType
from typing import Any

from ..rewrite import File, call
from ..rule import Rule

Rule("collections-abc").restores(
    "collections", {name: functools.partial(getattr, collections.abc, name) for name in collections.abc.__all__}
)

_ALIASES = {"bool": bool, "complex": complex, "float": float, "int": int, "long": int, "object": object, "str": str}
_RENAMED = {"Inf": "inf", "NaN": "nan", "alltrue": "all", "float_": "float64", "infty": "inf", "product": "prod"}
numpy_aliases = Rule("numpy-aliases")
numpy_aliases.restores("numpy", {name: functools.partial(_ALIASES.get, name) for name in _ALIASES})
numpy_aliases.restores(
    "numpy",
    {old: functools.partial(lambda new: getattr(sys.modules["numpy"], new), new) for old, new in _RENAMED.items()},
)

array_as_number = Rule("array-as-number")


@array_as_number.calls("builtins.float", "builtins.int")
def _number(kind: Any, /, *arguments: Any, **options: Any) -> Any:
    try:
        return kind(*arguments, **options)
    except TypeError:
        if len(arguments) != 1 or type(arguments[0]).__name__ != "ndarray" or arguments[0].size != 1:
            raise
    array_as_number.acted()
    return kind(arguments[0].item(), **options)


ragged_choice = Rule("ragged-choice")


@ragged_choice.calls("numpy.random.choice")
def _choice(choice: Any, /, *arguments: Any, **options: Any) -> Any:
    try:
        return choice(*arguments, **options)
    except ValueError as error:
        if "inhomogeneous" not in str(error) or not arguments:
            raise
    ragged_choice.acted()
    items = sys.modules["numpy"].empty(len(arguments[0]), object)
    for index, item in enumerate(arguments[0]):
        items[index] = item
    return choice(items, *arguments[1:], **options)


float_count = Rule("float-count")


def _count(number: Any) -> Any:
    if hasattr(number, "__index__"):
        return number
    float_count.acted()
    return int(number)


@float_count.calls("numpy.linspace")
def _linspace(linspace: Any, /, *arguments: Any, **options: Any) -> Any:
    if "num" in options:
        options["num"] = _count(options["num"])
    return linspace(*arguments[:2], *map(_count, arguments[2:3]), *arguments[3:], **options)


meshgrid_list = Rule("meshgrid-list")


@meshgrid_list.calls("numpy.meshgrid")
def _meshgrid(meshgrid: Any, /, *arguments: Any, **options: Any) -> Any:
    grids = meshgrid(*arguments, **options)
    if isinstance(grids, tuple):
        meshgrid_list.acted()
    return list(grids)


jit_fallback = Rule("jit-fallback")


class _CompiledOrPlain:
    """A Numba function that runs as Python if it does not compile. Compiled callers see the dispatcher's attributes."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = self._function = compiled
        functools.update_wrapper(self, compiled.py_func)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        try:
            return self._function(*arguments, **options)
        except sys.modules["numba"].core.errors.NumbaError:
            if self._function is not self._compiled:
                raise
        self._function = self._compiled.py_func
        jit_fallback.acted(self._function.__code__.co_filename, self._function.__code__.co_firstlineno)
        return self._function(*arguments, **options)


@jit_fallback.calls("numba.jit")
def _jit(jit: Any, /, *arguments: Any, **options: Any) -> Any:
    if options.get("nopython") or options.get("forceobj") or (arguments and not hasattr(arguments[0], "__code__")):
        return jit(*arguments, **options)
    if not arguments:
        return functools.partial(_jit, jit, **options)
    compiled = jit(*arguments, **options)
    return _CompiledOrPlain(compiled) if hasattr(compiled, "py_func") else compiled


yaml_loader = Rule("yaml-loader")


@yaml_loader.calls("yaml.load")
def _yaml(load: Any, /, stream: Any, Loader: Any = None) -> Any:
    """The old default would run any code that the file names."""
    if Loader is None:
        yaml_loader.acted()
    return load(stream, Loader or sys.modules["yaml"].FullLoader)


nvidia_smi = Rule("nvidia-smi")


@nvidia_smi.calls("subprocess.check_output")
def _check_output(check_output: Any, /, *arguments: Any, **options: Any) -> Any:
    try:
        return check_output(*arguments, **options)
    except (FileNotFoundError, sys.modules["subprocess"].CalledProcessError):
        command = arguments[0] if arguments else ""
        words = command.split() if isinstance(command, str) else list(map(str, command))
        queries = [word for word in words if word.startswith("--query-gpu=")]
        if words[:1] != ["nvidia-smi"] or not queries:
            raise
    nvidia_smi.acted()
    zeros = ", ".join("0" for _ in queries[0].split(",")) + "\n"
    return zeros if any(map(options.get, ("encoding", "text", "universal_newlines"))) else zeros.encode()


old_protobuf = Rule("old-protobuf")


def _build_messages(variables: dict[str, Any], serialized: bytes) -> None:
    from google.protobuf import descriptor_pool
    from google.protobuf.internal import builder

    old_protobuf.acted()
    variables["DESCRIPTOR"] = descriptor = descriptor_pool.Default().AddSerializedFile(serialized)
    builder.BuildMessageAndEnumDescriptors(descriptor, variables)
    builder.BuildTopDescriptorsAndMessages(descriptor, variables["__name__"], variables)


def _refuses_old_files() -> bool:
    from google.protobuf import __version__

    return int(__version__.partition(".")[0]) >= 4


@old_protobuf.nodes(ast.Module, r"_descriptor\.FileDescriptor\(")
def _generated_file(node: ast.Module, file: File) -> ast.AST | None:
    """Old `_pb2.py` files build each descriptor by hand, but also hold the serialized one that new files start from."""
    for index, statement in enumerate(node.body):
        keywords = getattr(getattr(statement, "value", None), "keywords", ())
        for serialized in (keyword.value for keyword in keywords if keyword.arg == "serialized_pb"):
            build = ast.Expr(call(_build_messages, ast.Call(ast.Name("globals", ast.Load()), [], []), serialized))
            either = ast.If(call(_refuses_old_files), [build], node.body[index:])
            node.body[index:] = [ast.copy_location(either, statement)]
            return node
    return None
