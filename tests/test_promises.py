"""The five promises: accuracy, exactness, repeatability, memory, and no silent failure."""

import math
import sys

import pytest
import torch

import torchpairwise as tp
from engine_jobs import TOLERANCE, WITH_DOT_FORM, both_backends, both_precisions, run_python, threads
from torchpairwise.backends.cpu import plan

F32, F64 = torch.float32, torch.float64


def _unit(v):
    return v / v.norm(dim=-1, keepdim=True)


def _matern(x, y):
    s = 3**0.5 * (x - y).norm(dim=-1) / 8
    return (1 + s) * torch.exp(-s)


# Each metric's options, and its definition on samples that broadcast.
METRICS = {
    "euclidean": ({}, lambda x, y: (x - y).norm(dim=-1)),
    "sqeuclidean": ({}, lambda x, y: (x - y).square().sum(-1)),
    "manhattan": ({}, lambda x, y: (x - y).abs().sum(-1)),
    "chebyshev": ({}, lambda x, y: (x - y).abs().amax(-1)),
    "canberra": ({}, lambda x, y: ((x - y).abs() / (x.abs() + y.abs())).sum(-1)),
    "cosine": ({}, lambda x, y: 1 - (_unit(x) * _unit(y)).sum(-1)),
    "linear": ({}, lambda x, y: (x * y).sum(-1)),
    "rbf": ({}, lambda x, y: torch.exp(-(x - y).square().mean(-1))),
    "matern": ({"length_scale": 8.0}, _matern),
}
DISTANCES = list(METRICS)[:6]
every_metric = pytest.mark.parametrize("metric", METRICS)


def normal(*shape, seed=0, dtype=F32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=F64).to(dtype)


def compare(x, y, metric):
    return tp.compare(x, y, metric, **METRICS[metric][0])


def exactly(x, y, metric):
    return METRICS[metric][1](x.double()[:, None], y.double())


def assert_accurate(got, x, y, metric):
    exact = exactly(x, y, metric)
    size = exact.abs()
    if metric in ("cosine", "linear"):
        size = exactly(x.abs(), y.abs(), metric) if metric == "linear" else 1
    if metric in ("rbf", "matern"):
        size = exact * (-exact.log()).clamp(1, 1000) + 2 * torch.finfo(got.dtype).tiny * 1000
    assert torch.equal(got.isnan(), exact.isnan())
    excess = ((got - exact).abs() / size).nan_to_num(0, math.inf)
    assert excess.max() <= TOLERANCE[got.dtype]


def gradients(function, x, y, dtype):
    x, y = (v.detach().to(dtype).requires_grad_() for v in (x, y))
    entries = function(x, y)
    return torch.autograd.grad(entries, (x, y), normal(*entries.shape, seed=9, dtype=dtype))


def assert_accurate_gradients(x, y, metric):
    got = gradients(lambda x, y: compare(x, y, metric), x, y, x.dtype)
    for ours, exact in zip(got, gradients(lambda x, y: exactly(x, y, metric), x, y, F64), strict=True):
        assert (ours - exact).norm() <= 10 * TOLERANCE[x.dtype] * exact.norm()


class TestAccuracy:
    @every_metric
    @pytest.mark.parametrize(
        ("features", "dtype"), [(3, F32), (200, F32), (200, F64), (50_000, F32)], ids=str
    )
    def test_at_any_length_and_offset(self, metric, features, dtype):
        count = 9 if features > 1000 else 50
        for offset in (0, 30_000):
            x, y = (normal(count, features, seed=seed, dtype=dtype) + offset for seed in (0, 1))
            assert_accurate(compare(x, y, metric), x, y, metric)

    @every_metric
    def test_gradients(self, metric):
        for offset in (0,) if metric == "cosine" else (0, 30_000):
            assert_accurate_gradients(normal(50, 40) + offset, normal(60, 40, seed=1) + offset, metric)

    @pytest.mark.parametrize("metric", ["sqeuclidean", "manhattan", "linear"])
    @pytest.mark.parametrize("features", [128, 1000, 2048, 5000])
    def test_flat_rows_whose_rounding_errors_all_point_one_way(self, metric, features):
        x, y = (normal(100, 1, seed=seed) for seed in (0, 1))
        exact = exactly(x, y, metric) * features
        with tp.backend(WITH_DOT_FORM):
            got = compare(x.repeat(1, features), y.repeat(1, features), metric)
        torch.testing.assert_close(got.double(), exact, rtol=1e-5, atol=0)

    @both_backends
    def test_long_sums_and_their_gradients(self, backend):
        x, y = normal(2, 3).requires_grad_(), torch.full((2_000_000, 3), 0.1)
        with tp.backend(backend):
            matrix = tp.lazy(x, y, "rbf")
            sums, products = matrix.sum(-1), matrix @ torch.ones(len(y))
        exact = exactly(x, y[:1], "rbf")[:, 0] * len(y)
        for got in (sums, products):
            torch.testing.assert_close(got.double(), exact, rtol=1e-5, atol=0)
        torch.testing.assert_close(
            *(torch.autograd.grad(t.sum(), x) for t in (sums, exact)), rtol=1e-4, atol=0
        )

    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
    def test_half_precision_accumulates_in_float32(self, dtype):
        got = tp.manhattan_distances(torch.ones(1, 8192, dtype=dtype), torch.zeros(1, 8192, dtype=dtype))
        assert (got.dtype, got.item()) == (dtype, 8192)


