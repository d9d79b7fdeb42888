"""A trace gives the right answer on other inputs, or making it raises."""

import io

import pytest
import torch

import anyops.torch
from samples import GRID, SAMPLES
from test_torch import BY_NAME, HAS_CUSTOM_OPS, needs_custom_ops, tensors

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return tuple(self.function(*inputs))


def pyramid(fmap1, fmap2, coords):
    return [anyops.CorrelationPyramid(fmap1, fmap2.repeat(2, 1, 1, 1), 1, 2).lookup(coords)]


def edited_pyramid(fmap1, fmap2, coords):
    head, tail = (anyops.CorrelationPyramid(part, fmap2, 1, 2) for part in fmap1.chunk(2))
    return [head.append(tail).select([1, 0]).pair([0, 1], [1, 1]).lookup(coords)]


def chain(features, coords, weight):
    layers = [anyops.ConvLayer(weight[:4], "regular", 2, relu=True), anyops.ConvLayer(weight, "submanifold")]
    rows, sites = anyops.sparse_conv_chain(features, anyops.Sites(coords, *GRID), layers)
    return [anyops.sparse_to_dense(rows, sites[-1])]


PROGRAMS = {
    **{sample.name: (sample, sample) for sample in SAMPLES},
    "pyramid": (pyramid, BY_NAME["correlation"]),
    "edited_pyramid": (edited_pyramid, BY_NAME["correlation"]),
    "chain": (chain, BY_NAME["sparse_conv-same"]),
}
TRACERS = {
    "jit": lambda model, inputs: torch.jit.trace(model, inputs, check_trace=False),
    "export": lambda model, inputs: torch.export.export(model, inputs, strict=False).module(),
}


def two_sets_of_inputs(sample):
    first = tuple(tensor.detach() for tensor in tensors(sample))
    return first, tuple(tensor.flip(0) for tensor in first[:1]) + tuple(tensor.roll(1, 0) for tensor in first[1:])


@needs_custom_ops
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_trace_is_true(name, tracer):
    function, sample = PROGRAMS[name]
    model, (first, second) = Model(function), two_sets_of_inputs(sample)
    with torch.no_grad():
        traced = TRACERS[tracer](model, first)
        wanted = model(*second)
        assert any(one.shape != other.shape or not one.equal(other) for one, other in zip(wanted, model(*first)))
        torch.testing.assert_close(tuple(traced(*second)), wanted, rtol=1e-4, atol=1e-4)


@needs_custom_ops
@pytest.mark.parametrize("name", ["pyramid", "edited_pyramid"])
def test_a_pyramid_compiles_whole(name):
    function, sample = PROGRAMS[name]
    inputs = tensors(sample)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*inputs), function(*inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("tracer", TRACERS if HAS_CUSTOM_OPS else ["jit"])
def test_a_pyramid_from_before_the_trace_is_refused(tracer):
    (fmap1, _, coords), _ = two_sets_of_inputs(BY_NAME["correlation"])
    earlier = anyops.CorrelationPyramid(fmap1, fmap1, 1, 2)
    with pytest.raises(RuntimeError, match="trac"):
        TRACERS[tracer](Model(lambda coords: [earlier.lookup(coords)]), (coords,))


@pytest.mark.parametrize("name", ["roi_align", "nms", "pyramid", "chain"])
def test_onnx_export_writes_no_constant(name):
    function, sample = PROGRAMS[name]
    by_tracing = {"dynamo": False} if HAS_CUSTOM_OPS else {}
    with torch.no_grad(), pytest.raises(RuntimeError, match="anyops"):
        torch.onnx.export(Model(function), two_sets_of_inputs(sample)[0], io.BytesIO(), **by_tracing)
