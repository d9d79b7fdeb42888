"""The groups of `lietorch`, in plain PyTorch.

As in the original, the gradient of an element X is a tangent vector: the derivative of L(exp(ε)·X) at ε = 0, followed
by a zero. Each operation converts to ordinary gradients on its way in, and back on its way out.

Only `vec` and `InitFromVec` give ordinary gradients. Unlike the original:

- `Sim3`'s gradients through `exp` and `log` are exact, where it cuts a series short.
- Second derivatives work, and so do gradients through a change of group, such as `SO3(an SE3)`.
- An operation is a dozen or more of PyTorch's kernels, where it has one.

float64 stays float64. The tests compare `SO3`, `SE3` and `Sim3` with recorded values and gradients of the original's
kernels. The original is princeton-vl/lietorch: `pip install lietorch` fetches an unrelated package.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from . import _maths
from ._maths import Parts

__all__ = ["SE3", "SO3", "LieGroup", "LieGroupParameter", "RxSO3", "Sim3", "cat", "stack"]

G = TypeVar("G", bound="LieGroup")


class _ToNumbers(torch.autograd.Function):
    """Copies an element's data, with a unit quaternion if asked. The copy takes ordinary gradients."""

    @staticmethod
    def forward(ctx: Any, group: type[LieGroup], unit: bool, data: Tensor) -> Tensor:
        ctx.group, numbers = group, _maths.normalised(group._element(data)).joined() if unit else data.clone()
        ctx.save_for_backward(numbers)
        return numbers

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:  # type: ignore[override]
        x = _maths.normalised(ctx.group._element(*ctx.saved_tensors))
        tangent = _maths.tangent_gradient(x, ctx.group._element(grad))
        return None, None, torch.nn.functional.pad(tangent.joined(), (0, 1))


class _FromNumbers(torch.autograd.Function):
    """The reverse. It too copies, as callers write into `.data`."""

    @staticmethod
    def forward(ctx: Any, group: type[LieGroup], numbers: Tensor) -> Tensor:
        ctx.group = group
        ctx.save_for_backward(numbers)
        return numbers.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:  # type: ignore[override]
        x = _maths.normalised(ctx.group._element(*ctx.saved_tensors))
        return None, _maths.ordinary_gradient(x, ctx.group._tangent(grad[..., :-1])).joined()


def _tracked(data: Tensor) -> bool:
    return data.requires_grad and torch.is_grad_enabled()


def _shape(sizes: Sequence[Any]) -> tuple[int, ...]:
    return tuple(sizes[0] if sizes and isinstance(sizes[0], (tuple, list)) else sizes)


