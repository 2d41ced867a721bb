"""Fixed costs: a small call, repeated or at new shapes, the first call of a new formula, and the import."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.outcome import OURS, SKIPPED, Entry, Outcome, absent
from benchmarks.problem import Problem, Settings, Size
from benchmarks.process import in_fresh_process
from benchmarks.race import ROUNDS, Race
from benchmarks.rows import broadcast, dense, keops

# The target bounds the cost of a PyTorch operator, so the plain torch.cdist sets it. The others are shown.
SMALL_CALL = Race(
    "latency small call",
    Size(32, 32, 8),
    ours=lambda p: tp.euclidean_distances(p.x, p.y),
    peers=[
        replace(peer, sets_target=peer.name == "torch.cdist", slow=False)
        for peer in dense.EUCLIDEAN_PEERS
        if peer.name != "torch.compile"
    ],
    oracle=accuracy.distances("euclidean"),
    target=1 / 1.5,
)


@dataclass(frozen=True)
class NewShapes:
    """Small calls whose shapes have not come before, so that nothing but the kernel is ready."""

    name: str

    def measure(self, settings: Settings) -> Outcome:
        x, y = torch.rand(2, 50, 8, dtype=settings.dtype)
        calls = [(x[:rows], y[:columns]) for rows in range(20, 50) for columns in range(20, 50)]
        entries = []
        for name, function in ((OURS, tp.euclidean_distances), ("torch.cdist", torch.cdist)):
            seconds = []
            for samples in calls:
                start = time.perf_counter()
                function(*samples)
                seconds.append(time.perf_counter() - start)
            entries.append(Entry(name, statistics.median(seconds)))
        return Outcome("20 to 49 a side, D=8", entries[0], (entries[1],))


# Each formula is the sum of a term in `x - y`, spelt so that torch and KeOps both take it.
Term = Callable[[Any], Any]
TERMS: tuple[Term, ...] = (
    lambda difference: (1 + difference.abs()).log(),
    lambda difference: difference.square() / (1 + difference.abs()),
)
FORMULA_SIZE = Size(256, 256, 16)


def _ours(term: Term, problem: Problem) -> Tensor:
    return tp.compare(problem.x, problem.y, metric=lambda a, b: term(a - b).sum())


def _torch_compile(term: Term, problem: Problem) -> Tensor:
    return torch.compile(lambda x, y: term(broadcast.differences(x, y)).sum(-1))(problem.x, problem.y)


def _keops(term: Term, problem: Problem) -> Tensor:
    """KeOps only reduces, so its matrix is a product with the identity."""
    identity = torch.eye(len(problem.y), dtype=problem.y.dtype)
    return term(keops.differences(problem.x, problem.y)).sum(-1) @ identity


FIRST_CALLERS = {OURS: _ours, "torch.compile": _torch_compile, "KeOps": _keops}


def _formula_size(settings: Settings) -> Size:
    return replace(settings, shape="square").size_near(FORMULA_SIZE)


def _call_each_formula(name: str, settings: Settings, empty_folder: str) -> list[Entry]:
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=empty_folder, KEOPS_CACHE_FOLDER=empty_folder)
    problem = settings.draw(_formula_size(settings))
    entries = []
    for term in TERMS:
        start = time.perf_counter()
        matrix = FIRST_CALLERS[name](term, problem)
        seconds = time.perf_counter() - start
        oracle = accuracy.distances(lambda a, b, term=term: term(torch.from_numpy(a - b)).sum().item())
        entries.append(Entry(name, seconds, oracle(problem)(matrix)))
    return entries


@cache
def _first_calls(name: str, settings: Settings) -> list[Entry]:
    """An entry for each of `TERMS`, called in order in one fresh process with empty caches."""
    if settings.quick and name != OURS:
        return [Entry(name, remark=SKIPPED)] * len(TERMS)
    with tempfile.TemporaryDirectory() as empty_folder:
        try:
            return in_fresh_process(_call_each_formula, name, settings, empty_folder)
        except Exception as cause:  # one broken contestant should not cost the rest of the run
            return [absent(name, cause)] * len(TERMS)


@dataclass(frozen=True)
class FirstCall:
    """A process's first formula also pays for starting the compiler; a later one is the closer race."""

    name: str
    formulas_before: int

    def measure(self, settings: Settings) -> Outcome:
        ours, *peers = (_first_calls(name, settings)[self.formulas_before] for name in FIRST_CALLERS)
        return Outcome(str(_formula_size(settings)), ours, tuple(peers), target=5)


TIME_IMPORTS = """
from time import perf_counter
start = perf_counter()
import torch
middle = perf_counter()
import torchpairwise
print(middle - start, perf_counter() - middle)
"""


@dataclass(frozen=True)
class Import:
    name: str
    share_of_torch: float

    def measure(self, settings: Settings) -> Outcome:
        # An installed package has its bytecode, which a checkout may lack. The first run writes it for both.
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
            command = [sys.executable, "-c", TIME_IMPORTS]
            runs = [subprocess.check_output(command, env=environment).split() for _ in range(1 + ROUNDS)][1:]
        theirs, ours = (min(map(float, times)) for times in zip(*runs, strict=True))
        return Outcome(
            "after torch", Entry(OURS, ours), (Entry("import torch", theirs),), 1 / self.share_of_torch
        )


ROWS = [
    SMALL_CALL,
    NewShapes("latency new shapes"),
    FirstCall("latency first formula", formulas_before=0),
    FirstCall("latency second formula", formulas_before=1),
    Import("latency import", share_of_torch=0.15),
]
