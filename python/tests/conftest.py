import logging

import pytest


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
