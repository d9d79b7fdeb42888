"""The deformable ops against torchvision's kernel and against `grid_sample`."""

import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import deform_conv2d

import anyops
from anyops.dropins._extension import attention_gradients, conv_gradients

LEVELS = [(4, 5), (2, 3)]
GEOMETRY = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def with_gradients(output, inputs):
    return [output, *torch.autograd.grad(output, inputs, leaves(output.shape)[0].detach().to(output))]


def assert_close(got, wanted):
    torch.testing.assert_close([tensor.cpu() for tensor in got], wanted, rtol=1e-4, atol=1e-4)


def by_grid_sample(value, locations, weights):
    batch, _, heads, depth = value.shape
    planes = value.permute(0, 2, 3, 1).flatten(0, 1).split([height * width for height, width in LEVELS], -1)
    grids, weights = (x.transpose(1, 2).flatten(0, 1).unbind(2) for x in (2 * locations - 1, weights))
    levels = [
        (F.grid_sample(plane.unflatten(2, shape), grid, align_corners=False) * weight[:, None]).sum(-1)
        for shape, plane, grid, weight in zip(LEVELS, planes, grids, weights)
    ]
    return sum(levels).reshape(batch, heads * depth, -1).mT


def attention_inputs():
    return leaves((2, 26, 3, 5), (2, 9, 3, 2, 4, 2), (2, 9, 3, 2, 4))


def conv_inputs():
    """The features, offsets, weight, bias and mask."""
    return leaves((2, 6, 7, 5), (2, 36, 4, 7), (4, 3, 3, 2), (4,), (2, 18, 4, 7))


@pytest.mark.parametrize("cpu", [False, True])
def test_attention_is_grid_sample(device, cpu):
    inputs = attention_inputs()
    value, locations, weights = (tensor.to(device) for tensor in inputs)
    output = anyops.deformable_attention(value, torch.tensor(LEVELS, device=device), locations, weights, cpu=cpu)
    assert_close(with_gradients(output, inputs), with_gradients(by_grid_sample(*inputs), inputs))


@pytest.mark.parametrize("cpu", [False, True])
@pytest.mark.parametrize("is_whole", [False, True])
def test_conv_is_torchvisions_even_at_minus_one(device, cpu, is_whole):
    inputs = conv_inputs()
    if is_whole:
        inputs[1].data.round_()
    *given, mask = (tensor.to(device) for tensor in inputs)
    output = anyops.deform_conv(*given, mask=mask, **GEOMETRY, slope_at_minus_one=True, cpu=cpu)
    wanted = deform_conv2d(*inputs[:4], mask=inputs[4], **GEOMETRY)
    assert_close(with_gradients(output, inputs), with_gradients(wanted, inputs))


def test_each_gradient_can_be_had_alone_and_without_autograd(shaders):
    inputs = dict(zip(("features", "offsets", "weight", "bias", "mask"), conv_inputs()))
    output, *wanted = with_gradients(anyops.deform_conv(**inputs, **GEOMETRY), list(inputs.values()))
    grad_output = leaves(output.shape)[0]
    with torch.no_grad():
        for name, gradient in zip(inputs, wanted):
            found = conv_gradients(grad_output, **inputs, wanted=[name], **GEOMETRY)
            assert list(found) == [name] and found[name].equal(gradient)
        assert list(conv_gradients(grad_output, *list(inputs.values())[:3], **GEOMETRY)) == list(inputs)[:3]

    inputs = attention_inputs()
    output, *wanted = with_gradients(anyops.deformable_attention(inputs[0], LEVELS, *inputs[1:]), inputs)
    with torch.no_grad():
        found = attention_gradients(leaves(output.shape)[0], inputs[0], LEVELS, *inputs[1:])
    assert all(map(torch.equal, found.values(), wanted))
    for index, gradient in enumerate(wanted):
        value, *places = (tensor if at == index else tensor.detach() for at, tensor in enumerate(inputs))
        assert with_gradients(anyops.deformable_attention(value, LEVELS, *places), [inputs[index]])[1].equal(gradient)
    assert {"deform_conv_backward", "deformable_attention_backward"} <= set(shaders)


def test_autocast_lowers_the_product_but_not_the_places():
    features, offsets, weight, _, mask = conv_inputs()
    with torch.autocast("cpu", torch.bfloat16):
        output = anyops.deform_conv(features, offsets, weight, mask=mask, **GEOMETRY)
    lowered = anyops.deform_conv(features.bfloat16(), offsets, weight.bfloat16(), mask=mask, **GEOMETRY)
    assert output.dtype == torch.bfloat16 and output.equal(lowered)


def test_a_second_derivative_by_the_places_is_refused():
    value, locations, weights = attention_inputs()
    output = anyops.deformable_attention(value.detach(), LEVELS, locations, weights)
    (gradient,) = torch.autograd.grad(output.sum(), locations, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (gradient.sum() + locations.sum()).backward()


@pytest.mark.parametrize("levels", [26, [20, 6], [(4, 5, 1), (2, 3, 1)], [(4, 5), (2, 3.5)], [(4, 5), (-2, -3)], []])
def test_bad_levels_are_refused_by_name(levels):
    value, locations, weights = attention_inputs()
    with pytest.raises((TypeError, ValueError), match="level_shapes"):
        anyops.deformable_attention(value, levels, locations, weights)


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="custom ops came with PyTorch 2.4")
def test_level_shapes_may_be_symbolic():
    def attend(maps, locations, weights):
        return anyops.deformable_attention(maps.flatten(2).mT[:, :, None], [maps.shape[2:]], locations, weights)

    compiled = torch.compile(attend, fullgraph=True, dynamic=True, backend="aot_eager")
    for height in (3, 5):
        inputs = torch.rand(1, 2, height, 4), torch.rand(1, 2, 1, 1, 2, 2), torch.rand(1, 2, 1, 1, 2)
        torch.testing.assert_close(compiled(*inputs), attend(*inputs))
