"""The usual kind of row: ours and its peers are checked, then timed in turns, on one problem."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import torch

from benchmarks.accuracy import Judge, Oracle
from benchmarks.machine import let_threads_settle, matrix_product_rate
from benchmarks.outcome import OURS, SKIPPED, Entry, Outcome, absent
from benchmarks.problem import Problem, Settings, Size
from benchmarks.process import added_peak_bytes

ROUNDS = 5
TURN_SECONDS = 0.1
BRIEF_ROUNDS, BRIEF_SECONDS = 3, 0.015
# A peer this many times slower than the fastest cannot set the target, and leaves after the first round.
OUT_OF_REACH = 3


@dataclass(frozen=True)
class Contestant:
    """A way to solve a problem. `run` imports its library, so that a missing one is only reported."""

    name: str
    run: Callable[[Problem], Any]  # gives an array or a tensor, or a tuple of them
    batches: bool = True  # otherwise it is called on each member of a batch
    float64: bool = True
    slow: bool = False  # to run or to compile: left out by --quick
    sets_target: bool = True

    def call_on(self, problem: Problem) -> Callable[[], Any]:
        if self.batches or not problem.is_batched:
            return partial(self.run, problem)
        return lambda: [self.run(item) for item in problem.items]

    def excuse(self, settings: Settings) -> str:
        if settings.dtype == torch.float64 and not self.float64:
            return "has no float64"
        return SKIPPED if settings.quick and self.slow else ""


@dataclass(frozen=True)
class Race:
    name: str
    size: Size
    ours: Callable[[Problem], Any]
    peers: Sequence[Contestant]
    oracle: Oracle
    target: float
    # Operations per pair of the dot form, where one applies: they decide the matrix-product limit.
    flops_per_pair: Callable[[Problem], float] | None = None
    exponent: float = 1.0  # the mean of gamma·d²; a large one makes a narrow kernel
    upstream: bool = False
    # Maps the drawn samples into the metric's domain.
    domain: Callable[[torch.Tensor], torch.Tensor] | None = None
    # A few short turns and no memory figure: for rows that come in hundreds.
    brief: bool = False
    # Draws a problem of the race's own kind.
    draw: Callable[[Size, torch.dtype], Any] | None = None
    # The settings that the target is for, whatever the command line says.
    pinned: dict[str, Any] = field(default_factory=dict)

    def _problem(self, size: Size, settings: Settings) -> Any:
        if self.draw:
            torch.manual_seed(settings.seed or 0)
            return self.draw(size, settings.dtype)
        problem = settings.draw(size, exponent=self.exponent, upstream=self.upstream)
        if not self.domain:
            return problem
        x = self.domain(problem.x)
        return replace(problem, x=x, y=x if problem.is_self else self.domain(problem.y))

    def measure(self, settings: Settings) -> Outcome:
        settings = replace(settings, **self.pinned)
        size = settings.size_near(self.size)
        problem = self._problem(size, settings)
        judge = _batch_judge(self.oracle, problem)
        # Past a few shapes of one function, torch.compile would refuse to compile it again.
        torch.compiler.reset()

        contestants = [Contestant(OURS, self.ours), *self.peers]
        calls = [contestant.call_on(problem) for contestant in contestants]
        entries = [_qualify(*pair, judge, settings) for pair in zip(contestants, calls, strict=True)]
        ours, *peers = time_in_turns(entries, calls, self.brief)
        flops = size.pairs * self.flops_per_pair(problem) if self.flops_per_pair else None
        return Outcome(
            str(size),
            ours,
            tuple(peers),
            self.target,
            added_bytes=None if self.brief or ours.seconds is None else added_peak_bytes(calls[0]),
            seconds_at_rate=flops and flops / matrix_product_rate(settings.dtype),
        )


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """torch.compile at its fastest: one graph, specialised to the shapes."""
    return torch.compile(function, fullgraph=True, dynamic=False)


def _batch_judge(oracle: Oracle, problem: Problem) -> Judge:
    if not problem.is_batched:
        return oracle(problem)
    judges = {index: oracle(problem.items[index]) for index in (0, -1)}

    def member(result: Any, index: int) -> Any:
        return tuple(part[index] for part in result) if isinstance(result, tuple) else result[index]

    return lambda result: max(judge(member(result, index)) for index, judge in judges.items())


def _qualify(contestant: Contestant, call: Callable[[], Any], judge: Judge, settings: Settings) -> Entry:
    if excuse := contestant.excuse(settings):
        return Entry(contestant.name, remark=excuse)
    return replace(checked(contestant.name, call, judge), sets_target=contestant.sets_target)


def checked(name: str, call: Callable[[], Any], judge: Judge) -> Entry:
    """Check one result. The call is also the warm-up, in which whatever compiles does so."""
    try:
        return Entry(name, math.inf, judge(call()))
    except Exception as cause:  # one broken contestant should not cost the rest of the run
        return absent(name, cause)


def time_in_turns(entries: list[Entry], calls: list[Callable[[], Any]], brief: bool = False) -> list[Entry]:
    """Give each entry its best time. Taking turns spreads the machine's moods over all contestants."""
    entries = list(entries)
    running = [index for index, entry in enumerate(entries) if entry.seconds is not None]
    for _ in range(BRIEF_ROUNDS if brief else ROUNDS):
        for index in running:
            let_threads_settle()
            best = min(
                entries[index].seconds, best_within(BRIEF_SECONDS if brief else TURN_SECONDS, calls[index])
            )
            entries[index] = replace(entries[index], seconds=best)
        leader = min((p.seconds for p in entries[1:] if p.sets_target and p.is_right), default=math.inf)
        running = [index for index in running if index == 0 or entries[index].seconds < OUT_OF_REACH * leader]
    return entries


def best_within(seconds: float, call: Callable[[], Any]) -> float:
    best = math.inf
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        call()
        best = min(best, time.perf_counter() - start)
    return best
