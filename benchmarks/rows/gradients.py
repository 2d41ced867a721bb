"""Whole matrices, forward and backward: gradients for both inputs from a dense random upstream gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race, compiled
from benchmarks.rows import broadcast, dot_form
from benchmarks.rows.dense import exact_cdist

SIZE = Size(2048, 2048, 64)


def _both_ways(forward: Callable[[Tensor, Tensor, float], Tensor]) -> Callable[[Problem], Any]:
    """`forward` takes x, y and gamma."""

    def run(problem: Problem) -> tuple[Tensor, ...]:
        x, y = problem.x.detach().requires_grad_(), problem.y.detach().requires_grad_()
        matrix = forward(x, y, problem.gamma)
        return matrix.detach(), *torch.autograd.grad(matrix, (x, y), problem.upstream)

    return run


def _peer(name: str, forward: Callable[[Tensor, Tensor, float], Tensor], *, slow: bool = False) -> Contestant:
    return Contestant(name, _both_ways(forward), slow=slow)


def _dot_euclidean(x: Tensor, y: Tensor) -> Tensor:
    return torch.matmul(*dot_form.factors(x, y)).clamp(min=torch.finfo(x.dtype).tiny).sqrt()


def _dot_rbf(x: Tensor, y: Tensor, gamma: float) -> Tensor:
    return torch.matmul(*dot_form.factors(x, y, -gamma)).exp_()


def _three_products(problem: Problem) -> float:
    """The matrix and the two gradients. Recomputing the matrix in backward is a choice, and earns nothing."""
    return 3 * dot_form.guarded_flops(problem)


ROWS = [
    Race(
        "backward euclidean D=64",
        SIZE,
        ours=_both_ways(lambda x, y, _: tp.euclidean_distances(x, y)),
        peers=(
            _peer("torch.cdist", lambda x, y, _: torch.cdist(x, y)),
            _peer("torch.cdist, exact mode", lambda x, y, _: exact_cdist(x, y), slow=True),
            _peer("torch.compile, dot form", lambda x, y, _: compiled(_dot_euclidean)(x, y), slow=True),
        ),
        oracle=accuracy.with_gradients(accuracy.distances("euclidean"), accuracy.euclidean_slope),
        target=2,
        flops_per_pair=_three_products,
        upstream=True,
    ),
    Race(
        "backward rbf D=64",
        SIZE,
        ours=_both_ways(lambda x, y, gamma: tp.rbf_kernel(x, y, gamma=gamma)),
        peers=(
            _peer("torch.cdist", lambda x, y, gamma: torch.exp(-gamma * torch.cdist(x, y).square())),
            _peer(
                "torch.cdist, exact mode",
                lambda x, y, gamma: torch.exp(-gamma * exact_cdist(x, y).square()),
                slow=True,
            ),
            _peer("torch, dot form", _dot_rbf),
            _peer("torch.compile, dot form", lambda x, y, gamma: compiled(_dot_rbf)(x, y, gamma), slow=True),
        ),
        oracle=accuracy.with_gradients(accuracy.rbf, accuracy.rbf_slope),
        target=4,
        flops_per_pair=_three_products,
        upstream=True,
    ),
    Race(
        "backward manhattan D=64",
        SIZE,
        ours=_both_ways(lambda x, y, _: tp.manhattan_distances(x, y)),
        peers=(
            _peer("torch.cdist", lambda x, y, _: torch.cdist(x, y, p=1)),
            _peer("torch.compile", lambda x, y, _: compiled(broadcast.manhattan)(x, y), slow=True),
        ),
        oracle=accuracy.with_gradients(accuracy.distances("cityblock"), accuracy.manhattan_slope),
        target=8,
        upstream=True,
    ),
]
