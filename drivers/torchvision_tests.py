"""Runs torchvision's own tests of its ROI ops, NMS and deformable convolution under our set. Only `test/` is needed.

With the tests of 0.25 and torchvision 0.26, it passes on lavapipe with CPU tensors, on Python 3.11 and PyTorch 2.10.
Every gradcheck there is in float64 and so reaches torchvision's kernels. Our own tests compare the gradients.
"""

import shutil

from common import Checkout, copy_of_checkout
from detectors import run_tests

CLASSES = "TestRoiPool TestRoIAlign TestMultiScaleRoIAlign TestNMS TestDeformConv TestBoxIou"
TESTS = f"""
import pytest, torch
from test_ops import {CLASSES.replace(" ", ", ")}

# Ours refuse the same inputs with other types of error, and in other words.
raises = pytest.raises
pytest.raises = lambda kind, **_: raises((kind, ValueError))

# We have no quantized tensors.
for tests in (TestRoIAlign, TestNMS):
    for name in [name for name in vars(tests) if "test_qroi" in name or "test_qnms" in name]:
        delattr(tests, name)

# The original is in float64, which the set leaves to torchvision.
class TestDeformConvInFloat32(TestDeformConv):
    dtype = torch.float32

for name in dir(TestDeformConv):
    if name.startswith("test_") and name not in ("test_forward", "test_wrong_sizes"):
        setattr(TestDeformConvInFloat32, name, None)
"""


def drive(checkout: Checkout) -> None:
    # The installed package is the one to test.
    shutil.rmtree(checkout.root / "torchvision", ignore_errors=True)
    checkout.write("test/test_under_anyops.py", TESTS)
    command = "--replace torchvision --no-repairs -m pytest -q test/test_under_anyops.py"
    run_tests(checkout, command, "roi_align roi_pool nms box_iou deform_conv")


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
