"""The `torch_scatter` drop-in, against loops over the rows and against worked answers."""

import math

import pytest
import torch
from torch.testing import assert_close

from anyops.dropins import torch_scatter as ts
from programs import run_replaced

REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}
INDEX = torch.tensor([3, 0, 3, 3, 1, 0])


def seeded(*shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).requires_grad_()


def by_rows(src, index, rows, reduce, empty=0):
    """Reduces along axis 1."""
    members = (src[:, index == row] for row in range(rows))
    return torch.stack([reduce(part, 1) if part.shape[1] else torch.full_like(src[:, 0], empty) for part in members], 1)


def assert_same_with_gradients(got, want, src):
    assert_close(got, want, atol=1e-5, rtol=1e-5)
    grad = seeded(*want.shape)
    assert_close(*(torch.autograd.grad(result, src, grad, retain_graph=True) for result in (got, want)))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_form_reduces_the_rows(name):
    src, ordered = seeded(2, 6, 3), INDEX.sort().values
    for index in INDEX, INDEX.expand(2, 6), INDEX[:, None].expand(2, 6, 3):
        got = ts.scatter(src, index, -2, dim_size=5, reduce=name)
        assert_same_with_gradients(got, by_rows(src, INDEX, 5, REDUCTIONS[name]), src)
    want = by_rows(src, ordered, 4, REDUCTIONS[name])
    assert_same_with_gradients(ts.segment_coo(src, ordered[None], reduce=name), want, src)
    assert_same_with_gradients(ts.segment_csr(src, torch.tensor([[0, 2, 3, 3, 6]]), reduce=name), want, src)
    assert ts.scatter(src[:, :0], INDEX[:0], 1, reduce=name).shape == (2, 0, 3)
    assert_close(ts.scatter(src[:, :0], INDEX[:0], 1, dim_size=2, reduce=name), src.new_zeros(2, 2, 3))


def test_composites():
    src = seeded(2, 6, 3)
    assert_same_with_gradients(ts.scatter_mul(src, INDEX, 1), by_rows(src, INDEX, 4, torch.prod, empty=1), src)
    totals = by_rows(src, INDEX, 4, torch.logsumexp)
    assert_same_with_gradients(ts.scatter_logsumexp(src, INDEX, 1), totals, src)
    assert_same_with_gradients(ts.scatter_log_softmax(src - 2000, INDEX, 1), src - totals[:, INDEX], src)
    assert_same_with_gradients(ts.scatter_softmax(src + 2000, INDEX, 1), (src - totals[:, INDEX]).exp(), src)
    assert_close(ts.scatter_std(src, INDEX, 1), by_rows(src, INDEX, 4, torch.std).nan_to_num(), atol=1e-5, rtol=1e-5)


def test_the_first_of_equal_values_wins_and_nan_never_does():
    src = torch.tensor([-2, math.nan, -1, -1, -math.inf, -5], requires_grad=True)
    values, places = ts.scatter_max(src, INDEX)
    assert values.tolist() == [-5, 0, 0, -1] and places.tolist() == [5, 6, 6, 2]
    values.sum().backward()
    assert src.grad.tolist() == [0, 0, 1, 0, 0, 1]


def test_out_is_written_in_place():
    src, out = torch.tensor([4, 1, 2, 9, 7, -4]), torch.full([4], 2)
    values, places = ts.scatter_min(src, INDEX, out=out)
    assert values is out and out.tolist() == [-4, 2, 2, 2] and places.tolist() == [5, 6, 6, 6]
    assert ts.scatter_add(src, INDEX, out=out) is out and out.tolist() == [-7, 9, 2, 17]
    assert ts.scatter_mean(src, INDEX, out=out) is out and out.tolist() == [-5, 16, 2, 10]
    assert ts.segment_sum_csr(src, torch.tensor([1, 2, 2, 4, 5]), out) is out and out.tolist() == [1, 0, 11, 7]


def test_a_mean_of_many_halves_keeps_counting():
    mean = ts.scatter_mean(torch.full([5000], 30.0).half(), torch.zeros(5000, dtype=torch.long))
    assert mean.dtype == torch.half and mean.item() == 30


def test_gathers_spread_the_rows():
    src, indptr, index = seeded(3, 2), torch.tensor([0, 2, 2, 3]), torch.tensor([0, 0, 2])
    assert_same_with_gradients(ts.gather_csr(src, indptr), src[index], src)
    assert_same_with_gradients(ts.gather_coo(src, index), src[index], src)
    assert ts.segment_max_csr(torch.tensor([1, 5, 3]), indptr)[1].tolist() == [1, 3, 2]


@pytest.mark.parametrize("name", ["scatter_sum", "scatter_mean", "scatter_max", "scatter_softmax", "scatter_std"])
def test_a_trace_follows_the_index_and_a_script_compiles(name):
    function, other = getattr(ts, name), (seeded(2, 6).detach(), INDEX)
    traced = torch.jit.trace(lambda src, index: function(src, index), (torch.ones(2, 3).double(), INDEX[:3] // 3))
    assert_close(traced(*other), function(*other))
    assert_close(torch.jit.script(function)(*other), function(*other))


def test_the_set(tmp_path):
    program = """
        import torch
        import torch_scatter
        from torch_scatter.composite import scatter_softmax
        from torch_scatter.scatter import scatter_add
        from torch_scatter import scatter, segment_csr

        assert scatter_add is torch_scatter.scatter_sum and torch_scatter.__version__ == "2.1.2"
        assert scatter(torch.ones(2), torch.tensor([1, 1])).tolist() == [0, 2]
    """
    run_replaced(tmp_path, "torch_scatter", program)
