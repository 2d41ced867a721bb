"""Consumers on inputs that break other libraries: NaN, infinities, ties, no entries and very many."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.streaming import ranks

INF, NAN = math.inf, math.nan


@pytest.fixture(params=["reference", "native"])
def backend(request):
    with tp.backend(request.param):
        yield


def test_logsumexp_of_a_tile_that_is_all_masked(backend):
    logits = torch.tensor([[-INF, -INF, 0.0], [-INF, -INF, -INF]], requires_grad=True)
    result = tp.as_lazy(logits, chunk_size=2).logsumexp(-1)
    result.backward(torch.ones(2))
    assert result.tolist() == [0, -INF]
    assert logits.grad.tolist() == [[0, 0, 1], [0, 0, 0]]


def test_logsumexp_merges_an_empty_tile_with_very_low_logits():
    y = torch.tensor([[-INF], [-INF], [-2000.0], [-2000.0]])
    matrix = tp.lazy(torch.zeros(2, 1), y, lambda a, b: (a + b).flip(0).sum(), chunk_size=2)
    assert_close(matrix.logsumexp(-1), torch.full((2,), math.log(2) - 2000))


def test_only_a_parameter_is_batched(backend):
    kernel = tp.lazy(torch.zeros(1, 1), torch.tensor([[0.0], [1.0]]), "rbf", gamma=torch.tensor([1.0, 2, 3]))
    assert_close(kernel.sum(-1), torch.tensor([[1.367879], [1.135335], [1.049787]]))


def test_a_count_beyond_32_bits():
    assert (tp.lazy(torch.zeros(46341, 1), metric="manhattan") >= 0).count_nonzero().item() == 2_147_488_281


def test_a_dense_result_larger_than_memory_is_refused():
    matrix = tp.lazy(torch.zeros(1, 3).expand(10_000_000, 3))
    for huge in (matrix, matrix.centered()):
        with pytest.raises(MemoryError, match=r"100,000,000,000,000 entries.* 372,529.0 GiB"):
            huge.to_dense()


def test_statistics_far_from_the_origin(backend):
    x = 30000 + torch.arange(26.0)[:, None]
    assert_close((tp.lazy(x) + 1e6).var(-1), torch.cdist(x.double(), x.double()).var(-1).float())
    steps = (x.T - x).double()
    expected = (torch.exp(-0.5 * steps.square()) * steps).sum(-1, keepdim=True)
    assert_close(tp.lazy(x, metric="rbf", gamma=0.5).displacement(), expected.float())


def test_half_precision_accumulates_in_float32():
    ones = tp.as_lazy(torch.ones(2, 70000, dtype=torch.float16))
    assert_close(ones.mean(-1), torch.ones(2, dtype=torch.float16))
    assert_close(ones.var(), torch.zeros((), dtype=torch.float16))


def test_a_product_with_zeros_has_gradients():
    entries = torch.tensor([[2.0, 0, -3], [0, 0, 5], [1e30, 1e30, 1e-30]], requires_grad=True)
    result = tp.as_lazy(entries).prod(-1)
    assert_close(result, torch.tensor([0, 0, 1e30]))
    result[:2].sum().backward()
    assert_close(entries.grad[:2], torch.tensor([[0, -6.0, 0], [0, 0, 0]]))


ENTRIES = st.sampled_from([-INF, -2.5, -0.0, 0.0, 1e-42, 1.0, 1.0, 3.0, INF, NAN])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(ENTRIES, min_size=16, max_size=16), st.sampled_from([-1, -2, None]), st.booleans())
def test_order_among_ties_infinities_and_nan(entries, dim, exclude_self):
    stored = torch.tensor(entries).view(4, 4)
    lines = stored.T if dim == -2 else stored
    lines = lines[~torch.eye(4, dtype=torch.bool)].view(4, 3) if exclude_self else lines
    lines = lines.flatten() if dim is None else lines
    matrix, exact = tp.as_lazy(stored), {"rtol": 0, "atol": 0, "equal_nan": True}
    with tp.backend("reference"):
        assert_close(matrix.amin(dim, exclude_self=exclude_self), lines.amin(-1), **exact)
        assert_close(matrix.amax(dim, exclude_self=exclude_self), lines.amax(-1), **exact)
        assert_close(matrix.median(dim, exclude_self=exclude_self), lines.median(-1).values, **exact)
        if not exclude_self:
            assert_close(matrix.argmin(dim), lines.argmin(-1))
            assert_close(matrix.argmax(dim), lines.argmax(-1))


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
@pytest.mark.parametrize("q", [0, 0.25, 0.5, 0.93, 1])
def test_quantiles_in_several_bands(q, interpolation, monkeypatch):
    monkeypatch.setattr(ranks, "BAND_ENTRIES", 20)
    stored = torch.randint(-4, 5, (7, 7)).float()
    others = stored[~torch.eye(7, dtype=torch.bool)].view(7, 6)
    with tp.backend("reference"):
        for dim in (-1, None):
            found = tp.as_lazy(stored).quantile(q, dim, interpolation=interpolation, exclude_self=True)
            assert_close(found, others.quantile(q, dim, interpolation=interpolation))


@pytest.mark.parametrize(
    ("name", "identity"),
    {
        "sum": 0,
        "mean": NAN,
        "prod": 1,
        "logsumexp": -INF,
        "count_nonzero": 0,
        "var": NAN,
        "all": True,
        "any": False,
        "median": NAN,
    }.items(),
)
def test_reductions_of_no_entries(name, identity, backend):
    consumer = getattr(tp.lazy(torch.ones(2, 3), torch.ones(0, 3)), name)
    for dim, shape in ((-1, (2,)), (-2, (0,)), (None, ())):
        assert_close(consumer(dim).double(), torch.full(shape, identity).double(), equal_nan=True)


def test_padded_values_do_not_reach_a_product(backend):
    x, values = torch.tensor([[[0.0], [1], [NAN]]]), torch.tensor([[[1.0], [2], [NAN]]])
    matrix = tp.lazy(x, x1_lengths=torch.tensor([2]))
    assert (matrix @ values).flatten().tolist() == [2, 1, 0]
    assert matrix.softmax_matmul(values, exclude_self=True).flatten().tolist() == [2, 1, 0]
    assert (matrix.softmax(exclude_self=True) @ values).flatten().tolist() == [2, 1, 0]


A = tp.as_lazy(torch.ones(2, 3, 4))
MISTAKES = [
    (lambda: A.sum(0), ValueError, "dim must be"),
    (lambda: A.sum((-1, 2)), ValueError, "once each"),
    (lambda: A.sum(exclude_self=True), ValueError, "as many rows as columns"),
    (lambda: A.topk(5), ValueError, "between 0 and"),
    (lambda: A.topk(1.5), TypeError, "k must be an integer"),
    (lambda: tp.as_lazy(torch.ones(2, 0)).min(-1), ValueError, "no entries"),
    (lambda: A.median(mask=tp.masks.causal()), TypeError, "takes no mask"),
    (lambda: A.any(predicate=torch.isnan, mask=tp.masks.causal()), TypeError, "takes no mask"),
    (lambda: A.any(predicate=torch.exp), TypeError, "bool"),
    (lambda: A.quantile(1.5), ValueError, "between 0 and 1"),
    (lambda: A.quantile(0.5, interpolation="cubic"), ValueError, "interpolation"),
    (lambda: A.weighted_mean(torch.tensor([1.0, -1, 1, 1])), ValueError, "weights must be at least 0"),
    (lambda: A.weighted_var(-A), ValueError, "weights must be at least 0"),
    (lambda: A.reduce("total"), ValueError, "reduction must be"),
    (lambda: A.reduce("sum", correction=1), TypeError, "correction"),
    (lambda: A.block(torch.tensor([3]), torch.tensor([0])), ValueError, "rows must be indices below 3"),
    (lambda: A.hsic(A), ValueError, "square"),
    (lambda: A.displacement(), TypeError, "vectors"),
    (lambda: tp.lazy(torch.ones(2, 3, 1), x1_lengths=torch.tensor([1, 4])), ValueError, "x1_lengths must be"),
    (
        lambda: tp.lazy(torch.ones(2, 3, 1), x2_lengths=torch.tensor([1, 2])),
        ValueError,
        "x2_lengths needs x2",
    ),
    (lambda: tp.lazy(torch.ones(3, 1), chunk_size=0), ValueError, "chunk_size"),
]


@pytest.mark.parametrize(("call", "kind", "message"), MISTAKES)
def test_mistakes_are_explained(call, kind, message):
    with tp.backend("reference"), pytest.raises(kind, match=message):
        call()


def test_autocast_costs_no_digits():
    x, values = torch.rand(2, 9, 3, generator=torch.Generator().manual_seed(0))
    matrix = tp.lazy(x, backend="reference")

    def products():
        return matrix.quadratic(values), matrix.centered(values[:, 0]) @ values

    with torch.autocast("cpu"):
        found = products()
    assert_close(found, products(), rtol=0, atol=0)


@pytest.mark.parametrize("metric", ["correlation", lambda a, b, w: (w * (1 - a).sqrt() * b).cumsum(0)[-1]])
def test_padding_stays_within_the_domain_of_any_metric(metric):
    x, y = torch.rand(2, 5, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    y, w = y.requires_grad_(), torch.tensor([1.0, 0, 2, 0], dtype=torch.float64, requires_grad=True)
    found = tp.lazy(x, y, metric, w=w, x1_lengths=3, backend="reference").sum()
    expected = tp.lazy(x[:3], y, metric, w=w, backend="reference").sum()
    assert_close(torch.autograd.grad(found, (y, w)), torch.autograd.grad(expected, (y, w)))


def test_the_variance_of_a_constant_row_has_its_curvature():
    row, hessian = torch.ones(1, 3, dtype=torch.float64), torch.autograd.functional.hessian
    found = hessian(lambda row: tp.as_lazy(row).var(-1).sum(), row)
    torch.testing.assert_close(found.view(3, 3), torch.eye(3, dtype=torch.float64) - 1 / 3)
