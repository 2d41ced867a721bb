"""Many mixed calls from several threads, during which memory must stay flat."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil
import torch

import torchpairwise as tp
from benchmarks.outcome import OURS, Entry, Outcome, absent
from benchmarks.problem import Settings
from benchmarks.process import in_fresh_process

THREADS = 8
# A new exponent is a new kernel. At this rate the cache of plans, though not those of graphs, is full
# half way through.
CALLS_PER_FORMULA = 80
METRICS = ("euclidean", "manhattan", "cosine", "rbf")


def _call(seed: int) -> bool:
    """One call, and whether it agrees with the dense matrix or with PyTorch."""
    generator = random.Random(seed)
    features, metric = generator.choice([2, 3, 7, 40]), generator.choice(METRICS)
    x, y = (torch.rand(generator.randint(1, 90), features) for _ in range(2))
    if seed % CALLS_PER_FORMULA == 0:
        power = 1 + generator.random()
        found = tp.compare(x, y, lambda a, b: ((a - b).abs() ** power).sum())
        return torch.allclose(found, torch.cdist(x, y, power) ** power, rtol=1e-4, atol=1e-6)
    options = {"gamma": generator.random()} if metric == "rbf" else {}
    matrix = tp.lazy(x.requires_grad_(seed % 4 == 1), y, metric, **options)
    dense = tp.compare(x.detach(), y, metric, **options)
    if seed % 2:
        found, expected = matrix @ y, dense @ y
    else:
        found, expected = matrix.topk(1).values, dense.topk(1).values
    if found.requires_grad:
        found.sum().backward()
    return torch.allclose(found, expected, rtol=1e-4, atol=1e-6)


def _soak(calls: int) -> tuple[Entry, int]:
    """The memory is what the second half adds."""
    start, resident, wrong = time.perf_counter(), [], 0
    with ThreadPoolExecutor(THREADS) as pool:
        for half in (range(calls // 2), range(calls // 2, calls)):
            shares = [half[thread::THREADS] for thread in range(THREADS)]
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
