"""Memory of streamed work whose matrix could not be stored."""

import time
from dataclasses import dataclass, replace

import torch

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.outcome import OURS, Entry, Outcome, absent
from benchmarks.problem import Settings, Size
from benchmarks.process import added_peak_bytes, in_fresh_process


def _product_and_gradients(size: Size, settings: Settings) -> tuple[Entry, int | None]:
    """The first call of its process, so that the compiler's memory and time count too."""
    problem = settings.draw(size)
    weights = torch.randn(size.n, 1, dtype=settings.dtype)
    x, y, values = (tensor.detach().requires_grad_() for tensor in (problem.x, problem.y, problem.values))
    results = []

    def run() -> None:
        product = tp.lazy(x, y, "rbf", gamma=problem.gamma) @ values
        results.extend([product.detach(), *torch.autograd.grad((weights * product).sum(), (x, y, values))])

    start = time.perf_counter()
    added_bytes = added_peak_bytes(run)
    seconds = time.perf_counter() - start

    row_weights, column_weights = weights[:, 0].double(), problem.values[:, 0].double()
    judge = accuracy.each_part(
        accuracy.rbf_product(problem),
        accuracy.gradient_judge(
            problem.x, problem.y, lambda i: row_weights[i] * column_weights, accuracy.rbf_slope, problem.gamma
        ),
        accuracy.gradient_judge(
            problem.y, problem.x, lambda j: row_weights * column_weights[j], accuracy.rbf_slope, problem.gamma
        ),
        accuracy.rbf_product(replace(problem, x=problem.y, y=problem.x, values=weights)),
    )
    return Entry(OURS, seconds, judge(results)), added_bytes


@dataclass(frozen=True)
class ProductFootprint:
    name: str
    size: Size
    most_bytes: int

    def measure(self, settings: Settings) -> Outcome:
        size = replace(settings, shape="square").size_near(self.size)
        try:
            ours, added_bytes = in_fresh_process(_product_and_gradients, size, settings)
        except Exception as cause:  # reported as a failed row, like any other
            return Outcome(str(size), absent(OURS, cause))
        return Outcome(str(size), ours, added_bytes=added_bytes, most_bytes=self.most_bytes)


ROWS = [ProductFootprint("memory rbf product", Size(200_000, 200_000, 3), most_bytes=100_000_000)]
