"""The functions of `torch_scatter` 2.1, in plain PyTorch.

`scatter_*` reduce `src` along `dim` into the rows that `index` names. `segment_*_coo` do so along the last axis of a
sorted `index`, and `segment_*_csr` between the offsets in `indptr`. A row where nothing lands is 0, or 1 for a product.

Of equal values the first wins a min or max, on every device. Means of half-precision values are summed in float32, and
float64 stays float64. The segment forms scatter too, so on a GPU their sums repeat to the bit only under
`torch.use_deterministic_algorithms(True)`. There is no `torch.ops.torch_scatter`.
"""

# TorchScript compiles these functions, as it does the originals, and its older versions cannot read `X | None`.
from typing import Optional

import torch
from torch import Tensor

__version__ = "2.1.2"


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`. One axis lies along `dim`; several are the first ones."""
    before = dim % other.dim() if src.dim() == 1 else 0
    for axis in range(other.dim() - src.dim()):
        src = src.unsqueeze(0 if axis < before else -1)
    return src.expand_as(other)


def _largest(values: Tensor, least: int) -> int:
    largest = torch.cat([values.flatten(), values.new_full([1], least)]).max()
    if not torch.jit.is_scripting() and torch.jit.is_tracing():
        # A trace would keep a number as a constant.
        return largest  # type: ignore[return-value]
    return largest.item()  # type: ignore[return-value]


def _filled(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int], value: int) -> Tensor:
    shape = list(src.shape)
    shape[dim] = _largest(index, -1) + 1 if dim_size is None else dim_size
    return src.new_full(shape, value)


def _counts(index: Tensor, out: Tensor, dim: int) -> Tensor:
    """How many values landed in each cell of `out`, as integers: float16 stops counting at 2,048."""
    axis = min(dim % out.dim(), index.dim() - 1)
    return broadcast(scatter_sum(torch.ones_like(index), index, axis, None, out.size(dim)), out, dim)


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    if out is None:
        out = _filled(src, index, dim, dim_size, 0)
    return out.scatter_add_(dim, broadcast(index, src, dim), src)


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    start = _filled(src, index, dim, dim_size, 1) if out is None else out.clone()
    product = start.scatter_reduce(dim, broadcast(index, src, dim), src, "prod")
    return product.clone() if out is None else out.copy_(product)


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    """Integers round down. What `out` holds joins the sum, but not the count."""
    wide = torch.promote_types(src.dtype, torch.float32) if src.is_floating_point() else src.dtype
    total = scatter_sum(src.to(wide), index, dim, None if out is None else out.to(wide, copy=True), dim_size)
    counts = _counts(index, total, dim).clamp(min=1)
    mean = total / counts if total.is_floating_point() else total.div(counts, rounding_mode="floor")
    return mean.to(src.dtype) if out is None else out.copy_(mean)


def _extreme(
    src: Tensor, index: Tensor, dim: int, out: Optional[Tensor], dim_size: Optional[int], largest: bool
) -> tuple[Tensor, Tensor]:
    """As in the original, the first of equal values wins and takes the whole gradient, and NaN never wins."""
    start = _filled(src, index, dim, dim_size, 0) if out is None else out.clone()
    index, values, count = broadcast(index, src, dim), src.detach(), src.size(dim)
    barred = torch.zeros_like(values, dtype=torch.bool)
    if src.is_floating_point():
        worst = float("-inf") if largest else float("inf")
        barred = values.isnan() | (values == worst)
        values = values.masked_fill(barred, worst)
    best = start.detach().scatter_reduce(dim, index, values, "amax" if largest else "amin", include_self=False)
    loses = barred | (values != best.gather(dim, index))
    if out is not None:
        held = start.gather(dim, index)
        loses = loses | ~(values > held if largest else values < held)
    places = broadcast(torch.arange(count, device=src.device), src, dim).masked_fill(loses, count)
    winners = torch.full_like(start, count, dtype=torch.long).scatter_reduce(dim, index, places, "amin")
    padded = torch.cat([src, _filled(src, index, dim, 1, 0)], dim)
    result = torch.where(winners < count, padded.gather(dim, winners), start)
    return result if out is None else out.copy_(result), winners


def scatter_min(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    """The least values, and their places along `dim`: `src.size(dim)` where nothing won."""
    return _extreme(src, index, dim, out, dim_size, False)


def scatter_max(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    """The largest values, and their places along `dim`: `src.size(dim)` where nothing won."""
    return _extreme(src, index, dim, out, dim_size, True)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    if reduce in ["sum", "add"]:
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce in ["min", "max"]:
        return _extreme(src, index, dim, out, dim_size, reduce == "max")[0]
    raise ValueError(f"reduce must be sum, add, mul, mean, min or max, but is {reduce}")


def _exponentials(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's largest value, `src` less that, and each row's sum of the exponentials of those."""
    if not src.is_floating_point():
        raise ValueError("src must hold floats")
    spread = broadcast(index, src, dim)
    peaks = _filled(src, index, dim, dim_size, 0).scatter_reduce(dim, spread, src.detach(), "amax", include_self=False)
    peaks = peaks.masked_fill(peaks.isinf(), 0)
    centred = src - peaks.gather(dim, spread)
    return peaks, centred, scatter_sum(centred.exp(), index, dim, None, peaks.size(dim))


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: Optional[int] = None) -> Tensor:
    _, centred, sums = _exponentials(src, index, dim, dim_size)
    return (centred.exp() / sums.gather(dim, broadcast(index, src, dim))).to(src.dtype)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: Optional[int] = None
) -> Tensor:
    _, centred, sums = _exponentials(src, index, dim, dim_size)
    return (centred - (sums.gather(dim, broadcast(index, src, dim)) + eps).log()).to(src.dtype)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    eps: float = 1e-12,
) -> Tensor:
    """What `out` holds counts as one more value."""
    peaks, _, sums = _exponentials(src, index, dim, dim_size if out is None else out.size(dim))
    empty = sums == 0
    result = (peaks + (sums.masked_fill(empty, 1) + eps).log()).to(src.dtype)
    if out is None:
        return result.masked_fill(empty, 0)
    held = out.clone()
    return out.copy_(torch.where(empty, held, torch.logaddexp(held, result)))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    unbiased: bool = True,
) -> Tensor:
    means = scatter_mean(src, index, dim, None, dim_size if out is None else out.size(dim))
    squares = scatter_sum((src - means.gather(dim, broadcast(index, src, dim))) ** 2, index, dim, out, means.size(dim))
    freedom = (_counts(index, means, dim) - int(unbiased)).clamp(min=1).to(squares.dtype)
    return (squares / (freedom + 1e-6)).sqrt()


def segment_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None, reduce: str = "sum"
) -> Tensor:
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def segment_sum_coo(src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return scatter_min(src, index, index.dim() - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return scatter_max(src, index, index.dim() - 1, out, dim_size)


def gather_coo(src: Tensor, index: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Repeats each row of `src` for the members of its segment."""
    dim, shape = index.dim() - 1, list(src.shape)
    shape[dim] = index.size(dim)
    rows = src.gather(dim, broadcast(index, src.new_empty([]).expand(shape), dim))
    return rows if out is None else out.copy_(rows)


def _segments(indptr: Tensor, count: int) -> Tensor:
    """For `count` places, the segment of each plus 1. Places before the first or after the last get a row each."""
    places = torch.arange(count, device=indptr.device).expand(list(indptr.shape[:-1]) + [count])
    return torch.searchsorted(indptr.contiguous(), places.contiguous(), right=True)


def _inner(rows: Tensor, dim: int, out: Optional[Tensor]) -> Tensor:
    inner = rows.movedim(dim, 0)[1:-1].movedim(0, dim)
    return inner.contiguous() if out is None else out.copy_(inner)


def segment_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None, reduce: str = "sum") -> Tensor:
    """`out` is overwritten."""
    dim = indptr.dim() - 1
    rows = segment_coo(src, _segments(indptr, src.size(dim)), None, indptr.size(dim) + 1, reduce)
    return _inner(rows, dim, out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def _extreme_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor], largest: bool) -> tuple[Tensor, Tensor]:
    dim = indptr.dim() - 1
    rows, winners = _extreme(src, _segments(indptr, src.size(dim)), dim, None, indptr.size(dim) + 1, largest)
    return _inner(rows, dim, out), _inner(winners, dim, None)


def segment_min_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> tuple[Tensor, Tensor]:
    return _extreme_csr(src, indptr, out, False)


def segment_max_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> tuple[Tensor, Tensor]:
    return _extreme_csr(src, indptr, out, True)


def gather_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Repeats each row of `src` for the members of its segment. Places in no segment get 0."""
    dim = indptr.dim() - 1
    index = _segments(indptr, _largest(indptr, 0) if out is None else out.size(dim))
    zeros = _filled(src, index, dim, 1, 0)
    return gather_coo(torch.cat([zeros, src, zeros], dim), index, out)


scatter_add, segment_add_coo, segment_add_csr = scatter_sum, segment_sum_coo, segment_sum_csr
