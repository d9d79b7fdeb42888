"""Runs spconv's own `test/test_conv.py`, whole, under our set. It compares sparse layers with dense ones.

Its 876 layers pass on lavapipe and on the references, with "cuda" sent to the CPU, on PyTorch 2.13.
"""

import shutil

from common import Checkout, copy_of_checkout
from detectors import run_tests

CONFTEST = """
import sys, spconv, sparse_test_utils
sys.modules["spconv.test_utils"] = sparse_test_utils
"""


def drive(checkout: Checkout) -> None:
    # Of the package, only the tests' helpers stay.
    (checkout.root / "spconv/test_utils.py").rename(checkout.root / "test/sparse_test_utils.py")
    shutil.rmtree(checkout.root / "spconv")
    checkout.write("test/conftest.py", CONFTEST)
    command = "--replace spconv -m pytest -q --assert=plain test/test_conv.py"
    run_tests(checkout, command, "sparse_conv sparse_conv_backward sparse_max_pool")


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
