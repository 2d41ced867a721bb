"""Draws the cases, and measures one."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from benchmarks import accuracy
from benchmarks.machine import matrix_product_rate
from benchmarks.outcome import OURS, Outcome, Verdict
from benchmarks.problem import DATA, Settings, Size
from benchmarks.race import checked, time_in_turns
from benchmarks.rows import catalog
from benchmarks.sweep import peers
from benchmarks.sweep.jobs import JOBS, Task, from_matrix
from torchpairwise.catalog import ENTRIES

# Half of the cases use these.
POPULAR = "euclidean_distances cosine_distances manhattan_distances rbf_kernel linear_kernel".split()
NORMALISED = ("cosine", "correlation", "angular")
MOST_FEATURES = 4096
# Pairs times features, which a peer that forms every difference gets through in a fraction of a second.
WORK = 2**24
LARGE = 2**31
MOST_PAIRS = 2**23
TARGET = 0.9
# Quicker cases show the cost of a call more than that of the work.
SHORTEST_JUDGED = 1e-3
JUDGED_ROWS = 6

# From the number of pairs.
SHAPES: dict[str, Callable[[float], tuple[int, int, tuple[int, ...]]]] = {
    "tiny": lambda pairs: (17, 23, ()),
    "one against many": lambda pairs: (1, round(pairs / 4), ()),
    "small batches": lambda pairs: (19, 27, (max(round(pairs / 2000), 2),)),
    "square": lambda pairs: (round(pairs**0.5), round(pairs**0.5 * 1.1), ()),
}


@dataclass(frozen=True)
class Case:
    metric: str
    job: str
    size: Size
    dtype: torch.dtype
    data: str
    backward: bool
    seed: int

    @property
    def name(self) -> str:
        words = [self.metric.removesuffix("_distances"), self.job, str(self.dtype)[6:], self.data]
        return ", ".join(words + ["backward"] * self.backward)

    def measure(self, settings: Settings) -> Outcome:
        task, x, y = self._draw(replace(settings, dtype=self.dtype, data=self.data, seed=self.seed))
        is_large = self.size.pairs * self.size.d > 4 * WORK and self.job != "paired"
        judge = self._judge(task, x, y)
        contestants = {OURS: partial(JOBS[self.job].ours, task)}
        contestants |= peers.peers(self.job, task, x, self.backward, is_large)
        calls = [
            partial(self._both_ways if self.backward else _forward, f, x, y) for f in contestants.values()
        ]
        entries = [checked(name, call, judge) for name, call in zip(contestants, calls, strict=True)]
        entries = time_in_turns(entries, calls, brief=True)
        flops = self.size.pairs * 2 * self.size.d * (3 if self.backward else 1)
        is_product = peers.is_product(task) and self.job != "paired"
        at_rate = flops / matrix_product_rate(self.dtype) if is_product else None
        return Outcome(str(self.size), entries[0], tuple(entries[1:]), TARGET, seconds_at_rate=at_rate)

    def _draw(self, settings: Settings) -> tuple[Task, Tensor, Tensor]:
        entry, problem = ENTRIES[self.metric], settings.draw(self.size)
        domain = catalog.domain(entry) or (lambda x: x)
        x = domain(problem.x)
        y = x if problem.is_self else domain(problem.y)
        values = torch.rand(self.size.columns, dtype=x.dtype if x.is_floating_point() else torch.float32)
        task = Task(entry, catalog.options(entry.key, self.size.d, self.dtype), values, 0.0)
        # A radius that takes in about one pair in fifty, and lies between two distances.
        some = peers.definition(task)(x.flatten(0, -2)[:8], y.flatten(0, -2)[:256]).double() * task.sign
        ranked = some.flatten().nan_to_num().unique()
        radius = ranked[len(ranked) // 50 :][:2].mean().item() * task.sign
        return replace(task, radius=max(radius, 0) if task.sign > 0 else radius), x, y

    def _both_ways(self, function: peers.Peer, x: Tensor, y: Tensor) -> Tensor:
        inputs = [samples.detach().requires_grad_() for samples in ([x] if x is y else [x, y])]
        result = function(inputs[0], inputs[-1])
        torch.autograd.grad(result, inputs, result.detach())
        return result.detach()

    def _judge(self, task: Task, x: Tensor, y: Tensor) -> accuracy.Judge:
        """Of the first item's first rows, relative to the largest value. The tests judge gradients."""
        options = {
            key: value.double() if torch.is_tensor(value) else value for key, value in task.options.items()
        }
        wide = replace(task, options=options)
        x, y = (side[0] if self.size.batch else side for side in (x, y))
        x, y = (side.double() if side.is_floating_point() else side for side in (x, y))
        definition, rows = peers.definition(wide), min(JUDGED_ROWS, max(WORK // y.numel(), 1))
        if self.job == "condensed":
            exact = definition(x[:1], x[1:])[0]
        else:
            exact = from_matrix(
                self.job, wide, definition, 1, x[:rows], y[:rows] if self.job == "paired" else y
            )
        bound = accuracy.BOUND[self.dtype if task.entry.differentiable else torch.float32]
        # These work on rows of size 1 and may cancel: the promise is relative to that, before any root.
        cancels = task.entry.key in NORMALISED or catalog.domain(task.entry) is catalog.histograms
        terms = float(cancels) * (len(y) if self.job == "product" else 1)

        def excess(found: Tensor, wanted: Tensor | float) -> Tensor:
            return (found - wanted) * (found + wanted if task.entry.key == "jensenshannon" else 1)

        if self.job == "radius count":
            matrix = definition(x[:rows], y).double()
            return self._count_judge(task.sign * excess(matrix, task.radius), bound * _size(matrix, terms))
        allowed = bound * _size(exact, terms)

        def judge(result: Tensor) -> float:
            found = (result[0] if self.size.batch else result)[: len(exact)].double().view(exact.shape)
            agrees = (found == exact) | (found.isnan() & exact.isnan())
            return (
                torch.where(agrees, 0, excess(found, exact).abs() / allowed).nan_to_num(math.inf).max().item()
            )

        return judge

    def _count_judge(self, beyond: Tensor, allowed: Tensor) -> accuracy.Judge:
        """An entry that is `beyond` the radius by less than its allowed error may count or not."""
        fewest, most = ((beyond <= margin).sum(-1) for margin in (-allowed, allowed))

        def judge(result: Tensor) -> float:
            found = (result[0] if self.size.batch else result)[: len(beyond)]
            return 0 if ((fewest <= found) & (found <= most)).all() else math.inf

        return judge


def _size(exact: Tensor, least: float) -> Tensor:
    return exact.double().nan_to_num(0, 0, 0).abs().max().clamp(min=least)


def _forward(function: peers.Peer, x: Tensor, y: Tensor) -> Tensor:
    return function(x, y)


def _case(generator: random.Random) -> Case:
    vectors = [name for name, entry in ENTRIES.items() if entry.family == "vector"]
    entry = ENTRIES[generator.choice(generator.choice([POPULAR, vectors]))]
    job = generator.choice([name for name in JOBS if entry.symmetric or name != "condensed"])
    features = entry.features or round(MOST_FEATURES ** generator.random())
    has_product = entry.name in catalog.PRODUCTS or entry.key in ("euclidean", "sqeuclidean", "rbf")
    shape = generator.choice([*SHAPES, "large" if has_product else "square"])
    work = LARGE if shape == "large" and job != "paired" else WORK
    pairs = min(work / max(features, 4), MOST_PAIRS) * generator.uniform(0.5, 1)
    n, m, batch = SHAPES["square" if shape == "large" else shape](pairs)
    if job == "paired":
        n = m = max(n, m) * (1 if shape in ("tiny", "one against many", "small batches") else 64)
    if JOBS[job].is_self:
        n, m = max(n, 17), None
    backward = entry.differentiable and JOBS[job].differentiable and generator.random() < 0.4
    dtype = generator.choice([torch.float32, torch.float32, torch.float64])
    data = generator.choice([name for name in DATA if name != "normal"])
    return Case(
        entry.name, job, Size(n, m, features, batch), dtype, data, backward, generator.getrandbits(31)
    )


def draw(count: int, seed: int | None) -> list[Case]:
    generator = random.Random(seed or 0)
    return [_case(generator) for _ in range(count)]


def summary(outcomes: Sequence[Outcome]) -> str:
    ratios = [outcome.ratio for outcome in outcomes if outcome.ratio]
    long = [outcome for outcome in outcomes if outcome.ratio and outcome.ours.seconds > SHORTEST_JUDGED]
    missed = sum(outcome.verdict is Verdict.MISSED for outcome in long)
    return (
        f"Geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios or [math.nan]):.2f}×. "
        f"Of the {len(long)} cases that take over a millisecond, {missed} are under {TARGET}×."
    )
