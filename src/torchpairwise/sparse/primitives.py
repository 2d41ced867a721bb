"""The three 2-D products that all others reduce to. Their derivatives are such products again.

The factors of each are both float32 or both float64.
"""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch
from torch import Tensor

from .. import backends
from ..backends import Settings
from ..backends.cpu.sparse import csr
from ..dispatch import is_differentiated, is_plain
from ..formula.graph import COLUMN, PAIR, ROW, Space, fold, operand
from ..formula.program import Output, Program, serialize
from .pattern import Pattern, is_compiled, runs

# How many products of two entries are in memory at once.
MOST_PRODUCTS = 2**21


def _as_csr(pattern: Pattern, values: Tensor) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        shape = pattern.height, pattern.width
        return torch.sparse_csr_tensor(pattern.starts, pattern.columns, values, shape, check_invariants=False)


class _Bilinear(torch.autograd.Function):
    """Its arguments are a pattern, a back end and two factors."""

    @classmethod
    def of(cls, pattern: Pattern, *factors: Tensor) -> Tensor:
        """Autograd's machinery takes as long as a small product, so a call that can do without does."""
        call = cls.forward if is_plain(factors) and not is_differentiated(factors) else cls.apply
        return call(pattern, backends.choice.name, *factors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.pattern, ctx.backend, *factors = inputs
        ctx.save_for_backward(*factors)
        ctx.save_for_forward(*factors)

    @classmethod
    def vmap(
        cls, info: Any, dims: Any, pattern: Pattern, backend: str, *factors: Tensor
    ) -> tuple[Tensor, int]:
        items = [
            [x] * info.batch_size if dim is None else x.unbind(dim)
            for x, dim in zip(factors, dims[2:], strict=True)
        ]
        return torch.stack([cls.apply(pattern, backend, *item) for item in zip(*items, strict=True)]), 0

    @classmethod
    def jvp(cls, ctx: Any, _: None, __: None, by_a: Tensor, by_b: Tensor) -> Tensor:
        (a, b), call = ctx.saved_tensors, functools.partial(cls.apply, ctx.pattern, ctx.backend)
        return call(by_a, b) + call(a, by_b)


class Product(_Bilinear):
    """The matrix with these `values`, times `dense [K, Q]`."""

    @staticmethod
    def forward(pattern: Pattern, backend: str, values: Tensor, dense: Tensor) -> Tensor:
        if is_compiled(dense, backend):
            return csr.product(pattern.starts, pattern.columns, values, dense)
        with torch.autocast(dense.device.type, enabled=False):
            return _as_csr(pattern, values.detach().contiguous()) @ dense

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        (values, dense), (*_, wants_values, wants_dense) = ctx.saved_tensors, ctx.needs_input_grad
        incoming = incoming.contiguous()
        by_values = Sampled.apply(ctx.pattern, ctx.backend, incoming, dense) if wants_values else None
        return None, None, by_values, _transposed_product(ctx, values, incoming) if wants_dense else None


def _transposed_product(ctx: Any, values: Tensor, dense: Tensor) -> Tensor:
    pattern, order = ctx.pattern.transposed
    return Product.apply(pattern, ctx.backend, values.index_select(0, order), dense)


@functools.cache
def _listed_dot() -> str:
    spaces = Space(PAIR), Space(PAIR), Space(ROW, 0), Space(COLUMN, 0)
    dot = fold("sum", operand(2, spaces[2]) * operand(3, spaces[3]), 0)
    return serialize(Program(spaces, (Output(dot),), "listed"))


class Sampled(_Bilinear):
    """`left [N, Q] @ right [M, Q].T` at the pattern's entries."""

    @staticmethod
    def forward(pattern: Pattern, backend: str, left: Tensor, right: Tensor) -> Tensor:
        if not left.shape[1]:
            return left.new_zeros(len(pattern.columns))
        if is_compiled(left, backend) and left.shape[1] <= csr.LONGEST_SAMPLED:
            return csr.sampled(pattern.starts, pattern.columns, left, right)
        tensors = pattern.rows, pattern.columns, left, right
        return backends.run(_listed_dot(), tensors, (), Settings(left.dtype, 0, backend))[0]

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), (*_, wants_left, wants_right) = ctx.saved_tensors, ctx.needs_input_grad
        by_left = Product.apply(ctx.pattern, ctx.backend, incoming, right) if wants_left else None
        return None, None, by_left, _transposed_product(ctx, incoming, left) if wants_right else None


class SparseProduct(torch.autograd.Function):
    """The values of the product of two sparse matrices. Its pattern is appended to theirs."""

    @staticmethod
    def forward(ctx: Any, patterns: list[Pattern], a: Tensor, b: Tensor) -> Tensor:
        left, right = (_as_csr(p, v.detach()).to_sparse_coo() for p, v in zip(patterns, (a, b), strict=True))
        with torch.autocast(a.device.type, enabled=False):
            result = torch.sparse.mm(left, right).coalesce()
        rows, columns = result.indices()
        patterns.append(Pattern.of_sorted(rows, columns, *result.shape))
        ctx.patterns = patterns
        ctx.save_for_backward(a, b)
        return result.values().clone()

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        # PyTorch's own backward forms `incoming @ b.T` whole, which is far fuller than `a`.
        (left, right, result), (a, b) = ctx.patterns, ctx.saved_tensors
        keys = result.rows * result.width + result.columns
        by_a, by_b = torch.zeros_like(a), torch.zeros_like(b)
        for run in runs(right.lengths[left.columns], MOST_PRODUCTS):
            in_a, in_b = right.entries_in(left.columns[run])
            in_a += run.start
            slopes = incoming[torch.searchsorted(keys, left.rows[in_a] * result.width + right.columns[in_b])]
            by_a.index_add_(0, in_a, slopes * b[in_b])
            by_b.index_add_(0, in_b, slopes * a[in_a])
        return None, by_a, by_b
