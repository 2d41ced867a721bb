"""Brings the potentials near the solution cheaply, by way of easier problems: larger ε, and fewer points."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .transport_ascent import ascend
from .transport_dual import Dual

# The marginal error to which an easier problem is solved.
TOLERANCE = 1e-2
# Unless the user says otherwise, an ε this many times below the cost is approached in stages of this ratio.
SMALL_EPSILON, RATIO = 32, 1 / 3
# A side of at least this many points is first solved on a sample this many times smaller.
LEAST_SAMPLED, THINNING = 2048, 4
# How many stages a sample can stand in for. At a smaller ε its own spacing shows.
STAGES_ON_SAMPLE = 5
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def _stages(dual: Dual, ratio: float | None) -> list[float]:
    """The values of ε from the scale of the cost down to the problem's own."""
    sizes = dual.cost.shape[-2:]
    sample = dual.cost.block(
        *(torch.arange(0, n, n // 128 + 1, device=dual.a.device) for n in sizes)
    ).double()
    sample = sample[sample.isfinite()]
    span = float((sample - sample.min()).mean()) / dual.epsilon if sample.numel() else 0
    if span <= (1 if ratio else SMALL_EPSILON):
        return [dual.epsilon]
    ratio = ratio or RATIO
    count = min(int(math.log(span) / -math.log(ratio)), 10_000)
    return [dual.epsilon / ratio**stage for stage in range(count, -1, -1)]


def _sample(masses: Tensor) -> tuple[Tensor | None, Tensor]:
    """Indices in proportion to the masses, in no step with any period of the data, and their new masses."""
    if masses.shape[-1] < LEAST_SAMPLED:
        return None, masses
    count, totals = masses.shape[-1] // THINNING, masses.cumsum(-1)
    places = (torch.arange(1, count + 1, dtype=torch.float64, device=masses.device) * _GOLDEN_RATIO).frac()
    indices = torch.searchsorted(totals, places * totals[..., -1:]).clamp(max=masses.shape[-1] - 1)
    return indices, (totals[..., -1:] / count).expand(indices.shape)


def _from_sample(dual: Dual, budget: Tensor, check_every: int) -> Tensor | None:
    """Row potentials, unless the problem is small or its sample has no solution, as with forbidden pairs."""
    if max(dual.cost.shape[-2:]) < LEAST_SAMPLED:
        return None
    (rows, a), (columns, b) = _sample(dual.a), _sample(dual.b)
    coarse = dual._replace(cost=dual.cost.take(rows, columns), a=a, b=b)
    f, _ = approach(coarse, None, None, budget, check_every)
    point, _, status = ascend(coarse, f, False, TOLERANCE, 0.0, budget, check_every)
    f = dual._replace(cost=dual.cost.take(None, columns), b=b).best_rows(point.g)
    return f if (status == 0).all() and f.isfinite().all() else None


def approach(
    dual: Dual, f: Tensor | None, ratio: float | None, budget: Tensor, check_every: int
) -> tuple[Tensor, Tensor]:
    """Row potentials to start from, and how many of the `budget` iterations on the whole cost they took."""
    stages, spent = _stages(dual, ratio), torch.zeros_like(budget)
    if f is None and ratio is None:
        rest = stages[min(STAGES_ON_SAMPLE, len(stages) - 1) :]
        f = _from_sample(dual._replace(epsilon=rest[0]), budget, check_every)
        stages = stages if f is None else rest
    f = torch.zeros_like(dual.a) if f is None else f
    for epsilon in stages[:-1]:
        if (spent >= budget).any():
            break
        stage = dual._replace(epsilon=epsilon)
        point, steps, _ = ascend(stage, f, False, TOLERANCE, 0.0, budget - spent, check_every)
        f, spent = point.f + point.step, spent + steps
    return f, spent
