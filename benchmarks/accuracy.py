"""Float64 oracles on a sample of rows, held to the library's accuracy promise.

An oracle takes an unbatched problem and gives a judge. A judge takes a contestant's result and gives its
worst error as a multiple of the promised bound, so that anything up to 1 agrees.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from benchmarks.problem import Problem

Judge = Callable[[Any], float]
Oracle = Callable[[Problem], Judge]
# The gradient of an entry for its first argument, from the differences [M, D] and gamma.
Slope = Callable[[Tensor, float], Tensor]

BOUND = {torch.float32: 1e-5, torch.float64: 1e-12}
GRADIENT_ALLOWANCE = 10
SAMPLED_ROWS = 48


def sampled_rows(points: Tensor) -> Tensor:
    """Evenly spaced, with the first and the last, where tiles have their edges."""
    return torch.linspace(0, len(points) - 1, min(len(points), SAMPLED_ROWS), dtype=torch.float64).long()


def exact_rows(problem: Problem, metric: str | Callable[..., float]) -> Tensor:
    """SciPy's direct float64 values for the sampled rows of x against all of y."""
    x = problem.x[sampled_rows(problem.x)]
    return torch.from_numpy(cdist(x.double().numpy(), problem.y.double().numpy(), metric))


def _worst(found: Tensor, exact: Tensor, allowed: Tensor) -> float:
    if found.shape != exact.shape:
        raise ValueError(f"the sampled result has shape {tuple(found.shape)}, not {tuple(exact.shape)}")
    error = (found.double() - exact).abs()
    return torch.where(error == 0, 0.0, error / allowed).nan_to_num(math.inf, math.inf).max().item()


def _sample_judge(problem: Problem, exact: Tensor, allowed: Tensor) -> Judge:
    rows = sampled_rows(problem.x)
    return lambda result: _worst(torch.as_tensor(result)[rows], exact, allowed)


def distances(metric: str | Callable[..., float]) -> Oracle:
    """Relative error against a SciPy metric; a distance of zero must be exact."""

    def oracle(problem: Problem) -> Judge:
        exact = exact_rows(problem, metric)
        return _sample_judge(problem, exact, BOUND[problem.x.dtype] * exact)

    return oracle


def _rbf_with_allowance(problem: Problem) -> tuple[Tensor, Tensor]:
    exponent = problem.gamma * exact_rows(problem, "sqeuclidean")
    kernel = torch.exp(-exponent)
    # Entries at the edge of the subnormal range have no relative accuracy, and may be flushed to zero.
    floor = 2 * torch.finfo(problem.x.dtype).tiny
    return kernel, BOUND[problem.x.dtype] * exponent.clamp(min=1) * kernel + floor


def rbf(problem: Problem) -> Judge:
    return _sample_judge(problem, *_rbf_with_allowance(problem))


def rbf_product(problem: Problem) -> Judge:
    """The sum cancels, so its error is relative to the size of its terms."""
    kernel, allowed = _rbf_with_allowance(problem)
    values = problem.values.double()
    return _sample_judge(problem, kernel @ values, allowed @ values.abs())


def nearest(k: int) -> Oracle:
    """Judges `(distances, indices)` by distance alone, since near ties may come in either order."""

    def oracle(problem: Problem) -> Judge:
        rows = sampled_rows(problem.x)
        exact = exact_rows(problem, "euclidean")
        smallest = exact.topk(k, largest=False).values
        allowed = BOUND[problem.x.dtype] * smallest

        def judge(result: Any) -> float:
            found, indices = (torch.as_tensor(part)[rows] for part in result)
            if (indices.sort().values.diff() == 0).any():
                return math.inf
            return max(_worst(found, smallest, allowed), _worst(exact.gather(1, indices), smallest, allowed))

        return judge

    return oracle


def gradient_judge(
    points: Tensor, others: Tensor, weights_of_row: Callable[[int], Tensor], slope: Slope, gamma: float
) -> Judge:
    """Judges the gradient for `points` of `Σ weights[i, j] · entry(points[i], others[j])`, by norm."""
    rows = sampled_rows(points)
    others = others.double()
    exact = torch.stack(
        [weights_of_row(row).double() @ slope(points[row].double() - others, gamma) for row in rows.tolist()]
    )
    allowed = GRADIENT_ALLOWANCE * BOUND[points.dtype] * exact.norm()
    return lambda found: _worst((found[rows].double() - exact).norm(), exact.new_zeros(()), allowed)


def with_gradients(forward: Oracle, slope: Slope) -> Oracle:
    """Judges `(matrix, gradient for x, gradient for y)` of a symmetric function of `x - y`."""

    def oracle(problem: Problem) -> Judge:
        x, y, upstream = problem.x, problem.y, problem.upstream
        return each_part(
            forward(problem),
            gradient_judge(x, y, lambda row: upstream[row], slope, problem.gamma),
            gradient_judge(y, x, lambda column: upstream[:, column], slope, problem.gamma),
        )

    return oracle


def each_part(*judges: Judge) -> Judge:
    return lambda parts: max(judge(part) for judge, part in zip(judges, parts, strict=True))


def euclidean_slope(differences: Tensor, gamma: float) -> Tensor:
    return torch.nn.functional.normalize(differences, dim=-1, eps=1e-300)


def manhattan_slope(differences: Tensor, gamma: float) -> Tensor:
    return differences.sign()


def rbf_slope(differences: Tensor, gamma: float) -> Tensor:
    return -2 * gamma * differences * torch.exp(-gamma * differences.square().sum(-1, keepdim=True))