class LieGroup:
    """A batch of elements. It wraps `data`, whose last axis is `t, q, s` or those that the group has, with no copy."""

    group_name: str
    group_id: int
    manifold_dim: int
    embedded_dim: int
    id_elem: Tensor
    _shifts = _scales = False

    def __init__(self, data: Tensor | LieGroup) -> None:
        """An element of another group keeps the parts that this one has, and gets the identity's for the rest."""
        if type(data) is type(self):
            data = data.data
        elif isinstance(data, LieGroup):
            shift, turn, scale = data._element(data.vec())
            shift = torch.zeros_like(turn[..., :3]) if shift is None else shift
            scale = torch.ones_like(turn[..., :1]) if scale is None else scale
            data = self._of(Parts(shift if self._shifts else None, turn, scale if self._scales else None)).data
        self.data: Tensor = data

    @classmethod
    def _split(cls, tensor: Tensor, what: str, length: int) -> Parts:
        if not torch.jit.is_tracing() and tensor.shape[-1:] != (length,):
            raise ValueError(f"{what} of {cls.group_name} needs a last axis of {length}, but is {list(tensor.shape)}")
        start, end = 3 * cls._shifts, length - cls._scales
        shift, turn, scale = tensor.split([start, end - start, length - end], -1)
        return Parts(shift if cls._shifts else None, turn, scale if cls._scales else None)

    @classmethod
    def _element(cls, numbers: Tensor) -> Parts:
        return cls._split(numbers, "an element", cls.embedded_dim)

    @classmethod
    def _tangent(cls, numbers: Tensor) -> Parts:
        return cls._split(numbers, "a tangent", cls.manifold_dim)

    @classmethod
    def _of(cls: type[G], parts: Parts) -> G:
        return cls.InitFromVec(parts.joined())

    def _read(self) -> Parts:
        if _tracked(self.data):
            return self._element(_ToNumbers.apply(type(self), True, self.data))
        return _maths.normalised(self._element(self.data))

    def _beside(self, other: Tensor) -> tuple[Parts, Tensor]:
        """This element and an operand, in one type."""
        if other.dim() != self.data.dim():
            shapes = f"{list(self.data.shape)} and {list(other.shape)}"
            raise ValueError(f"the operands of {self.group_name} need equal ranks, but are {shapes}")
        dtype = torch.promote_types(self.dtype, other.dtype)
        return self.to(dtype)._read(), other.to(dtype)

    def __repr__(self) -> str:
        return f"{self.group_name}: size={self.shape}, device={self.device}, dtype={self.dtype}"

    @property
    def shape(self) -> torch.Size:
        return self.data.shape[:-1]

    @property
    def tangent_shape(self) -> torch.Size:
        return torch.Size((*self.shape, self.manifold_dim))

    @property
    def device(self) -> torch.device:
        return self.data.device

    @property
    def dtype(self) -> torch.dtype:
        return self.data.dtype

    @classmethod
    def Identity(cls: type[G], *batch_shape: Any, device: Any = None, dtype: Any = None, **_: Any) -> G:
        return cls(cls.id_elem.to(device=device, dtype=dtype).repeat(*_shape(batch_shape), 1))

    @classmethod
    def IdentityLike(cls: type[G], G: LieGroup) -> G:
        return cls.Identity(G.shape, device=G.device, dtype=G.dtype)

    @classmethod
    def Random(cls: type[G], *batch_shape: Any, sigma: Any = 1.0, **options: Any) -> G:
        return cls.exp(sigma * torch.randn(*_shape(batch_shape), cls.manifold_dim, **options))

    @classmethod
    def InitFromVec(cls: type[G], data: Tensor) -> G:
        """An element whose numbers `data` get ordinary gradients."""
        return cls(_FromNumbers.apply(cls, data) if _tracked(data) else data)

    def vec(self) -> Tensor:
        """`data`, to be differentiated as ordinary numbers."""
        return _ToNumbers.apply(type(self), False, self.data) if _tracked(self.data) else self.data

    @classmethod
    def exp(cls: type[G], x: Tensor) -> G:
        return cls._of(_maths.exp(cls._tangent(x)))

    def log(self) -> Tensor:
        """Takes the shorter turn, whatever the quaternion's sign."""
        return _maths.log(self._read()).joined()

    def inv(self: G) -> G:
        return self._of(_maths.inverse(self._read()))

    def mul(self: G, other: LieGroup) -> G:
        x, data = self._beside(other.data)
        return self._of(_maths.compose(x, type(self)(data)._read()))

    def retr(self: G, a: Tensor) -> G:
        """exp(a)·X"""
        return self.exp(a).mul(self)

    def adj(self, a: Tensor) -> Tensor:
        x, a = self._beside(a)
        return _maths.adjoint(x, self._tangent(a)).joined()

    def adjT(self, a: Tensor) -> Tensor:
        x, a = self._beside(a)
        return _maths.adjoint_transposed(x, self._tangent(a)).joined()

    def Jinv(self, a: Tensor) -> Tensor:
        """The inverse left Jacobian at `log()`, times `a`: how `log()` moves under `retr(ε·a)`."""
        a = a.expand(torch.broadcast_shapes(a.shape, self.tangent_shape))
        graph = _tracked(a) or _tracked(self.data)
        return torch.autograd.functional.jvp(lambda step: self.retr(step).log(), torch.zeros_like(a), a, graph)[1]

    def act(self, p: Tensor) -> Tensor:
        """Moves points `[…,3]`, or homogeneous points `[…,4]`."""
        x, p = self._beside(p)
        point, *rest = p.split(3, -1)
        if not torch.jit.is_tracing() and p.shape[-1] not in (3, 4):
            raise ValueError(f"points need a last axis of 3 or 4, but are {list(p.shape)}")
        moved = _maths.act(x, point, *rest)
        return torch.cat([moved, rest[0].expand_as(moved[..., :1])], -1) if rest else moved

    def matrix(self) -> Tensor:
        """`[…,4,4]`"""
        columns = torch.eye(4, dtype=self.dtype, device=self.device)[(None,) * len(self.shape)]
        return type(self)(self.data.unsqueeze(-2)).act(columns).transpose(-1, -2)

    def translation(self) -> Tensor:
        """Where the origin goes, as a homogeneous point `[…,4]`."""
        return self.matrix()[..., 3].contiguous()

    def quaternion(self) -> Tensor:
        return self._read().turn

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, LieGroupParameter):
            other = other.retr()
        if isinstance(other, LieGroup):
            return self.mul(other)
        return self.act(other) if isinstance(other, Tensor) else NotImplemented

    def __getitem__(self: G, index: Any) -> G:
        return type(self)(self.data[index])

    def __setitem__(self, index: Any, item: LieGroup) -> None:
        self.data[index] = item.data

    def view(self: G, dims: Sequence[int]) -> G:
        return type(self)(self.data.view(*dims, self.embedded_dim))

    def unbind(self: G, dim: int = 0) -> list[G]:
        return [type(self)(data) for data in self.data.unbind(dim)]

    def detach(self: G) -> G:
        return type(self)(self.data.detach())

    def to(self: G, *arguments: Any, **options: Any) -> G:
        return type(self)(self.data.to(*arguments, **options))

    def cpu(self: G) -> G:
        return type(self)(self.data.cpu())

    def cuda(self: G) -> G:
        return type(self)(self.data.cuda())

    def float(self: G) -> G:
        return self.to(torch.float32)

    def double(self: G) -> G:
        return self.to(torch.float64)


