"""Rows of bits, eight to a byte."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.inputs import as_tensor


class Bits(NamedTuple):
    """A packed sample, as a formula sees it."""

    data: Any
    count: Any


class PackedBits:
    """Boolean samples `[..., N, n_bits]`, held as `uint8_data [..., N, ceil(n_bits / 8)]`.

    The order is that of `numpy.packbits`: the first bit is the highest of the first byte. The data is not
    copied, so it may be a read-only memory map. The bits that fill the last byte must be 0. Indexing selects
    samples.
    """

    def __init__(self, uint8_data: Any, n_bits: int) -> None:
        data, n_bits = as_tensor(uint8_data, "uint8_data"), operator.index(n_bits)
        if data.dtype != torch.uint8:
            raise TypeError(f"uint8_data must be uint8, got {data.dtype}; use pack_bits for unpacked samples")
        if n_bits < 1:
            raise ValueError(f"n_bits must be at least 1, got {n_bits}")
        if data.shape[-1:] != ((n_bits + 7) // 8,):
            raise ValueError(
                f"uint8_data must be [..., {(n_bits + 7) // 8}] for n_bits={n_bits}, got {list(data.shape)}"
            )
        if n_bits % 8 and not data.is_meta and (data[..., -1] & (0xFF >> n_bits % 8)).any():
            raise ValueError(
                f"uint8_data has bits set after the first n_bits={n_bits} of a row; clear them, and pack "
                "with bitorder='big'"
            )
        self.data, self.n_bits = data, n_bits

    @property
    def shape(self) -> torch.Size:
        return torch.Size((*self.data.shape[:-1], self.n_bits))

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def device(self) -> torch.device:
        return self.data.device

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"PackedBits(shape={tuple(self.shape)}, device='{self.device}')"

    def __getitem__(self, index: Any) -> PackedBits:
        index = index if isinstance(index, tuple) else (index,)
        # The last slice claims the bytes, so an index that reaches for single bits has one axis too many.
        return _trusted(self.data[(*index, slice(None))], self.n_bits)

    def to(self, device: torch.device | str) -> PackedBits:
        return _trusted(self.data.to(device=device), self.n_bits)

    def unpack(self) -> Tensor:
        """The samples as a bool tensor."""
        return (self.data[..., None] & _place_values(self.device)).flatten(-2)[..., : self.n_bits] != 0


def _trusted(data: Tensor, n_bits: int) -> PackedBits:
    bits = object.__new__(PackedBits)
    bits.data, bits.n_bits = data, n_bits
    return bits


def _place_values(device: torch.device) -> Tensor:
    return (128 >> torch.arange(8, device=device)).to(torch.uint8)


def pack_bits(x: Any) -> PackedBits:
    """Pack samples `[..., N, D]`, whose nonzero values are true, for the boolean metrics and `tanimoto`."""
    x = as_tensor(x, "x")
    if x.ndim == 0 or x.shape[-1] == 0:
        raise ValueError(f"x must be [..., bits] with at least one bit, got {list(x.shape)}")
    octets = torch.nn.functional.pad(x != 0, (0, -x.shape[-1] % 8)).unflatten(-1, (-1, 8))
    return _trusted((octets * _place_values(x.device)).sum(-1, dtype=torch.uint8), x.shape[-1])
