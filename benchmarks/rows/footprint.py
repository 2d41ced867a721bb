"""Memory of streamed work whose matrix could not be stored."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.outcome import OURS, Entry, Outcome, absent
from benchmarks.problem import Problem, Settings, Size
from benchmarks.process import added_peak_bytes, in_fresh_process
from benchmarks.rows import softmax

# Does the work, and gives a call that says how wrong it was, as a multiple of the promised bound.
Work = Callable[[Problem], Callable[[], float]]


def _leaves(*tensors: Tensor) -> list[Tensor]:
    return [tensor.detach().requires_grad_() for tensor in tensors]


def _product(problem: Problem) -> Callable[[], float]:
    weights = torch.randn(len(problem.x), 1, dtype=problem.x.dtype)
    x, y, values = _leaves(problem.x, problem.y, problem.values)
    product = tp.lazy(x, y, "rbf", gamma=problem.gamma) @ values
    results = [product.detach(), *torch.autograd.grad((weights * product).sum(), (x, y, values))]

    def error() -> float:
        by_row, by_column = weights[:, 0].double(), problem.values[:, 0].double()
        slope = accuracy.rbf_slope, problem.gamma
        return accuracy.each_part(
            accuracy.rbf_product(problem),
            accuracy.gradient_judge(problem.x, problem.y, lambda i: by_row[i] * by_column, *slope),
            accuracy.gradient_judge(problem.y, problem.x, lambda j: by_row * by_column[j], *slope),
            accuracy.rbf_product(replace(problem, x=problem.y, y=problem.x, values=weights)),
        )(results)

    return error


def _logsumexp(problem: Problem) -> Callable[[], float]:
    x, y = _leaves(problem.x, problem.y)
    sums = (-problem.gamma * tp.lazy(x, y, "sqeuclidean")).logsumexp(-1)
    sums.sum().backward()
    return lambda: softmax.logsumexp_oracle(problem)(sums.detach())


def _nearest(problem: Problem) -> Callable[[], float]:
    distances, indices = tp.knn(*_leaves(problem.x, problem.y), k=10)
    distances.sum().backward()
    return lambda: accuracy.nearest(10)(problem)((distances.detach(), indices))


def _copies(problem: Problem) -> Callable[[], float]:
    count = len(problem.x)
    found = sum(len(rows) for rows, _, _ in tp.radius_pairs(problem.x[:1].expand(count, -1), radius=0))
    return lambda: 0 if found == count * (count - 1) // 2 else math.inf


def _measured(work: Work, size: Size, settings: Settings) -> tuple[Entry, int | None]:
    """The first call of its process, so that the compiler's memory and time count too."""
    problem, checks = settings.draw(size), []
    start = time.perf_counter()
    added_bytes = added_peak_bytes(lambda: checks.append(work(problem)))
    return Entry(OURS, time.perf_counter() - start, checks[0]()), added_bytes


@dataclass(frozen=True)
class Footprint:
    name: str
    work: Work
    size: Size
    most_bytes: int

    def measure(self, settings: Settings) -> Outcome:
        size = replace(settings, shape="square").size_near(self.size)
        try:
            ours, added_bytes = in_fresh_process(_measured, self.work, size, settings)
        except Exception as cause:  # reported as a failed row, like any other
            return Outcome(str(size), absent(OURS, cause))
        return Outcome(str(size), ours, added_bytes=added_bytes, most_bytes=self.most_bytes)


# Ten times the rows of the speed targets. All but the last include backward.
LARGE = Size(200_000, 200_000, 3)
ROWS = [
    Footprint("memory rbf product", _product, LARGE, 100_000_000),
    Footprint("memory logsumexp", _logsumexp, LARGE, 100_000_000),
    Footprint("memory nearest", _nearest, LARGE, 250_000_000),
    Footprint("memory pairs of copies", _copies, Size(50_000, None, 3), 400_000_000),
]