class SO3(LieGroup):
    """Rotations `qx qy qz qw`."""

    group_name, group_id, manifold_dim, embedded_dim = "SO3", 1, 3, 4
    id_elem = torch.tensor([0.0, 0, 0, 1])


class RxSO3(LieGroup):
    """Rotations with a scale: `q, s`."""

    group_name, group_id, manifold_dim, embedded_dim = "RxSO3", 2, 4, 5
    id_elem = torch.tensor([0.0, 0, 0, 1, 1])
    _scales = True


class SE3(LieGroup):
    """Rigid motions `t, q`."""

    group_name, group_id, manifold_dim, embedded_dim = "SE3", 3, 6, 7
    id_elem = torch.tensor([0.0, 0, 0, 0, 0, 0, 1])
    _shifts = True

    def scale(self, s: Tensor) -> SE3:
        """Multiplies the translation."""
        shift, turn = self.data.split([3, 4], -1)
        return SE3(torch.cat([shift * s.unsqueeze(-1), turn], -1))


class Sim3(LieGroup):
    """Similarities `t, q, s`, which act as s·R·p + t."""

    group_name, group_id, manifold_dim, embedded_dim = "Sim3", 4, 7, 8
    id_elem = torch.tensor([0.0, 0, 0, 0, 0, 0, 1, 1])
    _shifts = _scales = True


class LieGroupParameter(Tensor):
    """A tangent of zeros at `group`. An optimiser's `add_` moves the element instead."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    group: LieGroup

    def __new__(cls, group: LieGroup, requires_grad: bool = True) -> LieGroupParameter:
        return Tensor._make_subclass(cls, group.data.new_zeros(group.tangent_shape), requires_grad)

    def __init__(self, group: LieGroup, requires_grad: bool = True) -> None:
        self.group = group

    def retr(self) -> LieGroup:
        return self.group.retr(self.as_subclass(Tensor))

    def log(self) -> Tensor:
        return self.retr().log()

    def inv(self) -> LieGroup:
        return self.retr().inv()

    def adj(self, a: Tensor) -> Tensor:
        return self.retr().adj(a)

    def add_(self, update: Tensor, alpha: Any = 1) -> LieGroupParameter:  # type: ignore[override]
        self.group = self.group.retr(alpha * update)
        return self

    def __mul__(self, other: Any) -> Any:
        return self.retr() * other

    def __getitem__(self, index: Any) -> Any:
        return self.retr()[index]


def cat(group_list: Sequence[G], dim: int) -> G:
    return type(group_list[0])(torch.cat([group.data for group in group_list], dim))


def stack(group_list: Sequence[G], dim: int) -> G:
    return type(group_list[0])(torch.stack([group.data for group in group_list], dim))
