"""Dense work with targets of its own: Jensen-Shannon, packed bits, the condensed mode and users' formulas."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.spatial import distance as scipy_distance
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race, compiled
from benchmarks.rows import dot_form
from benchmarks.rows.catalog import bits, histograms, values_oracle
from benchmarks.rows.definitions import DEFINITIONS


def _numkong(x: Tensor, y: Tensor, metric: str, **options: Any) -> np.ndarray:
    import numkong

    return np.asarray(
        numkong.cdist(x.numpy(), y.numpy(), metric=metric, threads=torch.get_num_threads(), **options)
    )


def _scipy(metric: str) -> Contestant:
    return Contestant("SciPy", lambda p: scipy_distance.cdist(p.x, p.y, metric), batches=False, slow=True)


def _distributions(x: Tensor) -> Tensor:
    """NumKong does not normalise."""
    return torch.nn.functional.normalize(histograms(x), p=1, dim=-1)


_jensen_shannon = DEFINITIONS["jensenshannon_distances"]
JENSEN_SHANNON = Race(
    "jensen-shannon D=64",
    Size(2048, 2048, 64),
    ours=lambda p: tp.jensenshannon_distances(p.x, p.y),
    peers=(
        Contestant("NumKong", lambda p: _numkong(p.x, p.y, "jensenshannon"), batches=False),
        _scipy("jensenshannon"),
        Contestant("torch.compile", lambda p: compiled(_jensen_shannon)(p.x, p.y), batches=False, slow=True),
    ),
    oracle=values_oracle(_jensen_shannon),
    target=3,
    domain=_distributions,
    brief=True,  # without AVX-512, one call of a peer takes seconds
)

# Packing is not timed, for us or for NumKong. Tensors hash by identity.
_packed = lru_cache(maxsize=64)(tp.pack_bits)
JACCARD = Race(
    "jaccard 1024 packed bits",
    Size(3072, 3072, 1024),
    ours=lambda p: tp.jaccard_distances(_packed(p.x), _packed(p.y)),
    peers=(
        Contestant(
            "NumKong",
            lambda p: _numkong(_packed(p.x).data, _packed(p.y).data, "jaccard", dtype="uint1"),
            batches=False,
        ),
        Contestant("matrix product", lambda p: DEFINITIONS["jaccard_distances"](p.x, p.y), batches=False),
    ),
    oracle=values_oracle(DEFINITIONS["jaccard_distances"]),
    target=4,
    domain=bits,
)


def _condensed_oracle(metric: str) -> accuracy.Oracle:
    def oracle(problem: Problem) -> accuracy.Judge:
        count, exact = len(problem.x), accuracy.exact_rows(problem, metric)
        rows, columns = accuracy.sampled_rows(problem.x)[:, None], torch.arange(len(problem.x))
        places, above = rows * (2 * count - rows - 1) // 2 + columns - rows - 1, columns > rows
        allowed = accuracy.BOUND[problem.x.dtype] * exact[above]
        return lambda result: (
            ((torch.as_tensor(result)[places[above]] - exact[above]).abs() / allowed)
            .nan_to_num(np.inf)
            .max()
            .item()
        )

    return oracle


def _condensed(metric: str, size: Size, target: float, p: float | None = None) -> Race:
    peers = [
        Contestant("SciPy pdist", lambda problem: scipy_distance.pdist(problem.x, metric), batches=False)
    ]
    if p is not None:
        peers.append(Contestant("torch.pdist", lambda problem: torch.pdist(problem.x, p), batches=False))
    return Race(
        f"condensed {metric} D={size.d}",
        size,
        ours=lambda problem: tp.pdist(problem.x, metric),
        peers=peers,
        oracle=_condensed_oracle(metric),
        target=target,
        flops_per_pair=dot_form.guarded_flops if metric == "euclidean" else None,
    )


def _own_formula(name: str, formula: Callable[[Tensor, Tensor], Tensor], features: int) -> Race:
    return Race(
        f"own formula {name} D={features}",
        Size(2048, 2048, features),
        ours=lambda p: tp.compare(p.x, p.y, formula),
        peers=[Contestant("the built-in", lambda p: tp.compare(p.x, p.y, name))],
        oracle=values_oracle(DEFINITIONS[name]),
        target=1 / 1.1,
    )


ROWS = [
    JENSEN_SHANNON,
    JACCARD,
    replace(
        JACCARD,
        name="jaccard 1024 bools",
        ours=lambda p: tp.jaccard_distances(p.x, p.y),
        peers=JACCARD.peers[1:],
    ),
    _condensed("euclidean", Size(3072, None, 32), 2, p=2),
    _condensed("euclidean", Size(3072, None, 128), 1.7, p=2),
    _condensed("euclidean", Size(1536, None, 768), 1.7, p=2),
    _condensed("cityblock", Size(3072, None, 128), 3, p=1),
    _condensed("canberra", Size(3072, None, 128), 8),
    _own_formula("euclidean_distances", lambda a, b: (a - b).square().sum().sqrt(), 3),
    _own_formula("euclidean_distances", lambda a, b: (a - b).norm(), 128),
    _own_formula("lorentzian_distances", lambda a, b: torch.log1p(abs(a - b)).sum(), 32),
    _own_formula("rbf_kernel", lambda a, b: torch.exp(-((a - b) ** 2).mean()), 32),
]
