"""Point clouds far from the origin, whose positions have more digits than float32 has."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._catalog import Op, plain
from ._hosts import Host

# How many of a cloud's points say where it lies, and from how many of its widths out it is moved.
_WITNESSES, _FAR = 9, 16
_COUNTS = {"points": "counts", "queries": "query_counts", "boxes": "box_counts"}


def local_clouds(op: Op, host: Host, inputs: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The positions of a call that has passed its check, in float32, with each far cloud moved to an origin within it.

    It may change `options` to suit.
    """
    library = host.library
    wide = {entry.name: host.as_type(inputs[entry.name], library.float64) + 0 for entry in op.precise}
    if len(wide["points"]) and _may_move(op, host, wide["points"], options):
        given = {name: options.get(_COUNTS[name]) for name in wide}
        counts = {name: np.array([len(wide[name])] if of is None else of, np.int64) for name, of in given.items()}
        # What float32 holds as it is gets the answers of float32.
        is_lossy = sum((abs(host.as_type(rows, host.dtypes[0]) - rows)[:, :3] > 0).sum(0) for rows in wide.values()) > 0
        origins = _origins(host, wide["points"], counts["points"]) * is_lossy
        for name, rows in wide.items():
            rows[:, :3] -= origins[host.adopt(np.repeat(np.arange(len(origins)), counts[name]))]
    return {name: host.as_type(rows, host.dtypes[0]) for name, rows in wide.items()}


def _may_move(op: Op, host: Host, points: Any, options: dict[str, Any]) -> bool:
    """The true origin matters only if it rules some point out."""
    least = plain(op.name, "min_square_norm", options["min_square_norm"]) if "min_square_norm" in options else 0
    if least > 0:
        if host.is_in_graph() or ((points * points).sum(1) < least).any():
            return False
        options["min_square_norm"] = 0.0
    return True


def _origins(host: Host, points: Any, counts: np.ndarray) -> Any:
    library, ends = host.library, np.cumsum(counts)
    # Padding, as zeros or as NaN, may be most of a cloud. Only the other rows are witnesses.
    is_real = library.isfinite(points).all(1) & (points != 0).any(1)
    reals = is_real.cumsum(0)
    reals_before = library.concatenate([reals[:1] * 0, reals])
    before, through = (reals_before[host.adopt(at), None] for at in (ends - counts, ends))
    rows = library.searchsorted(
        reals, before + 1 + (through - before) * host.adopt(np.arange(_WITNESSES)) // _WITNESSES
    )
    witnesses = library.nan_to_num(points[rows.clip(0, len(points) - 1)]) * (through > before)[..., None]

    def median(values: Any) -> Any:
        return (values * (values.argsort(1).argsort(1) == _WITNESSES // 2)).sum(1)

    middle = median(witnesses)
    return middle * (abs(middle) > _FAR * median(abs(witnesses - middle[:, None])))
