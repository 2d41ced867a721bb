"""Searches and exponential sums on the values that trouble them: NaN, infinities, near ties, wide ranges."""

import math

import pytest
import torch

from engine_jobs import assert_near, both_backends, both_precisions, threads
from torchpairwise import backends
from torchpairwise.backends import Settings
from torchpairwise.formula.graph import COLUMN, PAIR, ROW, Space, apply, constant, fold, operand, where
from torchpairwise.formula.program import Output, Program, serialize

ALWAYS = constant(1)
PAIRS = (Space(PAIR),)
ENTRY = operand(0, *PAIRS)
SAMPLES = (Space(ROW, 0), Space(COLUMN, 0), Space(ROW))
X, Y, LIMIT = (operand(*pair) for pair in enumerate(SAMPLES))
SQUARED = fold("sum", (X - Y) ** 2, 0)


def reduce(reduction, spaces, nodes, tensors, backend, k=0):
    text = serialize(Program(spaces, tuple(map(Output, nodes)), keep=ROW, reduction=reduction))
    return backends.run(text, tensors, (), Settings(tensors[0].dtype, k, backend))


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=dtype)


@both_backends
@both_precisions
@pytest.mark.parametrize("reduction", ["smallest", "largest"])
def test_selection_orders_special_values_like_a_stable_sort(reduction, dtype, backend):
    limits = torch.finfo(dtype)
    sizes = torch.tensor([0, limits.tiny / 2, 1, 1 + limits.eps, limits.max, math.inf, math.nan], dtype=dtype)
    picks = (normal(20, 300).abs() * 1000).long() % 14
    entries = torch.cat([sizes, -sizes])[picks]
    entries[0], entries[1], entries[2] = math.nan, math.inf, -math.inf
    expected = entries.sort(stable=True, descending=reduction == "largest")
    for k in (1, 50, 300):
        got = reduce(reduction, PAIRS, [ENTRY, ALWAYS], [entries], backend, k)
        torch.testing.assert_close(got, [t[:, :k] for t in expected], rtol=0, atol=0, equal_nan=True)


@both_backends
@pytest.mark.parametrize("direction", [1, -1])
def test_selection_from_sorted_entries(direction, backend):
    entries = direction * torch.arange(5000.0).expand(20, -1)
    _, indices = reduce("smallest", PAIRS, [ENTRY, ALWAYS], [entries], backend, 9)
    assert torch.equal(indices, entries.argsort()[:, :9])


# A filter may stand in for the entries that grow with the squared distance, and for no others.
OF_SQUARED = {
    "root": (apply("sqrt", SQUARED), lambda s, y: s.sqrt()),
    "shifted": (0.5 * SQUARED - 40, lambda s, y: 0.5 * s - 40),
    "biased": (SQUARED + 9 * fold("sum", Y, 0), lambda s, y: s + 9 * y.sum(-1)),
    "root of shifted": (apply("sqrt", SQUARED + 3), lambda s, y: (s + 3).sqrt()),
    "gated": (where(fold("sum", Y, 0) > 0, SQUARED, 2 * SQUARED), lambda s, y: s * (1 + (y.sum(-1) <= 0))),
    "negated": (-3 * SQUARED, lambda s, y: -3 * s),
    "folded": (abs(SQUARED - 64), lambda s, y: (s - 64).abs()),
    "stepped": (where(SQUARED < 50, 500, SQUARED), lambda s, y: torch.where(s < 50, 500, s)),
}


@pytest.mark.parametrize("name", OF_SQUARED)
def test_a_filter_never_discards_a_winner(name):
    node, function = OF_SQUARED[name]
    # Whole numbers keep the entries exact, and two far clusters make their dot form worthless.
    x, y = (normal(n, 32).round() for n in (40, 600))
    for far in (0, 3000):
        x[::2, 0] += far
        y[::2, 0] += far
        entries = function((x.double()[:, None] - y.double()).square().sum(-1), y).float()
        values, indices = reduce("smallest", SAMPLES[:2], [node, ALWAYS], [x, y], "native", 7)
        assert torch.equal(values, entries.sort().values[:, :7])
        assert torch.equal(indices, entries.argsort(stable=True)[:, :7])


@both_backends
@pytest.mark.parametrize("features", [3, 9, 32])
@pytest.mark.parametrize("name", ["root", "shifted"])
def test_count_and_collect_agree_with_selection_at_the_very_edge(name, features, backend):
    entry = OF_SQUARED[name][0]
    for scale in (1, 1e-21, 1e19)[: 3 if name == "root" else 1]:
        x, y = (scale * (normal(n, features) + 100 * (torch.arange(n) % 2)[:, None]) for n in (40, 300))
        values, indices = reduce("smallest", SAMPLES[:2], [entry, ALWAYS], [x, y], backend, 300)
        edge = values[:, 6]
        for limit in (edge, edge.nextafter(edge - math.inf), -edge, edge * math.inf, edge * math.nan):
            inside = values <= limit[:, None]
            (counts,) = reduce("count", SAMPLES, [entry <= LIMIT], [x, y, limit], backend)
            assert torch.equal(counts, inside.sum(-1))
            tensors, total = [x, y, limit, counts.cumsum(0) - counts], int(counts.sum())
            got = reduce("collect", (*SAMPLES, Space(ROW)), [entry, entry <= LIMIT], tensors, backend, total)
            order = indices.argsort()
            expected = [t.gather(1, order)[inside.gather(1, order)] for t in (values, indices)]
            torch.testing.assert_close(got, expected, rtol=0, atol=0)


@both_backends
@both_precisions
def test_exponential_sums_over_any_range(dtype, backend):
    logits = normal(20, 4000, dtype=dtype)
    logits[0] = -math.inf
    logits[1, :-1] = logits[2, 1:] = -math.inf
    logits[3] -= 1e4
    logits[4] += 1e4
    logits[5] = torch.linspace(-1e30, 1e30, 4000)
    logits[6] = torch.linspace(3000, -3000, 4000)
    logits[7] = torch.linspace(-3000, -2000, 4000)
    logits[8, 2000], logits[9, 5], logits[10, -1] = math.inf, math.nan, math.nan
    logits[11] -= 1e4
    logits[11, :3000] = -math.inf
    logits[12] = 5000
    logits[12, 1000] = math.inf
    for count in (1, 3):
        with threads(count):
            shift, total = reduce("exponential", PAIRS, [ENTRY, ALWAYS], [logits], backend)
        expected = logits.double().logsumexp(-1)
        assert shift.isfinite().all()
        for got, wanted in zip(shift.double() + total.double().log(), expected, strict=True):
            assert_near(got, wanted, 10 * torch.finfo(dtype).eps)
