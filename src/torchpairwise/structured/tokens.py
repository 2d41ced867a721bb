"""Edit distances between sequences of integers."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .. import backends
from ..backends.cpu import edits
from ..streaming.blocks import as_grid
from ..streaming.expression import Expression
from .primitives import broadcast, has_kernels, primitive, processor
from .samples import Parts, Samples, tiled


def _empty(tensors: list[Tensor], *_: object) -> list[Tensor]:
    x_lengths, y_lengths = broadcast(tensors[1::2], (1, 1))
    return [x_lengths.new_empty(*x_lengths.shape, y_lengths.shape[-1])]


@primitive("bool substitutes, str backend", _empty)
def _edit_distances(tensors: list[Tensor], substitutes: bool, backend: str) -> list[Tensor]:
    """`[..., N, M]` from tokens `[..., N, T]`, their lengths, tokens `[..., M, U]` and their lengths."""
    tensors = broadcast(tensors, (2, 1, 2, 1))
    batch = tensors[0].shape[:-2]
    x, x_lengths, y, y_lengths = (t.reshape(math.prod(batch), *t.shape[len(batch) :]) for t in tensors)
    found = edits.distances(x, x_lengths, y, y_lengths, substitutes, processor(backend))
    return [found.view(*batch, *found.shape[1:])]


def _compiled(a: Parts, b: Parts, substitutes: bool) -> Tensor:
    tokens, lengths = as_grid(a[0], b[0], 1), as_grid(a[1], b[1], 0)
    if tokens and lengths:
        return _edit_distances(
            [tokens[0], lengths[0], tokens[1], lengths[1]], substitutes, backends.choice.name
        )[0]
    a, b = ([x[..., None, None, :], n[..., None, None]] for x, n in (a, b))
    return _compiled(a, b, substitutes)[..., 0, 0]


def _row_by_row(a: Parts, b: Parts, substitutes: bool) -> Tensor:
    x, x_lengths, y, y_lengths = broadcast([*a, *b], (1, 0, 1, 0))
    places = torch.arange(y.shape[-1] + 1, device=y.device)
    row = places.expand(*y_lengths.shape, -1)
    for i, token in enumerate(x.unbind(-1)):
        replaced = row[..., :-1] + (y != token[..., None]) * (1 if substitutes else 2)
        reached = torch.cat([row[..., :1] + 1, torch.minimum(row[..., 1:] + 1, replaced)], -1)
        # A run of insertions costs its length.
        row = torch.where(x_lengths[..., None] > i, (reached - places).cummin(-1).values + places, row)
    return row.gather(-1, y_lengths[..., None])[..., 0]


def edit_distances(x: Samples, y: Samples, substitutes: bool) -> Expression:
    compiled = has_kernels(x.tensors[0])
    return tiled(
        x,
        y,
        lambda side: (*side.tensors, side.present.sum(-1)),
        _compiled if compiled else _row_by_row,
        0 if compiled else y.tensors[0].shape[-1] + 1,
        compiled=compiled,
        options={"substitutes": substitutes},
    )