def _with_rows(data, rows, value):
    data[rows] = value
    return data


# Data on which |x|² + |y|² - 2x·y goes wrong, from standard normal samples.
HOSTILE = {
    "clustered": lambda v: 1e-3 * v + 100 * v[:5].repeat(len(v) // 5, 1),
    "sorted clusters": lambda v: v + 1e4 * v[:2].repeat_interleave(len(v) // 2, 0),
    "offset": lambda v: v + 1e6,
    "duplicated": lambda v: v[:7].repeat(len(v), 1)[: len(v)] + 5,
    "nearly duplicated": lambda v: v[:50].repeat(len(v) // 50, 1) + 1e-5 * v,
    "on a line": lambda v: v[:, :1] * v[0] * 100,
    "every scale": lambda v: v * torch.logspace(-12, 12, len(v), dtype=v.dtype)[:, None],
    "one outlier": lambda v: _with_rows(v, [len(v) // 2, 3], v[:2] * 1e15),
    "many outliers": lambda v: _with_rows(v, slice(None, None, 2), v[::2] + 1e9),
}


class TestDotFormGuard:
    @pytest.fixture(autouse=True)
    def with_dot_form(self):
        with tp.backend(WITH_DOT_FORM):
            yield

    @both_precisions
    @pytest.mark.parametrize("kind", HOSTILE)
    def test_values_gradients_and_neighbours(self, kind, dtype):
        data = HOSTILE[kind](normal(200, 130, dtype=dtype))
        x, y = data[::2].clone(), data[40:].clone()
        for metric in ("euclidean", "sqeuclidean", "manhattan"):
            assert_accurate(compare(x, y, metric), x, y, metric)
            assert_accurate_gradients(x, y, metric)
        assert_accurate(compare(data, None, "euclidean"), data, data, "euclidean")

        exact, close = exactly(x, y, "euclidean"), {"rtol": TOLERANCE[dtype], "atol": 0}
        distances, indices = tp.knn(x, y, k=5)
        torch.testing.assert_close(distances.double(), exact.sort().values[:, :5], **close)
        torch.testing.assert_close(distances.double(), exact.gather(1, indices), **close)
        torch.testing.assert_close(tp.lazy(x, y).sum(-1).double(), exact.sum(-1), **close)

    @pytest.mark.parametrize("kind", ["clustered", "offset", "duplicated"])
    def test_weights_and_length_scales(self, kind):
        data, w = HOSTILE[kind](normal(100, 32)), normal(32).abs().index_fill(0, torch.tensor(3), 0)
        squares = (data.double()[:, None] - data.double()[10:]).square()
        got = tp.sqeuclidean_distances(data, data[10:], w=w)
        torch.testing.assert_close(got.double(), squares @ w.double(), rtol=1e-5, atol=0)
        got = tp.rbf_kernel(data, data[10:], length_scale=w + 3)
        torch.testing.assert_close(
            got.double(), (-0.5 * squares @ (w + 3).double() ** -2).exp(), rtol=0, atol=1e-5
        )

    @pytest.mark.parametrize("value", [math.nan, math.inf, 1e30])
    @pytest.mark.parametrize("step", [1, 2, 11, 50])
    def test_bad_rows_do_not_spoil_the_centre(self, value, step):
        x, y = normal(100, 130) + 1000, normal(90, 130, seed=1) + 1000
        x[5::step, 7] = value
        assert_accurate(compare(x, y, "euclidean"), x, y, "euclidean")
        assert_accurate(compare(y, x, "euclidean"), y, x, "euclidean")

    @pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e18, 1e30])
    def test_squares_that_leave_the_range(self, scale):
        x, y = normal(50, 130) * scale, normal(60, 130, seed=1) * scale
        assert_accurate(compare(x, y, "euclidean"), x, y, "euclidean")
        assert_accurate_gradients(x, y, "euclidean")
        assert torch.equal(tp.knn(x, y, k=3)[1], exactly(x, y, "euclidean").argsort()[:, :3])


@both_backends
class TestExactness:
    @pytest.fixture(autouse=True)
    def chosen(self, backend):
        with tp.backend(backend):
            yield

    @pytest.mark.parametrize("metric", DISTANCES)
    def test_equal_rows_are_at_zero_with_gradient_zero(self, metric):
        x = (10 * normal(50, 40) + 3).requires_grad_()
        y = x.detach().flip(0).requires_grad_()
        equal = compare(x, y, metric).flip(1).diagonal()
        assert not any(values.any() for values in (equal, *torch.autograd.grad(equal.sum(), (x, y))))

    @every_metric
    def test_a_self_comparison_is_symmetric(self, metric):
        entries = compare(normal(130, 40) + 3, None, metric)
        assert torch.equal(entries, entries.T)

    @pytest.mark.parametrize(("metric", "top"), [("cosine", 2), ("rbf", 1), ("matern", 1), ("canberra", 40)])
    def test_bounded_metrics_stay_in_range(self, metric, top):
        x = normal(50, 40)
        entries = compare(x, torch.cat([x, -x, 3 * x, -7 * x, x + 1e-6, x + 1e-4, x + 1e20]), metric)
        assert entries.min() >= 0
        assert entries.max() <= top

    @every_metric
    def test_a_nan_reaches_its_own_row_and_column_only(self, metric):
        x, y = normal(50, 40), normal(60, 40, seed=1)
        x[5, 39] = y[59, 0] = math.nan
        assert_accurate(compare(x, y, metric), x, y, metric)

    @pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
    def test_a_weight_of_zero_does_not_hide_a_nan(self, metric):
        x, w = torch.tensor([[math.nan, 1, 1]]), torch.tensor([0.0, 1, 1])
        assert tp.compare(x, torch.zeros(1, 3), metric, w=w).isnan().all()

    def test_a_nan_stays_out_of_the_sums_and_gradients_of_other_rows(self):
        x, y = normal(50, 40), normal(60, 40, seed=1)
        x[5, 0] = math.nan
        sums = tp.lazy(x.requires_grad_(), y).sum(-1)
        for values in (sums, torch.autograd.grad(sums.sum(), x)[0].sum(-1)):
            assert values.isnan().nonzero().tolist() == [[5]]

    def test_a_whole_quotient_is_whole(self):
        x = torch.arange(1.0, 101)[:, None].repeat(1, 5) * 41
        got = tp.compare(x, torch.zeros(1, 5), lambda x, y: ((x - y) / 41).floor().sum())
        assert got[:, 0].tolist() == list(range(5, 505, 5))


class TestRepeatability:
    def test_the_same_bits_at_any_thread_count(self):
        def everything():
            x, y = normal(700, 40).requires_grad_(), normal(3000, 40, seed=1).requires_grad_()
            matrix = tp.lazy(x, y, "rbf")
            found = [tp.euclidean_distances(x, y), matrix @ y[:, 0], matrix.sum(-2), *tp.knn(x, y, k=7)]
            return [*found, *torch.autograd.grad(sum(values.sum() for values in found[:4]), (x, y))]

        with threads(1):
            alone = everything()
        for count in (2, 5):
            with threads(count):
                torch.testing.assert_close(everything(), alone, rtol=0, atol=0)

    @both_backends
    @pytest.mark.parametrize("features", [3, 32])
    def test_ties_go_to_the_lower_index(self, features, backend):
        points = (3 * normal(2050, features)).round()
        x, y = points[:50], points[50:]
        with tp.backend(backend):
            indices = tp.knn(x, y, k=40)[1]
        assert torch.equal(indices, exactly(x, y, "sqeuclidean").argsort(stable=True)[:, :40])

    @pytest.mark.parametrize("metric", ["euclidean", "cosine"])
    def test_neighbours_do_not_depend_on_the_other_queries(self, metric):
        # The candidates are equally far but for rounding, which must come out the same way each time.
        x, y = 1e-7 * normal(70, 32) + (metric == "cosine"), _unit(normal(32)).repeat(500, 1)
        y = y.gather(1, normal(500, 32, seed=1).argsort())
        together = tp.knn(x, y, k=5, metric=metric)
        for row in (0, 33, 69):
            for others in (x[:0], 1e6 + x[:40]):
                found = tp.knn(torch.cat([others, x[row : row + 1]]), y, k=5, metric=metric)
                assert all(torch.equal(a[-1], b[row]) for a, b in zip(found, together, strict=True))


PEAKS = """
import re, sys, torch, torchpairwise as tp

def megabytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024

def product(x, y):
    return (tp.lazy(x, y, "rbf") @ y[:, 0]).square().sum()

def second_order(x, y):
    return torch.autograd.grad(product(x, y), x, create_graph=True)[0].square().sum()

def neighbours(x, y):
    return tp.knn(x, y, k=5)[0].sum()

def dense(x, y):
    return tp.manhattan_distances(x, y).sum()

def tiles(x, y):
    with tp.backend("reference"):
        return product(x, y)

for job, count, features in [(product, 20000, 3), (second_order, 10000, 3), (neighbours, 20000, 3),
                             (dense, 1000, 256), (tiles, 8000, 1)]:
    for rows in (100, count):
        x, y = (torch.rand(rows, features, requires_grad=True) for _ in range(2))
        open("/proc/self/clear_refs", "w").write("5")
        before = megabytes("VmRSS")
        job(x, y).backward()
    print(job.__name__, megabytes("VmHWM") - before)
"""


class TestMemory:
    @pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
    def test_nothing_holds_all_pairs_or_all_terms(self):
        """Each job's matrix, or the dense one's terms, would take 256 MB or more."""
        peaks = dict(line.split() for line in run_python(PEAKS).splitlines())
        assert len(peaks) == 5
        assert all(float(peak) < 100 for peak in peaks.values()), peaks

    def test_backward_keeps_only_what_is_as_small_as_the_inputs(self):
        x, y, saved = normal(300, 3).requires_grad_(), normal(400, 3).requires_grad_(), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()) or t, lambda t: t):
            total = (tp.lazy(x, y, "rbf") @ y[:, 0]).square().sum() + tp.euclidean_distances(x, y).sum()
            torch.autograd.grad(total, y, torch.tensor(1.0))
        assert 0 < max(saved) <= y.numel()

    def test_offsets_beyond_32_bits(self, tmp_path):
        sparse_file = torch.from_file(str(tmp_path / "rows"), shared=True, size=2**32 + 8, dtype=torch.uint8)
        x = sparse_file.as_strided((3, 8), (2**31, 1))
        x.copy_(torch.tensor([[1], [2], [4]]))
        assert tp.manhattan_distances(x, x[1:]).tolist() == [[8, 24], [0, 16], [16, 0]]


class TestNoSilentFailure:
    @pytest.mark.parametrize(
        ("call", "error", "named"),
        [
            (lambda x: tp.euclidean_distances(x, x[:, :2]), ValueError, "x2"),
            (lambda x: tp.euclidean_distances(x[0]), ValueError, "x1"),
            (lambda x: tp.euclidean_distances(x[:, :0]), ValueError, "x1"),
            (lambda x: tp.euclidean_distances(x.expand(2, 4, 3), x.expand(3, 4, 3)), ValueError, "batch"),
            (lambda x: tp.euclidean_distances(x.cfloat()), TypeError, "complex"),
            (lambda x: tp.euclidean_distances(x, w=-x[0].abs()), ValueError, r"\bw\b"),
            (lambda x: tp.euclidean_distances(x, w=x[0] * math.nan), ValueError, r"\bw\b"),
            (lambda x: tp.matern_kernel(x, length_scale=x[0] * 0), ValueError, "length_scale"),
            (lambda x: tp.matern_kernel(x, nu=2), ValueError, "nu"),
            (lambda x: tp.compare(x, metric="euclidian"), ValueError, "euclidean"),
            (lambda x: tp.compare(x, gamma=1.0), TypeError, "gamma"),
            (lambda x: tp.knn(x, x, k=5), ValueError, r"\bk\b"),
            (lambda x: tp.lazy(x) @ x[0], ValueError, "values"),
        ],
    )
    def test_bad_input_is_named(self, call, error, named):
        with pytest.raises(error, match=named):
            call(normal(4, 3))

    def test_a_broken_compiler_is_an_error_and_not_a_slow_answer(self, monkeypatch):
        def broken(*_):
            raise RuntimeError("no code")

        monkeypatch.setattr(plan, "object_code", broken)
        with pytest.raises(RuntimeError, match="no code"):
            tp.compare(normal(4, 3), metric=lambda x, y: ((x - y).abs() ** 1.2345).sum())
