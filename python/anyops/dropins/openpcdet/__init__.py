"""The extensions of OpenPCDet, one to a module. Most functions write their results into their last arguments.

A box is `cx cy cz l w h angle`. Sizes that the tensors' shapes repeat are not read.
"""

# What its build writes in `pcdet.version`, outside a git checkout.
__version__ = "0.6.0+0000000"
