"""Exact nearest neighbours, with any index built inside the timed call."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

import torchpairwise as tp
from benchmarks import accuracy, embeddings
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race
from benchmarks.rows import dot_form
from benchmarks.rows.dense import exact_cdist
from benchmarks.rows.prepared import Prepared

BLOCK_ROWS = 4096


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


def _capped(k: int, search: Callable[[int, Problem], Any]) -> Callable[[Problem], Any]:
    """A small --scale may leave fewer than k candidates."""
    return lambda problem: search(min(k, problem.y.shape[-2]), problem)


def nearest(name: str, size: Size, k: int, target: float) -> Race:
    capped = partial(_capped, k)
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


def _faiss_products(k: int, x: Tensor, y: Tensor) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    return faiss.knn(x.numpy(), y.numpy(), k, faiss.METRIC_INNER_PRODUCT)


def _blocked_products(multiply: Callable[..., Tensor], k: int, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The best of each block of candidates, then the best of those."""
    blocks = y.split(BLOCK_ROWS)
    values, places = zip(*(multiply(x, block.T).topk(min(k, len(block))) for block in blocks), strict=True)
    indices = torch.cat([found + n * BLOCK_ROWS for n, found in enumerate(places)], -1)
    best, chosen = torch.cat(values, -1).topk(k)
    return best, indices.gather(-1, chosen)


_PRODUCT_SEARCHES = {
    "faiss": _faiss_products,
    "blocked torch": partial(_blocked_products, torch.matmul),
    "blocked NumPy": partial(_blocked_products, lambda a, b: torch.from_numpy(a.numpy() @ b.numpy())),
}


def _by_products(search: Callable[..., Any], metric: str, k: int, problem: Problem) -> tuple[Any, Any]:
    if metric == "linear":
        return search(k, problem.x, problem.y)
    similarities, indices = search(k, normalize(problem.x, dim=-1), normalize(problem.y, dim=-1))
    return 1 - similarities, indices


def _product_oracle(metric: str, k: int, problem: Problem) -> accuracy.Judge:
    """Products cancel, so their error is relative to the lengths of the factors."""
    rows = accuracy.sampled_rows(problem.x)
    x, y = problem.x[rows].double(), problem.y.double()
    exact = x @ y.T if metric == "linear" else accuracy.exact_rows(problem, metric)
    terms = x.norm(dim=-1, keepdim=True) * y.norm(dim=-1).max() if metric == "linear" else 1
    best, allowed = exact.topk(k, largest=metric == "linear").values, accuracy.BOUND[problem.x.dtype] * terms

    def judge(result: Any) -> float:
        found, indices = (torch.as_tensor(part)[rows] for part in result)
        errors = torch.stack([found, exact.gather(1, indices)]) - best
        return (
            math.inf if (indices.sort().values.diff() == 0).any() else (errors.abs() / allowed).max().item()
        )

    return judge


def nearest_by_product(name: str, size: Size, k: int, target: float, metric: str) -> Race:
    """`metric` is "cosine" or "linear"."""
    return Race(
        name,
        size,
        ours=_capped(k, lambda k, p: tp.knn(p.x, p.y, k=k, metric=metric)),
        peers=[
            Contestant(peer, _capped(k, partial(_by_products, search, metric)), False, peer != "faiss")
            for peer, search in _PRODUCT_SEARCHES.items()
        ],
        oracle=_capped(k, partial(_product_oracle, metric)),
        target=target,
    )


def _embedded(problem: Problem) -> Problem:
    sides = problem.x, problem.y
    counts = [side.shape[:-1].numel() for side in sides]
    drawn = embeddings.draw(sum(counts), problem.x.shape[-1]).to(problem.x.dtype).split(counts)
    x, y = (rows.view_as(side) for rows, side in zip(drawn, sides, strict=True))
    return replace(problem, x=x, y=y)


def _among_many(d: int, metric: str, is_real: bool) -> Race | Prepared:
    name = f"nearest of 100,000 {'embeddings' if is_real else 'vectors'} D={d} {metric}"
    build = nearest if metric == "euclidean" else partial(nearest_by_product, metric=metric)
    # A filter on integers is not held back by the rate of the matrix product.
    race = replace(build(name, Size(1000, 100_000, d), 10, 3), flops_per_pair=None)
    return Prepared(race, _embedded) if is_real else race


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
    *(
        _among_many(d, metric, is_real)
        for is_real in (False, True)
        for d in (384, 768)
        for metric in ("euclidean", "cosine", "linear")
    ),
    nearest("nearest one query", Size(1, 10_000_000, 8), 10, 2),
    nearest("nearest of eight", Size(10_000_000, 8, 8), 1, 2),
]
