"""Every catalog entry at three numbers of features, forward and, where samples have gradients, backward.

An entry races its reference library. Where there is none, and in backward, it races its definition in plain
PyTorch, eager and compiled. Errors are relative to the largest sampled value, since many formulas cancel.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import torch
from scipy.spatial import distance as scipy_distance
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race, compiled
from benchmarks.rows.definitions import DEFINITIONS, Definition
from torchpairwise.catalog import ENTRIES
from torchpairwise.catalog.entry import Entry

# For each number of features, the rows on a side: few enough for peers that store every difference.
SIDES = {3: 768, 32: 384, 500: 128}
# These peers are matrix products, and too quick to time on so few.
PRODUCT_SIDE = 768
PRODUCTS = {"linear_kernel", "polynomial_kernel", "sigmoid_kernel", "cosine_similarity", "cosine_distances"}
PRODUCTS |= {"bhattacharyya_kernel", "bhattacharyya_distances", "tanimoto_kernel"}
JUDGED_ROWS = 6


def histograms(x: Tensor) -> Tensor:
    return x.abs() + 0.01


def bits(x: Tensor) -> Tensor:
    return x > x.mean()


def _with_gaps(x: Tensor) -> Tensor:
    return x.masked_fill((torch.rand(x.shape) < 0.1) & (torch.arange(x.shape[-1]) > 0), math.nan)


DOMAINS = {
    "boolean": bits,
    "histogram": histograms,
    "divergences": histograms,
    **dict.fromkeys(["additive_chi2", "chi2", "histogram_intersection", "bhattacharyya"], histograms),
    "nan_euclidean": _with_gaps,
    "haversine": lambda x: (x - x.mean()).tanh(),
}

# From one positive number for each feature. Scales grow with D, so that no kernel is all zeros.
OPTIONS: dict[str, Callable[[Tensor], dict[str, Any]]] = {
    "minkowski": lambda w: {"p": 3},
    "wminkowski": lambda w: {"p": 2.3, "w": w},
    "seuclidean": lambda w: {"V": w},
    "mahalanobis": lambda w: {"VI": w.diag() + w.outer(w) / len(w)},
    "renyi": lambda w: {"alpha": 0.7},
    "chi2": lambda w: {"gamma": 1 / len(w)},
    **dict.fromkeys(["matern", "rational_quadratic", "periodic"], lambda w: {"length_scale": len(w) ** 0.5}),
}


def domain(entry: Entry) -> Callable[[Tensor], Tensor] | None:
    return DOMAINS.get(entry.key) or DOMAINS.get(entry.section.rpartition(".")[2])


@cache
def options(key: str, features: int, dtype: torch.dtype) -> dict[str, Any]:
    return OPTIONS[key](1 + torch.arange(features, dtype=dtype) % 4 / 4) if key in OPTIONS else {}


def _bound(function: Definition, key: str) -> Definition:
    return lambda x, y: function(x, y, **options(key, x.shape[-1], x.dtype))


def _scipy(metric: str) -> tuple[str, Definition]:
    return "SciPy", partial(scipy_distance.cdist, metric=metric)


def _sklearn(name: str) -> tuple[str, Definition]:
    return "scikit-learn", lambda *x, **options: getattr(import_module("sklearn.metrics.pairwise"), name)(
        *x, **options
    )


def _gaussian_process(name: str) -> tuple[str, Definition]:
    kernels = "sklearn.gaussian_process.kernels"
    return "scikit-learn", lambda *x, **options: getattr(import_module(kernels), name)(**options)(*x)


# Not Mahalanobis: SciPy multiplies by VI for each pair, so plain PyTorch is far the faster peer.
_IN_SCIPY = (
    "euclidean sqeuclidean chebyshev minkowski seuclidean correlation canberra braycurtis jensenshannon "
    "hamming jaccard dice yule rogerstanimoto russellrao sokalsneath"
)
_IN_SKLEARN = (
    "cosine_distances haversine_distances nan_euclidean_distances linear_kernel polynomial_kernel "
    "sigmoid_kernel rbf_kernel laplacian_kernel cosine_similarity additive_chi2_kernel chi2_kernel"
)
LIBRARIES = {
    **{f"{key}_distances": _scipy(key) for key in _IN_SCIPY.split()},
    **{name: _sklearn(name) for name in _IN_SKLEARN.split()},
    "manhattan_distances": _scipy("cityblock"),
    "wminkowski_distances": _scipy("minkowski"),
    "matern_kernel": _gaussian_process("Matern"),
    "rational_quadratic_kernel": _gaussian_process("RationalQuadratic"),
}


def _on_arrays(function: Definition) -> Definition:
    def run(x: Tensor, y: Tensor, **options: Any) -> Any:
        arrays = {name: value.numpy() if torch.is_tensor(value) else value for name, value in options.items()}
        return function(x.numpy(), y.numpy(), **arrays)

    return run


def _forward(function: Definition) -> Callable[[Problem], Any]:
    return lambda problem: function(problem.x, problem.y)


def _with_gradients(function: Definition, x: Tensor, y: Tensor, upstream: Tensor) -> tuple[Tensor, ...]:
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    matrix = function(x, y)
    return matrix.detach(), *torch.autograd.grad(matrix, (x, y), upstream)


def _backward(function: Definition) -> Callable[[Problem], Any]:
    return lambda problem: _with_gradients(function, problem.x, problem.y, problem.upstream)


def _judged(samples: Tensor) -> Tensor:
    return torch.linspace(0, len(samples) - 1, JUDGED_ROWS, dtype=torch.float64).long()


def _widened(samples: Tensor) -> Tensor:
    return samples.double() if samples.is_floating_point() else samples


def values_oracle(definition: Definition) -> accuracy.Oracle:
    def oracle(problem: Problem) -> accuracy.Judge:
        rows = _judged(problem.x)
        exact = definition(_widened(problem.x[rows]), _widened(problem.y))
        # Boolean metrics give float32 whatever the run's dtype.
        bound = accuracy.BOUND.get(problem.x.dtype, accuracy.BOUND[torch.float32])
        allowed = bound * exact.nan_to_num(0, 0, 0).abs().max()

        def judge(result: Any) -> float:
            found = torch.as_tensor(result)[rows].double()
            agrees = (found == exact) | (found.isnan() & exact.isnan())
            return torch.where(agrees, 0, (found - exact).abs() / allowed).nan_to_num(math.inf).max().item()

        return judge

    return oracle


def _gradients_oracle(definition: Definition) -> accuracy.Oracle:
    def oracle(problem: Problem) -> accuracy.Judge:
        x, y, upstream = problem.x.double(), problem.y.double(), problem.upstream.double()
        rows, columns = _judged(x), _judged(y)
        bound = accuracy.GRADIENT_ALLOWANCE * accuracy.BOUND[problem.x.dtype]

        def judge(places: Tensor, exact: Tensor) -> accuracy.Judge:
            return lambda found: (
                ((found[places] - exact).norm() / (bound * exact.norm())).nan_to_num(math.inf).item()
            )

        return accuracy.each_part(
            values_oracle(definition)(problem),
            judge(rows, _with_gradients(definition, x[rows], y, upstream[rows])[1]),
            judge(columns, _with_gradients(definition, x, y[columns], upstream[:, columns])[2]),
        )

    return oracle


def _race(name: str, size: Size, backward: bool) -> Race:
    entry, definition, way = ENTRIES[name], DEFINITIONS[name], _backward if backward else _forward

    def peer(label: str, function: Definition, slow: bool = False) -> Contestant:
        return Contestant(label, way(_bound(function, entry.key)), batches=False, slow=slow)

    if name in LIBRARIES and not backward:
        label, function = LIBRARIES[name]
        peers = [peer(label, _on_arrays(function))]
    else:
        fused = peer(
            "torch.compile", lambda x, y, **options: compiled(definition)(x, y, **options), slow=True
        )
        peers = [peer("torch", definition), fused]
    products = 3 if backward else 1
    return Race(
        f"catalog {'backward' if backward else 'forward'} {name.removesuffix('_distances')} D={size.d}",
        size,
        ours=way(_bound(getattr(tp, name), entry.key)),
        peers=peers,
        oracle=(_gradients_oracle if backward else values_oracle)(_bound(definition, entry.key)),
        target=2,
        flops_per_pair=(lambda problem: products * 2 * problem.x.shape[-1]) if name in PRODUCTS else None,
        upstream=backward,
        domain=domain(entry),
        brief=True,
    )


def _sizes(name: str) -> list[Size]:
    sides = {ENTRIES[name].features: SIDES[3]} if ENTRIES[name].features else SIDES
    return [Size(*[PRODUCT_SIDE if name in PRODUCTS else side] * 2, d) for d, side in sides.items()]


ROWS = [
    _race(name, size, backward)
    for name, entry in ENTRIES.items()
    if entry.family == "vector"
    for size in _sizes(name)
    for backward in ((False, True) if entry.differentiable else (False,))
]
