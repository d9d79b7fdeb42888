"""The sum of tensors with different sites, and the hash table."""

from __future__ import annotations

import torch
from torch import Tensor

from .._tracing import refuse_tracing
from ._rows import cell_numbers, first_rows, sum_rows
from ._tensor import SparseConvTensor

__all__ = ["HashTable", "sparse_add"]


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum on the union of the sites. The rows of the longest tensor come first, in their order.

    If it has every site, its `indice_dict` still holds, and an inverse convolution can follow.
    """
    refuse_tracing("sparse_add's choice of the longest tensor")
    kinds = [(one.batch_size, list(one.spatial_shape), one.features.shape[1]) for one in tens]
    if not kinds or any(kind != kinds[0] for kind in kinds):
        raise ValueError(f"sparse_add needs one batch_size, spatial_shape and number of channels, but has {kinds}")
    longest, *_ = parts = sorted(tens, key=lambda one: -one.indices.shape[0])
    coords = torch.cat([one.indices for one in parts])
    kept, targets = first_rows(cell_numbers(coords, longest.spatial_shape)).unique(return_inverse=True)
    features = sum_rows(torch.cat([one.features for one in parts]), targets, len(kept))
    if torch.equal(coords[kept], longest.indices):
        return longest.replace_feature(features)
    return SparseConvTensor(features, coords[kept], longest.spatial_shape, longest.batch_size)


class HashTable:
    """A map from numbers to numbers, which is kept sorted by key and never fills up."""

    def __init__(
        self, device: torch.device, key_dtype: torch.dtype, value_dtype: torch.dtype, max_size: int = -1
    ) -> None:
        self.key_dtype, self.value_dtype, self.is_cpu = key_dtype, value_dtype, device.type == "cpu"
        self._keys, self._values = (torch.empty(0, dtype=dtype, device=device) for dtype in (key_dtype, value_dtype))

    def _check(self, keys: Tensor, values: Tensor | None) -> Tensor:
        refuse_tracing("a HashTable")
        values = torch.zeros_like(keys, dtype=self.value_dtype) if values is None else values
        if (keys.dtype, values.dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"the table maps {self.key_dtype} to {self.value_dtype}, not {keys.dtype} to {values.dtype}"
            )
        if keys.dim() != 1 or values.shape != keys.shape:
            raise ValueError(f"keys and values must both be [N], but are {list(keys.shape)} and {list(values.shape)}")
        return values

    def _merge(self, keys: Tensor, values: Tensor, replaces: bool) -> None:
        order = slice(None, None, -1 if replaces else 1)
        keys, rows = torch.cat([self._keys, keys][order]).sort(stable=True)
        self._keys, counts = keys.unique_consecutive(return_counts=True)
        self._values = torch.cat([self._values, values][order])[rows[counts.cumsum(0) - counts]]

    def insert(self, keys: Tensor, values: Tensor | None = None) -> None:
        """As in spconv, a key that is already there gets the new value only on a GPU."""
        self._merge(keys, self._check(keys, values), values is not None and not self.is_cpu)

    def query(self, keys: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Fills in the values, and tells which keys are absent."""
        values, keys = self._check(keys, values), keys.contiguous()
        places = torch.searchsorted(self._keys, keys)
        found = places != torch.searchsorted(self._keys, keys, right=True)
        values[found] = self._values[places[found]]
        return values, ~found

    def insert_exist_keys(self, keys: Tensor, values: Tensor) -> Tensor:
        """Replaces the values of the keys that are there. Gives 1 for each of the others."""
        values, absent = self._check(keys, values), self.query(keys)[1]
        self._merge(keys[~absent], values[~absent], True)
        return absent.byte()

    def assign_arange_(self) -> Tensor:
        """Numbers the keys from 0, and gives their count."""
        self._values = torch.arange(len(self._keys), dtype=self.value_dtype, device=self._keys.device)
        return self.items()[2]

    def items(self, max_size: int = -1) -> tuple[Tensor, Tensor, Tensor]:
        """The keys, their values, and their count."""
        return self._keys.clone(), self._values.clone(), torch.tensor([len(self._keys)], device=self._keys.device)
