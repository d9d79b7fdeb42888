"""The `lietorch` drop-in, against recorded answers of the original and against matrices."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from anyops.dropins.lietorch import SE3, SO3, LieGroupParameter, RxSO3, Sim3, cat, stack
from programs import run_replaced

# From the CUDA kernels of lietorch e7df865, in float64.
ANSWERS = {name: torch.tensor(array) for name, array in np.load(Path(__file__).with_name("lietorch.npz")).items()}
GROUPS = pytest.mark.parametrize("group", [SO3, RxSO3, SE3, Sim3])
OPERATIONS = {
    "exp": ("a", lambda group, a: group.exp(a).data),
    "log": ("X", lambda group, x: group(x).log()),
    "inv": ("X", lambda group, x: group(x).inv().data),
    "mul": ("X Y", lambda group, x, y: (group(x) * group(y)).data),
    "retr": ("X a", lambda group, x, a: group(x).retr(a).data),
    "adj": ("X b", lambda group, x, b: group(x).adj(b)),
    "adjT": ("X b", lambda group, x, b: group(x).adjT(b)),
    "act3": ("X p3", lambda group, x, p: group(x) * p),
    "act4": ("X p4", lambda group, x, p: group(x) * p),
    "matrix": ("X", lambda group, x: group(x).matrix()),
}


def seeded(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("dtype, tolerance", [(torch.float64, 1e-8), (torch.float32, 2e-5)])
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("group", [SO3, SE3, Sim3])
def test_values_and_gradients_are_the_originals(group, operation, dtype, tolerance):
    names, call = OPERATIONS[operation]
    prefix = f"{group.group_name}.{operation}"
    inputs = {name: ANSWERS[f"{group.group_name}.{name}"].to(dtype, copy=True) for name in names.split()}
    with torch.autocast("cpu"):
        output = call(group, *(tensor.requires_grad_() for tensor in inputs.values()))
    assert_close(output, ANSWERS[f"{prefix}.output"].to(dtype), atol=tolerance, rtol=tolerance)
    # The original only approximates Sim3's gradients through exp and log, so those are not recorded.
    for name in (name for name in inputs if f"{prefix}.grad_{name}" in ANSWERS):
        (grad,) = torch.autograd.grad(output, inputs[name], ANSWERS[f"{prefix}.grad_output"].to(dtype), True)
        assert_close(grad, ANSWERS[f"{prefix}.grad_{name}"].to(dtype), atol=tolerance, rtol=tolerance)


@GROUPS
@pytest.mark.parametrize("size", [0, 1e-9, 1e-4, 0.018, 0.04, 0.9])
def test_log_undoes_exp_with_gradients_at_every_size(group, size):
    a = (size * seeded(4, group.manifold_dim)).requires_grad_()
    back, grad = group.exp(a).log(), seeded(4, group.manifold_dim, seed=1)
    assert_close(back, a, atol=1e-12, rtol=1e-10)
    assert_close(torch.autograd.grad(back, a, grad)[0], grad, atol=1e-9, rtol=1e-9)


@GROUPS
def test_first_and_second_derivatives_match_differences(group):
    x, point = group.exp(seeded(1, group.manifold_dim) / 2), seeded(1, 3)

    def chain(a):
        moved = x.retr(a)
        return torch.cat([(moved * moved.inv().retr(a)).log(), moved * point, moved.adjT(a), moved.vec()], -1)

    a = (seeded(1, group.manifold_dim, seed=1) / 2).requires_grad_()
    assert torch.autograd.gradcheck(chain, a, fast_mode=True)
    assert torch.autograd.gradgradcheck(chain, a, fast_mode=True)


@GROUPS
def test_numbers_get_ordinary_gradients(group):
    numbers = group.exp(seeded(2, group.manifold_dim)).data.requires_grad_()
    assert torch.autograd.gradcheck(lambda v: group.InitFromVec(v).matrix(), numbers)


@GROUPS
def test_operands_broadcast_as_matrices_do(group):
    x, y = (group.exp(seeded(*shape, group.manifold_dim, seed=shape[0])) for shape in [(3, 1), (1, 2)])
    a = seeded(1, 2, group.manifold_dim) / 4
    assert_close((x * y).matrix(), x.matrix() @ y.matrix())
    assert_close(group.exp(x.adj(a)).matrix(), x.matrix() @ group.exp(a).matrix() @ x.inv().matrix())
    assert_close((x.adjT(a) * a.flip(-1)).sum(-1), (a * x.adj(a.flip(-1))).sum(-1))
    assert_close(x.Jinv(a), (x.retr(1e-6 * a).log() - x.retr(-1e-6 * a).log()) / 2e-6)
    assert (x[:0] * y).log().shape == (0, 2, group.manifold_dim)


def test_data_is_shared_and_results_may_be_written_into():
    poses = SE3.Identity(1, 3, dtype=torch.float64).data
    SE3(poses)[0, 1] = SE3.exp(seeded(6))
    assert_close(poses[0, 1], SE3.exp(seeded(6)).data)

    a = seeded(3, 6).requires_grad_()
    relative = SE3.exp(a).inv()
    relative.data[0] = SE3.id_elem
    (relative * seeded(3, 3)).sum().backward()
    assert not a.grad[0].any() and a.grad[1:].any(-1).all()


def test_groups_convert_and_join():
    x = SE3.exp(seeded(2, 6))
    assert_close(Sim3(x).matrix(), x.matrix())
    assert_close(SE3(SO3(x)).matrix()[:, :3, :3], x.matrix()[:, :3, :3])
    assert_close(x.scale(torch.tensor([2.0, 2.0])).translation()[:, :3], 2 * x.data[:, :3])
    assert cat([x, SE3.IdentityLike(x)], 0).shape == (4,) and stack([x, x, x], 1).shape == (2, 3)


def test_an_optimiser_moves_a_parameter():
    goal, pose = SE3.exp(seeded(1, 6) / 4), LieGroupParameter(SE3.Identity(1, dtype=torch.float64))
    optimiser = torch.optim.SGD([pose], lr=0.3)
    for _ in range(20):
        optimiser.zero_grad()
        (pose * goal.inv()).log().square().sum().backward()
        optimiser.step()
    assert_close(pose.group.data, goal.data, atol=1e-6, rtol=0)


def test_a_trace_follows_its_inputs():
    def move(a, points):
        return SE3.exp(SE3.exp(a).inv().log()) * points

    traced = torch.jit.trace(move, (torch.zeros(2, 6), torch.ones(2, 4)))
    other = seeded(5, 6).float(), seeded(5, 4).float()
    assert_close(traced(*other), move(*other))


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="a tangent of SE3 needs a last axis of 6"):
        SE3.exp(torch.zeros(2, 7))
    with pytest.raises(ValueError, match="equal ranks"):
        SE3.Identity(2) * torch.zeros(2, 2, 3)
    with pytest.raises(ValueError, match="3 or 4"):
        SE3.Identity(2) * torch.zeros(2, 6)


def test_the_set(tmp_path):
    program = """
        import lietorch
        from lietorch.groups import SE3

        assert lietorch.cat([SE3.Identity(1), lietorch.SE3.Identity((2,))], 0).data.shape == (3, 7)
    """
    run_replaced(tmp_path, "lietorch", program, {"lietorch/__init__.py": "import lietorch_backends"})
