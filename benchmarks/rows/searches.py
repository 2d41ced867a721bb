"""Exact nearest neighbours, with any index built inside the timed call."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race
from benchmarks.rows import dot_form
from benchmarks.rows.dense import exact_cdist

K = 10


def _chunked_torch(problem: Problem) -> tuple[Tensor, Tensor]:
    left, right = dot_form.factors(problem.x, problem.y)
    chunks = left.split(dot_form.chunk_rows(problem), dim=-2)
    squares, indices = zip(*((chunk @ right).topk(K, largest=False) for chunk in chunks), strict=True)
    return torch.cat(squares, dim=-2).clamp_(min=0).sqrt_(), torch.cat(indices, dim=-2)


def _chunked_exact(problem: Problem) -> tuple[Tensor, Tensor]:
    """Slow, but it stays accurate far from the origin, where the dot form cancels."""
    chunks = problem.x.split(dot_form.chunk_rows(problem), dim=-2)
    nearest = [exact_cdist(chunk, problem.y).topk(K, largest=False) for chunk in chunks]
    distances, indices = zip(*nearest, strict=True)
    return torch.cat(distances, dim=-2), torch.cat(indices, dim=-2)


def _faiss(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    squares, indices = faiss.knn(problem.x.numpy(), problem.y.numpy(), K)
    return np.sqrt(squares), indices


def _sklearn(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=K, algorithm="brute").fit(problem.y.numpy())
    return index.kneighbors(problem.x.numpy())


NEAREST = Race(
    "nearest D=32",
    Size(12288, 12288, 32),
    ours=lambda p: tp.knn(p.x, p.y, k=K),
    peers=(
        Contestant("scikit-learn", _sklearn, batches=False),
        Contestant("faiss", _faiss, batches=False, float64=False),
        Contestant("chunked torch", _chunked_torch),
        Contestant("chunked torch, exact mode", _chunked_exact, slow=True),
    ),
    oracle=accuracy.nearest(K),
    target=6,
    flops_per_pair=dot_form.flops,
)
ROWS = [NEAREST, replace(NEAREST, name="nearest D=128", size=Size(6144, 6144, 128), target=3)]
