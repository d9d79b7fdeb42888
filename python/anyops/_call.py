"""One trip to a device or to the references, and the ops that it carries."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, Optional

from . import _capture, _native
from ._catalog import Op
from ._hosts import Host
from ._places import log
from ._wide import Narrowed

Named = dict[str, Any]
# The outputs to give: by default, all that are not made on request.
Wanted = Optional[Sequence[str]]
# An input may be `(index, name)`, for an output of an earlier step.
Step = tuple[_native.Pass, Named, Named, Wanted]
# The names that steps have in the log, where they stand for a public op.
LOGGED_AS: dict[str, str] = {}


def run(host: Host, steps: list[Step], is_trusted: bool = False) -> list[Named]:
    names: list[str] | None = [] if log.isEnabledFor(logging.DEBUG) else None
    cases: list[_native.Captured] | None = [] if _capture.folders else None
    try:
        outputs = _native.run(host, steps, is_trusted, names, cases)
    except Exception as error:
        try:
            _capture.write(cases or [])
        except (ValueError, RuntimeError, OSError) as other:
            # The call's own error matters more. It may also be why: an input was never computed, or the device is lost.
            log.warning("anyops could not capture all of a call that failed: %s", other)
        if isinstance(error, MemoryError) and not isinstance(error, host.out_of_memory):
            raise host.out_of_memory(*error.args) from None
        raise
    if cases:
        _capture.write(cases)
    for name in names or ():
        log.debug("%s ran on %s", LOGGED_AS.get(name, name), host.engine.adapter if host.engine else "the CPU")
    return outputs


def execute(op: Op, host: Host, inputs: Named, options: Named, wanted: Wanted, is_trusted: bool = False) -> Named:
    for entry in op.precise:
        array = inputs[entry.name]
        if array is not None and array.dtype is not host.dtypes[0]:
            try:
                narrowed = Narrowed(op, host, inputs, options)
            except ValueError:
                if _capture.folders:
                    # The call is refused there too, and written.
                    break
                raise
            return narrowed.restore(run(host, [(op.native, narrowed.inputs, narrowed.options, wanted)])[0])
    try:
        return run(host, [(op.native, inputs, options, wanted)], is_trusted)[0]
    except ValueError:
        host.explain(op, inputs)
        raise
