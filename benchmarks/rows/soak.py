"""Many mixed calls from several threads, during which memory must stay flat."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil
import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks.outcome import OURS, Entry, Outcome, absent
from benchmarks.problem import Settings
from benchmarks.process import in_fresh_process

THREADS = 8
# A new exponent is a new kernel. At this rate the cache of plans is full half way through.
CALLS_PER_FORMULA = 80
METRICS = ("euclidean", "manhattan", "cosine", "rbf")


class Case(NamedTuple):
    x: Tensor
    y: Tensor
    matrix: Any
    dense: Tensor
    number: float


def _algebra(case: Case) -> tuple[Tensor, Tensor]:
    found, expected = ((entries * case.number - 0.3).exp().sum(-1) for entries in (case.matrix, case.dense))
    return found, expected


def _nearest(case: Case) -> tuple[Tensor, Tensor]:
    k = len(case.y) // 8 + 1
    return tp.knn(case.x, case.y, k, "manhattan")[0], torch.cdist(case.x, case.y, 1).topk(k, -1, False).values


def _solve(case: Case) -> tuple[Tensor, Tensor]:
    kernel, b = tp.lazy(case.x.detach(), metric="rbf", gamma=case.number), 1 + case.x[:, 0]
    system = kernel + (1 + case.number) * tp.eye_like(kernel)
    return system.to_dense() @ tp.linalg.solve(system, b).solution, b


# Each gives our result and what it should be. A solve takes as long as ten of the others, and is rarer.
JOBS: list[Callable[[Case], tuple[Tensor, Tensor]]] = [
    lambda case: (case.matrix @ case.y, case.dense @ case.y),
    lambda case: (case.matrix.topk(1).values, case.dense.topk(1).values),
    lambda case: (case.matrix.logsumexp(-1), case.dense.logsumexp(-1)),
    lambda case: (tp.pdist(case.x), torch.pdist(case.x)),
    _algebra,
    _nearest,
] * 4 + [_solve]


def _call(seed: int) -> bool:
    """One job, and whether it agrees with the dense matrix or with PyTorch."""
    generator = random.Random(seed)
    features, metric = generator.choice([3, 7, 40]), generator.choice(METRICS)
    x, y = (torch.rand(generator.randint(1, 90), features) for _ in range(2))
    number = generator.random()
    if seed % CALLS_PER_FORMULA == 0:
        found = tp.compare(x, y, lambda a, b: ((a - b).abs() ** (1 + number)).sum())
        expected = torch.cdist(x, y, 1 + number) ** (1 + number)
    else:
        options = {"gamma": number} if metric == "rbf" else {}
        dense = tp.compare(x, y, metric, **options)
        matrix = tp.lazy(x.requires_grad_(generator.random() < 0.25), y, metric, **options)
        found, expected = generator.choice(JOBS)(Case(x, y, matrix, dense, number))
    if found.requires_grad:
        found.sum().backward()
    return torch.allclose(found, expected, rtol=1e-4, atol=1e-6)


def _soak(calls: int) -> tuple[Entry, int]:
    """The memory is what the second half adds."""
    start, resident, wrong = time.perf_counter(), [], 0
    with ThreadPoolExecutor(THREADS) as pool:
        for half in (range(calls // 2), range(calls // 2, calls)):
            shares = [half[start : start + 50] for start in range(0, len(half), 50)]
            wrong += sum(pool.map(lambda seeds: sum(not _call(seed) for seed in seeds), shares))
            resident.append(psutil.Process().memory_info().rss)
    return Entry(OURS, time.perf_counter() - start, 2.0 * wrong), max(resident[1] - resident[0], 0)


@dataclass(frozen=True)
class Soak:
    name: str
    calls: int
    most_bytes: int

    def measure(self, settings: Settings) -> Outcome:
        calls = max(round(self.calls * settings.scale), 2)
        size = f"{calls} calls, {THREADS} threads"
        try:
            ours, added_bytes = in_fresh_process(_soak, calls)
        except Exception as cause:  # reported as a failed row, like any other
            return Outcome(size, absent(OURS, cause))
        return Outcome(size, ours, added_bytes=added_bytes, most_bytes=self.most_bytes)


ROWS = [Soak("memory soak", 100_000, most_bytes=20_000_000)]
