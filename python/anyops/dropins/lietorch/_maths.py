"""Similarities `p ↦ s·R(q)·p + t`, of which every group here is a subgroup. Ordinary autograd differentiates them.

Nothing on the way of SO3 and SE3 multiplies matrices, so autocast and TF32 leave them alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Parts(NamedTuple):
    """An element `(t, q, s)` or a tangent `(τ, φ, log s)`, with None for what its group lacks."""

    shift: Tensor | None
    turn: Tensor
    scale: Tensor | None

    def joined(self) -> Tensor:
        return torch.cat([part for part in self if part is not None], -1)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.cross(*torch.broadcast_tensors(a, b))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _scaled(v: Tensor, scale: Tensor | None) -> Tensor:
    return v if scale is None else v * scale


def _conjugate(q: Tensor) -> Tensor:
    return torch.cat([-q[..., :3], q[..., 3:]], -1)


def _product(a: Tensor, b: Tensor) -> Tensor:
    (u, p), (v, w) = a.split(3, -1), b.split(3, -1)
    return torch.cat([p * v + w * u + _cross(u, v), p * w - _dot(u, v)], -1)


def _rotate(q: Tensor, p: Tensor) -> Tensor:
    v, w = q.split(3, -1)
    twice = _cross(2 * v, p)
    return torch.addcmul(p, w, twice) + _cross(v, twice)


def _even(square: Tensor, closed: Callable[[Tensor], Tensor], series: Sequence[float]) -> Tensor:
    """An even function of x, given x². Near 0 its closed form cancels or has no gradient, and its series serves."""
    near = square < 1e-3
    small, total = torch.where(near, square, 0.0), torch.full_like(square, series[-1])
    for term in reversed(series[:-1]):
        total = total * small + term
    return torch.where(near, total, closed(torch.where(near, 0.25, square).sqrt()))


def _mean_motion(turn: Tensor, log_scale: Tensor) -> Tensor:
    """The mean of exp(u·M) over u in [0, 1], where M = log s + [φ]×. It is a corner of exp([M, I; 0, 0])."""
    eye = torch.eye(3, dtype=turn.dtype, device=turn.device).expand(*turn.shape[:-1], 3, 3)
    top = torch.cat([log_scale[..., None] * eye + _cross(eye, turn[..., None, :]), eye], -1)
    with torch.autocast(turn.device.type, enabled=False):
        return torch.linalg.matrix_exp(torch.cat([top, torch.zeros_like(top)], -2))[..., :3, 3:]


def normalised(x: Parts) -> Parts:
    return x._replace(turn=x.turn / _dot(x.turn, x.turn).sqrt())


def exp(a: Parts) -> Parts:
    shift, turn, log_scale = a
    square = _dot(turn, turn)
    sine = _even(square, lambda x: (x / 2).sin() / x, (1 / 2, -1 / 48, 1 / 3840, -1 / 645120))
    cosine = _even(square, lambda x: (x / 2).cos(), (1, -1 / 8, 1 / 384, -1 / 46080))
    if shift is not None and log_scale is not None:
        shift = (_mean_motion(turn, log_scale) * shift[..., None, :]).sum(-1)
    elif shift is not None:
        bend = _even(square, lambda x: (x - x.sin()) / x**3, (1 / 6, -1 / 120, 1 / 5040, -1 / 362880))
        across = _cross(turn, shift)
        shift = shift + 2 * sine * sine * across + bend * _cross(turn, across)
    return Parts(shift, torch.cat([sine * turn, cosine], -1), None if log_scale is None else log_scale.exp())


def log(x: Parts) -> Parts:
    shift, log_scale = x.shift, None if x.scale is None else x.scale.log()
    v, w = torch.where(x.turn[..., 3:] > 0, x.turn, -x.turn).split(3, -1)
    turn = v * _even(_dot(v, v), lambda n: 2 * torch.atan2(n, w) / n, (2, 1 / 3, 3 / 20, 5 / 56, 35 / 576))
    if shift is not None and log_scale is not None:
        a, b, c = _mean_motion(turn, log_scale).unbind(-1)
        rows = [_cross(b, c), _cross(c, a), _cross(a, b)]
        shift = torch.cat([_dot(row, shift) for row in rows], -1) / _dot(a, rows[0])
    elif shift is not None:
        series = (1 / 12, 1 / 720, 1 / 30240, 1 / 1209600)
        bend = _even(_dot(turn, turn), lambda x: (1 - x / 2 * (x / 2).cos() / (x / 2).sin()) / (x * x), series)
        across = _cross(turn, shift)
        shift = shift - across / 2 + bend * _cross(turn, across)
    return Parts(shift, turn, log_scale)


def act(x: Parts, point: Tensor, weight: Tensor | None = None) -> Tensor:
    """Moves a point, whose fourth coordinate is `weight`, or 1."""
    turned = _scaled(_rotate(x.turn, point), x.scale)
    return turned if x.shift is None else turned + _scaled(x.shift, weight)


def inverse(x: Parts) -> Parts:
    back = Parts(None, _conjugate(x.turn), None if x.scale is None else 1 / x.scale)
    return back if x.shift is None else back._replace(shift=act(back, -x.shift))


def compose(x: Parts, y: Parts) -> Parts:
    shift = None if y.shift is None else act(x, y.shift)
    return Parts(shift, _product(x.turn, y.turn), None if x.scale is None else _scaled(x.scale, y.scale))


def adjoint(x: Parts, a: Parts) -> Parts:
    turn, shift = _rotate(x.turn, a.turn), None
    if x.shift is not None and a.shift is not None:
        shift = _scaled(_rotate(x.turn, a.shift), x.scale) + _cross(x.shift, turn)
        shift = shift if a.scale is None else shift - a.scale * x.shift
    return Parts(shift, turn, None if a.scale is None else a.scale.expand_as(turn[..., :1]))


def adjoint_transposed(x: Parts, a: Parts) -> Parts:
    back, (shift, turn, scale) = _conjugate(x.turn), a
    if x.shift is not None and shift is not None:
        turn = turn - _cross(x.shift, shift)
        scale = None if scale is None else scale - _dot(x.shift, shift)
        shift = _scaled(_rotate(back, shift), x.scale)
    turn = _rotate(back, turn)
    return Parts(shift, turn, None if scale is None else scale.expand_as(turn[..., :1]))


def tangent_gradient(x: Parts, grad: Parts) -> Parts:
    """From the gradient of L in the numbers of `x`, that of L(exp(ε)·x) in ε."""
    turn, scale = _product(grad.turn, _conjugate(x.turn))[..., :3] / 2, None
    if grad.scale is not None:
        scale = _scaled(grad.scale, x.scale)
    if x.shift is not None and grad.shift is not None:
        turn = turn + _cross(x.shift, grad.shift)
        scale = None if scale is None else scale + _dot(x.shift, grad.shift)
    return Parts(grad.shift, turn, scale)


def ordinary_gradient(x: Parts, grad: Parts) -> Parts:
    """The shortest gradient in the numbers of `x` whose `tangent_gradient` is `grad`."""
    shift, turn, scale = grad
    if x.shift is not None and shift is not None:
        turn = turn - _cross(x.shift, shift)
        scale = None if scale is None else scale - _dot(x.shift, shift)
    if scale is not None and x.scale is not None:
        scale = scale / x.scale
    return Parts(shift, _product(torch.nn.functional.pad(2 * turn, (0, 1)), x.turn), scale)
