"""spconv's layers and helpers: `v1` is `import spconv` of 1.x, `pytorch` is `spconv.pytorch` of 2.x.

The two lay out their weights differently. `utils` serves both, and needs no PyTorch.

Trained weights depend on some habits of the originals, which we keep:

- A kernel of one tap ignores its stride in 1.x. In 2.x, at stride 1, it reads the weight's memory as `[Cin,Cout]`.
- An `indice_key` with another kernel's shape is an error in 2.x. In 1.x the layer reuses the earlier pairs, with as
  many of its own first taps.
- In max-pool, every input that equals the maximum gets the whole gradient. In a trace or an exported program, only one
  does.

Where a voxel is listed twice, every row gets an output, with itself under a submanifold kernel's centre. A layer
applies its `act_type`, and a whole model that spconv pickled loads.
"""

from __future__ import annotations

import enum

__all__ = ["ConvAlgo"]

# The release whose weight layout `pytorch` has. Repositories branch on it.
__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [2, 3, 8]


class ConvAlgo(enum.Enum):
    """spconv's choice of algorithm. Layers accept it, and it changes nothing."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
    # Those of 1.x.
    Batch = 1
    BatchGemmGather = 2


class Activation:
    """`cumm.tensorview.gemm.Activation`. An enum could not load its pickles, which fill in a bare instance."""

    _NAMES = ("None_", "ReLU", "Sigmoid", "LeakyReLU")
    None_: Activation

    def __init__(self, value: int) -> None:
        self.__setstate__(value)

    def __setstate__(self, value: int) -> None:
        self.value, self.name = value, self._NAMES[value]

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Activation, (self.value,)

    def __eq__(self, other: object) -> bool:
        return self.name == getattr(other, "name", None)

    def __hash__(self) -> int:
        return self.value


for _value, _name in enumerate(Activation._NAMES):
    setattr(Activation, _name, Activation(_value))
