"""spconv's layers and helpers: `v1` is `import spconv` of 1.x, `pytorch` is `spconv.pytorch` of 2.x.

The two lay out their weights differently. `utils` serves both, and needs no PyTorch.
"""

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
