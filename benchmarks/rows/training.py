"""Dynamic time warping, and Chamfer distance as a loss, with the memory that losses between clouds take."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.accuracy import Judge
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race
from benchmarks.rows import keops
from benchmarks.rows.footprint import Footprint

# From two batches of clouds, the nearest of the second to each point of the first, and the other way round.
Search = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def _with_gradients(loss: Callable[[Tensor, Tensor], Tensor], problem: Problem) -> tuple[Tensor, ...]:
    x, y = (side.detach().requires_grad_() for side in (problem.x, problem.y))
    values = loss(x, y)
    return values.detach(), *torch.autograd.grad(values.sum(), (x, y))


def _chamfer_by(search: Search) -> Callable[[Problem], tuple[Tensor, ...]]:
    """The fastest way to use any search: only the distances that it finds are differentiated."""

    def loss(x: Tensor, y: Tensor) -> Tensor:
        sides = zip((x, y), (y, x), search(x.detach(), y.detach()), strict=True)
        return sum(
            (a - b.take_along_dim(nearest[..., None], -2)).norm(dim=-1).mean(-1) for a, b, nearest in sides
        )

    return functools.partial(_with_gradients, loss)


def _trees(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    def nearest(queries: Tensor, points: Tensor) -> Tensor:
        if queries.ndim > 2:
            return torch.stack(list(map(nearest, queries, points)))
        tree = KDTree(points.numpy(), balanced_tree=False, compact_nodes=False)
        return torch.from_numpy(tree.query(queries.numpy(), workers=torch.get_num_threads())[1])

    return nearest(x, y), nearest(y, x)


def _dense(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    distances = torch.cdist(x, y)
    return distances.min(-1).indices, distances.min(-2).indices


def _keops(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    squares = (keops.differences(x, y) ** 2).sum(-1)
    return squares.argmin(x.ndim - 1)[..., 0], squares.argmin(x.ndim - 2)[..., 0]


def _chamfer_oracle(problem: Problem) -> Judge:
    exact = _chamfer_by(_trees)(replace(problem, x=problem.x.double(), y=problem.y.double()))
    bound = accuracy.BOUND[problem.x.dtype]

    def judge(found: Any) -> float:
        errors = [((a - b).norm() / b.norm()).item() / bound for a, b in zip(found, exact, strict=True)]
        return max(errors[0], max(errors[1:]) / accuracy.GRADIENT_ALLOWANCE)

    return judge


def _paired(metric: str, **options: Any) -> Callable[[Problem], tuple[Tensor, ...]]:
    return functools.partial(
        _with_gradients, functools.partial(tp.single_comparison, metric=metric, **options)
    )


def _dtaidistance(problem: Problem) -> Any:
    from dtaidistance import dtw

    return np.asarray(dtw.distance_matrix_fast(problem.x.numpy(), compact=True, use_pruning=False))


def _tslearn(problem: Problem) -> np.ndarray:
    from tslearn.metrics import cdist_dtw

    return cdist_dtw(problem.x.numpy())[np.triu_indices(len(problem.x), 1)]


def _dtw_oracle(problem: Problem) -> Judge:
    """The first series against the others, by the textbook table."""
    first, others = problem.x[0].numpy(), problem.x[1:].numpy()
    row = np.full((len(first) + 1, len(others)), np.inf)
    row[0] = 0
    for value in first:
        previous, row = row, np.full_like(row, np.inf)
        for j, column in enumerate(others.T):
            row[j + 1] = (value - column) ** 2 + np.minimum(np.minimum(previous[j], previous[j + 1]), row[j])
    exact = np.sqrt(row[-1])
    return lambda found: (
        np.abs(np.asarray(found)[: len(exact)] / exact - 1).max() / accuracy.BOUND[torch.float64]
    )


def _loss_work(metric: str, problem: Problem) -> Callable[[], float]:
    """Two clouds moved together are as far apart as before, so the gradients add up to nothing."""
    _, *gradients = _paired(metric)(problem)
    both = torch.cat(gradients).double()
    return lambda: (both.sum(0).norm() / both.norm(dim=-1).sum()).item() / accuracy.BOUND[problem.x.dtype]


CHAMFER = Race(
    "structured chamfer backward",
    Size(4096, 4096, 3, (32,)),
    ours=_paired("chamfer"),
    peers=(
        Contestant("SciPy KDTree", _chamfer_by(_trees)),
        Contestant("torch.cdist", _chamfer_by(_dense), batches=False, slow=True),
        Contestant("KeOps", _chamfer_by(_keops), slow=True),
    ),
    oracle=_chamfer_oracle,
    target=3,
    pinned={"shape": "square"},
)
DTW = Race(
    "structured dtw condensed",
    Size(200, None, 128),
    ours=lambda problem: tp.condensed_dtw_distances(problem.x[..., None]),
    peers=(Contestant("dtaidistance", _dtaidistance), Contestant("tslearn", _tslearn, slow=True)),
    oracle=_dtw_oracle,
    target=20,
    pinned={"shape": "square", "dtype": torch.float64},
)

ROWS = [
    CHAMFER,
    DTW,
    *(
        Footprint(
            f"memory {metric} loss", functools.partial(_loss_work, metric), Size(count, count, 3), 200_000_000
        )
        for metric, count in {
            "chamfer": 200_000,
            "hausdorff": 200_000,
            "mmd": 50_000,
            "energy": 50_000,
            "sinkhorn": 8_000,
        }.items()
    ),
]
