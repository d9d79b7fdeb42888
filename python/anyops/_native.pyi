from collections.abc import Mapping
from os import PathLike
from typing import Any

from numpy.typing import NDArray

__version__: str

class Value:
    @property
    def dtype(self) -> str | None:
        """None for what is no array."""

    @property
    def shape(self) -> list[int]: ...
    def numpy(self) -> NDArray[Any]: ...

class Engine:
    @staticmethod
    def best() -> Engine: ...
    @staticmethod
    def adapters() -> list[str]: ...
    @property
    def adapter(self) -> str: ...

class Call:
    def __init__(self, engine: Engine | None) -> None: ...
    def put(self, name: str, array: NDArray[Any], dtype: str, channels_last: bool) -> Value: ...
    def run(self, op: str, inputs: Mapping[str, Value], options: dict[str, Any]) -> dict[str, Value]: ...
    def finish(self) -> None: ...

def write_case(
    path: PathLike[str], op: str, options: str, arrays: dict[str, NDArray[Any]], absolute: float, relative: float
) -> None: ...
