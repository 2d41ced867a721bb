"""Exact nearest neighbours, with any index built inside the timed call."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race
from benchmarks.rows import dot_form
from benchmarks.rows.dense import exact_cdist
from benchmarks.rows.prepared import Prepared


def _chunked_torch(k: int, problem: Problem) -> tuple[Tensor, Tensor]:
    left, right = dot_form.factors(problem.x, problem.y)
    chunks = left.split(dot_form.chunk_rows(problem), dim=-2)
    squares, indices = zip(*((chunk @ right).topk(k, largest=False) for chunk in chunks), strict=True)
    return torch.cat(squares, dim=-2).clamp_(min=0).sqrt_(), torch.cat(indices, dim=-2)


def _chunked_exact(k: int, problem: Problem) -> tuple[Tensor, Tensor]:
    """Slow, but it stays accurate far from the origin, where the dot form cancels."""
    chunks = problem.x.split(dot_form.chunk_rows(problem), dim=-2)
    nearest = [exact_cdist(chunk, problem.y).topk(k, largest=False) for chunk in chunks]
    distances, indices = zip(*nearest, strict=True)
    return torch.cat(distances, dim=-2), torch.cat(indices, dim=-2)


def _faiss(k: int, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    squares, indices = faiss.knn(problem.x.numpy(), problem.y.numpy(), k)
    return np.sqrt(squares), indices


def _sklearn(k: int, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(problem.y.numpy())
    return index.kneighbors(problem.x.numpy())


def _worst_first(problem: Problem) -> Problem:
    """Queries near one point and candidates that approach it, so that most beat all those before them."""
    centre = problem.y.mean(-2, keepdim=True)
    order = (problem.y - centre).norm(dim=-1, keepdim=True).argsort(-2, descending=True)
    return replace(problem, x=centre + (problem.x - centre) / 100, y=problem.y.take_along_dim(order, -2))


def nearest(name: str, size: Size, k: int, target: float) -> Race:
    def capped(search: Callable[[int, Problem], Any]) -> Callable[[Problem], Any]:
        """A small --scale may leave fewer than k candidates."""
        return lambda problem: search(min(k, problem.y.shape[-2]), problem)

    return Race(
        name,
        size,
        ours=capped(lambda k, p: tp.knn(p.x, p.y, k=k)),
        peers=(
            Contestant("scikit-learn", capped(_sklearn), batches=False),
            Contestant("faiss", capped(_faiss), batches=False, float64=False),
            Contestant("chunked torch", capped(_chunked_torch)),
            Contestant("chunked torch, exact mode", capped(_chunked_exact), slow=True),
        ),
        oracle=capped(lambda k, p: accuracy.nearest(k)(p)),
        target=target,
        flops_per_pair=dot_form.flops,
    )


SHAPES = {"D=32": (Size(12288, 12288, 32), 6), "D=128": (Size(6144, 6144, 128), 3)}
ROWS = [
    *(
        nearest(f"nearest {shape} k={k}", size, k, target)
        for shape, (size, target) in SHAPES.items()
        for k in (1, 10, 100, 2000)
    ),
    *(
        Prepared(nearest(f"nearest {shape} k={k} worst first", size, k, target), _worst_first)
        for shape, (size, target) in SHAPES.items()
        for k in (10, 100)
    ),
    nearest("nearest one query", Size(1, 10_000_000, 8), 10, 2),
    nearest("nearest of eight", Size(10_000_000, 8, 8), 1, 2),
]
