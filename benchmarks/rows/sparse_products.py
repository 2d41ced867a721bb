"""Batched products of sparse and dense matrices."""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks.accuracy import BOUND, Judge
from benchmarks.problem import Size
from benchmarks.race import Contestant, Race

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


def row_lengths(rows: int, mean: float, longest: int, skewed: bool) -> Tensor:
    """Skewed lengths are log-normal: a twentieth of the rows hold nearly half of the entries."""
    rates = torch.empty(rows).log_normal_(0, 1.5) if skewed else torch.ones(rows)
    return torch.poisson(rates / rates.mean() * mean).clamp(max=longest).long()


@dataclass(frozen=True)
class Factors:
    """Each prepared form is built at its first use, which is the untimed check."""

    coo: Tensor  # [B, N, K], coalesced
    dense: Tensor  # [B, K, Q]
    upstream: Tensor  # [B, N, Q]
    is_batched = False

    @cached_property
    def stacked(self) -> tp.sparse.SparseBatch:
        return tp.sparse.stack(self.coo)

    @cached_property
    def block_diagonal(self) -> Tensor:
        (items, rows, columns), (count, height, width) = self.coo.indices(), self.coo.shape
        indices = torch.stack([items * height + rows, items * width + columns])
        shape = count * height, count * width
        return torch.sparse_coo_tensor(indices, self.coo.values(), shape).to_sparse_csr()

    @cached_property
    def block_diagonal_transposed(self) -> Tensor:
        return self.block_diagonal.mT.to_sparse_csr()

    @cached_property
    def shuffled(self) -> Tensor:
        order = torch.randperm(self.coo._nnz())
        return torch.sparse_coo_tensor(self.coo.indices()[:, order], self.coo.values()[order], self.coo.shape)


def _draw(share: float, skewed: bool, size: Size, dtype: torch.dtype) -> Factors:
    (count,), height, width = size.batch, size.n, size.columns
    rows = torch.repeat_interleave(row_lengths(count * height, share * width, width, skewed))
    indices = torch.stack([rows // height, rows % height, torch.randint(width, rows.shape)])
    coo = torch.sparse_coo_tensor(indices, torch.randn(len(rows), dtype=dtype), (count, height, width))
    dense, upstream = (torch.randn(count, length, size.d, dtype=dtype) for length in (width, height))
    return Factors(coo.coalesce(), dense, upstream)


def _oracle(problem: Factors) -> Judge:
    """Judges the last member of the product and, if they follow it, of both gradients."""
    a, b, upstream = (x[-1].to_dense().double() for x in (problem.coo, problem.dense, problem.upstream))

    def parts(a: Tensor, b: Tensor, upstream: Tensor) -> list[Tensor]:
        return [a @ b, (upstream @ b.T)[a != 0], a.T @ upstream]

    exact, sizes = parts(a, b, upstream), parts(a.abs(), b.abs(), upstream.abs())

    def judge(result: Any) -> float:
        errors = [0.0]
        for found, value, size in zip(
            result if isinstance(result, tuple) else [result], exact, sizes, strict=False
        ):
            error = (found.flatten()[found.numel() - value.numel() :] - value.flatten()).abs()
            allowed = BOUND[problem.dense.dtype] * size.flatten()
            errors += torch.where(error == 0, 0, error / allowed).nan_to_num(torch.inf).tolist()
        return max(errors)

    return judge


def _ours_both_ways(problem: Factors) -> tuple[Tensor, ...]:
    values, dense = (x.detach().requires_grad_() for x in (problem.stacked.values, problem.dense))
    product = tp.sparse.bmm(problem.stacked.with_values(values), dense)
    return product.detach(), *torch.autograd.grad(product, (values, dense), problem.upstream)


def _autograd_both_ways(problem: Factors) -> tuple[Tensor, ...]:
    matrix, dense = (
        x.detach().requires_grad_() for x in (problem.block_diagonal, problem.dense.flatten(0, 1))
    )
    product = torch.sparse.mm(matrix, dense, "sum")
    by_matrix, by_dense = torch.autograd.grad(product, (matrix, dense), problem.upstream.flatten(0, 1))
    return product.detach(), by_matrix.values(), by_dense


def _by_hand_both_ways(problem: Factors) -> tuple[Tensor, ...]:
    """With the transpose prepared as well, which holds only while the values do not change."""
    matrix, dense, upstream = (
        problem.block_diagonal,
        problem.dense.flatten(0, 1),
        problem.upstream.flatten(0, 1),
    )
    by_matrix = torch.sparse.sampled_addmm(matrix, upstream, dense.T, beta=0)
    return matrix @ dense, by_matrix.values(), problem.block_diagonal_transposed @ upstream


_BLOCK_DIAGONAL = (
    Contestant("block-diagonal CSR", lambda p: p.block_diagonal @ p.dense.flatten(0, 1)),
    Contestant(
        "block-diagonal CSR, reduce",
        lambda p: torch.sparse.mm(p.block_diagonal, p.dense.flatten(0, 1), "sum"),
    ),
)
_BOTH_WAYS = (
    Contestant("block-diagonal CSR, autograd", _autograd_both_ways),
    Contestant("block-diagonal CSR, by hand", _by_hand_both_ways),
)
# For each: our call, its peers and the target.
_KINDS = {
    "prepared": (lambda p: tp.sparse.bmm(p.stacked, p.dense), _BLOCK_DIAGONAL, 1.3),
    "from COO": (
        lambda p: tp.sparse.bmm(p.coo, p.dense),
        [Contestant("torch.bmm", lambda p: p.coo.bmm(p.dense))],
        4,
    ),
    "from shuffled COO": (
        lambda p: tp.sparse.bmm(p.shuffled, p.dense),
        [Contestant("torch.bmm", lambda p: p.shuffled.bmm(p.dense))],
        4,
    ),
    "forward and backward": (_ours_both_ways, _BOTH_WAYS, 1.3),
}
_FILLS = {
    "0.01%": (1e-4, False),
    "0.1%": (1e-3, False),
    "1%": (1e-2, False),
    "1% skewed": (1e-2, True),
    "10%": (0.1, False),
}

ROWS = [
    Race(
        f"sparse bmm {kind} {name}",
        Size(1024, 1024, 64, (64,)),
        ours,
        peers,
        _oracle,
        target,
        draw=partial(_draw, *fill),
    )
    for kind, (ours, peers, target) in _KINDS.items()
    for name, fill in _FILLS.items()
]
