import logging
import os

import pytest

# Without it, a machine with no GPU would test the references against themselves.
os.environ["ANYOPS_SHADERS"] = "1"


@pytest.fixture
def shaders():
    """The names of the ops that ran on an adapter during the test."""
    names = []

    class Listener(logging.Handler):
        def emit(self, record):
            op, place = record.args
            if place != "the CPU":
                names.append(op)

    log, listener = logging.getLogger("anyops"), Listener()
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(listener)
    yield names
    log.removeHandler(listener)
    log.setLevel(level)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no CUDA device")
    return torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")
