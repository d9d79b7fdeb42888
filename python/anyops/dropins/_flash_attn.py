"""What TRELLIS and Pointcept take from flash-attn, in plain PyTorch 2, for where it cannot be installed.

The only options are `dropout_p` and `softmax_scale`.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0.0, softmax_scale: float | None = None
) -> Tensor:
    """Attention over `[B,L,heads,C]`."""
    q, k, v = (one.transpose(1, 2) for one in (q, k, v))
    # PyTorch 2.0 has no `scale`.
    options: dict[str, Any] = {} if softmax_scale is None else {"scale": softmax_scale}
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout_p, **options)
    return out.transpose(1, 2).contiguous()


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, **options: Any) -> Tensor:
    k, v = kv.unbind(2)
    return flash_attn_func(q, k, v, **options)


def flash_attn_qkvpacked_func(qkv: Tensor, **options: Any) -> Tensor:
    q, k, v = qkv.unbind(2)
    return flash_attn_func(q, k, v, **options)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    **options: Any,
) -> Tensor:
    """Attention over `[N,heads,C]`, within each of the sequences that the offsets delimit."""
    queries, keys = torch.stack([cu_seqlens_q, cu_seqlens_k]).diff().tolist()
    sequences = zip(q[None].split(queries, 1), k[None].split(keys, 1), v[None].split(keys, 1))
    return torch.cat([flash_attn_func(*one, **options)[0] for one in sequences])


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *lengths: Any, **options: Any) -> Tensor:
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(q, k, v, *lengths, **options)


def flash_attn_varlen_qkvpacked_func(qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, **options: Any) -> Tensor:
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, **options)
