"""Whole matrices, without gradients."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial import distance as scipy_distance
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race, compiled
from benchmarks.rows import broadcast, dot_form


def _arrays(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """One object twice in a self-comparison, which some peers recognise."""
    x = problem.x.numpy()
    return x, x if problem.is_self else problem.y.numpy()


def _with_zero_diagonal(matrix: Any, problem: Problem) -> Any:
    """What a careful user adds to the dot form, lest the diagonal alone disqualify it."""
    if problem.is_self:
        torch.as_tensor(matrix).diagonal(dim1=-2, dim2=-1).zero_()
    return matrix


def _root_in_place(squares: np.ndarray, problem: Problem) -> np.ndarray:
    squares = _with_zero_diagonal(squares, problem)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _faiss_matrix(problem: Problem, metric: str) -> np.ndarray:
    import faiss

    return faiss.pairwise_distances(*_arrays(problem), getattr(faiss, f"METRIC_{metric}"))


def _numkong_euclidean(problem: Problem) -> np.ndarray:
    import numkong

    # Its default float64 result is several times faster than a float32 one.
    matrix = numkong.cdist(*_arrays(problem), metric="euclidean", threads=torch.get_num_threads())
    return _with_zero_diagonal(np.asarray(matrix), problem)


def _numpy_euclidean(problem: Problem) -> np.ndarray:
    if not problem.is_self:
        return _root_in_place(np.matmul(*dot_form.numpy_factors(problem)), problem)
    x = problem.x.numpy()
    squares = x @ x.T  # NumPy computes one triangle of this
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    return _root_in_place(squares, problem)


def _numpy_rbf(problem: Problem) -> np.ndarray:
    exponents = np.matmul(*dot_form.numpy_factors(problem, -problem.gamma))
    return np.exp(exponents, out=exponents)


def _faiss_rbf(problem: Problem) -> np.ndarray:
    exponents = _faiss_matrix(problem, "L2")
    exponents *= -problem.gamma
    return np.exp(exponents, out=exponents)


def _sklearn_rbf(problem: Problem) -> np.ndarray:
    from sklearn.metrics.pairwise import rbf_kernel

    return rbf_kernel(*_arrays(problem), gamma=problem.gamma)


def _sklearn(metric: str, *, threaded: bool, slow: bool = False) -> Contestant:
    """`threaded` is for the metrics that do not already use BLAS's threads."""

    def run(problem: Problem) -> np.ndarray:
        from sklearn.metrics import pairwise_distances

        jobs = torch.get_num_threads() if threaded else None
        return pairwise_distances(*_arrays(problem), metric=metric, n_jobs=jobs)

    return Contestant("scikit-learn", run, batches=False, slow=slow)


def _faiss(run: Callable[[Problem], np.ndarray]) -> Contestant:
    return Contestant("faiss", run, batches=False, float64=False)


def _scipy(metric: str, *, slow: bool) -> Contestant:
    return Contestant("SciPy", lambda p: scipy_distance.cdist(*_arrays(p), metric), batches=False, slow=slow)


def _torch_compile(metric: Callable[[Tensor, Tensor], Tensor]) -> Contestant:
    return Contestant("torch.compile", lambda p: compiled(metric)(p.x, p.y), slow=True)


def exact_cdist(x: Tensor, y: Tensor) -> Tensor:
    return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")


EUCLIDEAN_PEERS = (
    Contestant("torch.cdist", lambda p: _with_zero_diagonal(torch.cdist(p.x, p.y), p)),
    Contestant("torch.cdist, exact mode", lambda p: exact_cdist(p.x, p.y), slow=True),
    Contestant("NumPy, dot form", _numpy_euclidean, batches=False),
    _faiss(lambda p: _root_in_place(_faiss_matrix(p, "L2"), p)),
    Contestant("NumKong", _numkong_euclidean, batches=False),
    _sklearn("euclidean", threaded=False),
    _scipy("euclidean", slow=True),
    _torch_compile(broadcast.euclidean),
)
RBF_PEERS = (
    Contestant("torch.cdist, in place", lambda p: torch.cdist(p.x, p.y).square_().mul_(-p.gamma).exp_()),
    Contestant("torch, dot form", lambda p: torch.matmul(*dot_form.factors(p.x, p.y, -p.gamma)).exp_()),
    Contestant("NumPy, dot form", _numpy_rbf, batches=False),
    _faiss(_faiss_rbf),
    Contestant("scikit-learn", _sklearn_rbf, batches=False),
    Contestant("torch.compile", lambda p: compiled(broadcast.rbf)(p.x, p.y, p.gamma), slow=True),
)
MANHATTAN_PEERS = (
    _faiss(lambda p: _faiss_matrix(p, "L1")),
    Contestant("torch.cdist", lambda p: torch.cdist(p.x, p.y, p=1)),
    _sklearn("manhattan", threaded=True, slow=True),
    _scipy("cityblock", slow=True),
    _torch_compile(broadcast.manhattan),
)
CANBERRA_PEERS = (
    _faiss(lambda p: _faiss_matrix(p, "Canberra")),
    _sklearn("canberra", threaded=True),
    _scipy("canberra", slow=False),
    _torch_compile(broadcast.canberra),
)

EUCLIDEAN = Race(
    "euclidean D=32",
    Size(3072, 3072, 32),
    ours=lambda p: tp.euclidean_distances(p.x, None if p.is_self else p.y),
    peers=EUCLIDEAN_PEERS,
    oracle=accuracy.distances("euclidean"),
    target=2,
    flops_per_pair=dot_form.guarded_flops,
)
RBF = Race(
    "rbf D=32",
    Size(3072, 3072, 32),
    ours=lambda p: tp.rbf_kernel(p.x, p.y, gamma=p.gamma),
    peers=RBF_PEERS,
    oracle=accuracy.rbf,
    target=4,
    flops_per_pair=dot_form.guarded_flops,
)
ROWS = [
    EUCLIDEAN,
    replace(EUCLIDEAN, name="euclidean D=128", size=Size(3072, 3072, 128), target=1.7),
    replace(EUCLIDEAN, name="euclidean D=768", size=Size(1536, 1536, 768), target=1),
    replace(EUCLIDEAN, name="euclidean D=768 self", size=Size(1536, None, 768), target=1.7),
    RBF,
    Race(
        "manhattan D=128",
        Size(3072, 3072, 128),
        ours=lambda p: tp.manhattan_distances(p.x, p.y),
        peers=MANHATTAN_PEERS,
        oracle=accuracy.distances("cityblock"),
        target=3,
    ),
    Race(
        "canberra D=128",
        Size(3072, 3072, 128),
        ours=lambda p: tp.canberra_distances(p.x, p.y),
        peers=CANBERRA_PEERS,
        oracle=accuracy.distances("canberra"),
        target=8,
    ),
]
