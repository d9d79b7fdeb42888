"""What this machine offers, and what it lacks."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._call import Named, execute
from ._catalog import OPS, Op
from ._hosts import Host
from ._places import why_references


def run() -> int:
    """Prints a report, and returns the exit status: 1 unless the ops run and are right."""
    print(f"anyops {_native.__version__}")
    verdicts = []
    try:
        adapters = (
            f"{name}: {'software, ' * is_software}{driver}" for name, is_software, driver in _native.Engine.adapters()
        )
        print("Adapters, best first:", *adapters, sep="\n  ")
        verdicts.append(_test("The ops on the first", Host(_native.Engine.best()), np.asarray))
    except RuntimeError as error:
        print(f"The shaders cannot run on an adapter: {error}")
    if verdicts and (reason := why_references()):
        print(f"Calls on the host's arrays use the references, as {reason}")
    verdicts += _test_cuda()
    return 0 if verdicts and all(verdicts) else 1


def first_sample(op: Op) -> tuple[Named, Named]:
    given, options = _native.samples(op.native)[0]
    arrays = {entry: [array for name, array in given if name == entry.name] or [None] for entry in op.arrays}
    return {entry.name: found if entry.is_list else found[0] for entry, found in arrays.items()}, dict(options)


def _test(subject: str, host: Host, convert: Callable[[Any], Any]) -> bool:
    wrong = []
    for op in (op for op in OPS.values() if op.is_listed):
        inputs, options = first_sample(op)
        wanted = execute(op, Host(None), inputs, options, None)
        for name, given in inputs.items():
            inputs[name] = (
                [*map(convert, given)] if isinstance(given, list) else None if given is None else convert(given)
            )
        for name, got in execute(op, host, inputs, options, None).items():
            if got.shape != wanted[name].shape or not np.allclose(got.tolist(), wanted[name], rtol=1e-4, atol=1e-4):
                wrong.append(f"{name} of {op.name}")
    print(f"{subject} {'DIFFER from' if wrong else 'match'} their references{': ' * bool(wrong)}{', '.join(wrong)}.")
    return not wrong


def _test_cuda() -> list[bool]:
    if importlib.util.find_spec("torch") is None:
        print("PyTorch is not installed, so there are no tensors to test.")
        return []
    import torch

    from ._tensors.hosts import OnStream, open_host

    verdicts = []
    for device in (torch.device("cuda", index) for index in range(torch.cuda.device_count())):
        host = open_host(device, cpu=False)
        way = "stay on their GPU and stream" if isinstance(host, OnStream) else "are copied through the host"
        print(f"Tensors on {device} ({torch.cuda.get_device_name(device)}) {way}.")
        verdicts.append(_test("The ops there", host, lambda array: torch.from_numpy(array).to(device)))
    if not verdicts:
        print("PyTorch has no CUDA GPU. Tensors on other GPUs are copied through the host.")
    return verdicts
