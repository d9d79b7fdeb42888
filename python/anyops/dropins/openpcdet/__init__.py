"""The extensions of OpenPCDet, one to a module. Most functions write their results into their last arguments.

A box is `cx cy cz l w h angle`. Sizes that the tensors' shapes repeat are not read.

Our ops search, sample and overlap, while pooling, grouping and interpolation are plain PyTorch. The tests replay a
recorded call of the original for every function but that of `ingroup_inds`, whose order in the original changes between
runs.
"""

# What its build writes in `pcdet.version`, outside a git checkout.
__version__ = "0.6.0+0000000"
