"""Inputs that other libraries get wrong, on both back ends and in every mode."""

import math

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import distance as sp
from torch import tensor
from torch.func import hessian, jacrev
from torch.testing import assert_close

import torchpairwise as tp
from catalog_cases import MAIN_CASES


@pytest.fixture(autouse=True, params=["native", "reference"])
def backend(request):
    with tp.backend(request.param):
        yield


def in_every_mode(x, y, metric, **options):
    """One pair's value, by each road."""
    both = torch.stack([x, y])
    return torch.stack(
        [
            tp.compare(x[None], y[None], metric, **options)[0, 0],
            tp.compare(both, None, metric, **options)[0, 1],
            tp.compare(both, None, metric, mode="condensed", **options)[0],
            tp.single_comparison(x, y, metric, **options),
            tp.compare_at(both, None, [0], [1], metric, **options)[0],
        ]
    )


def padded(x, features):
    return torch.nn.functional.pad(x, (0, features - x.shape[-1]))


@pytest.mark.parametrize("features", [1, 128])
def test_cancellation_far_from_the_origin(features):
    x = padded(30000 + torch.arange(26.0)[:, None], features).requires_grad_()
    for distances in (tp.euclidean_distances(x)[0], tp.euclidean_distances(x, x.detach())[0]):
        assert_close(distances[:5], torch.arange(5.0), rtol=1e-6, atol=0)
        assert torch.autograd.grad(distances[1], x)[0][0, 0] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("x", "y", "dtype", "metric", "options", "expected"),
    [
        ([1.7e9], [1.7e9 + 1], torch.float64, "euclidean", {}, 1),
        ([300], [304], torch.float16, "euclidean", {}, 4),
        ([100], [101], torch.bfloat16, "euclidean", {}, 1),
        ([10], [250], torch.uint8, "euclidean", {}, 240),
        ([3, 4], [3e20, 4e20], torch.float32, "cosine_similarity", {}, 1),
        ([3, 4], [3e-10, 4e-10], torch.float32, "cosine_similarity", {}, 1),
        ([30, 10], [0, 0], torch.float32, "minkowski", {"p": 40}, 30),
        ([0.03, 0.01], [0, 0], torch.float32, "minkowski", {"p": 40}, 0.03),
        ([3e20, 4e20], [0, 0], torch.float32, "minkowski", {"p": 2}, 5e20),
        ([3e-25, 4e-25], [0, 0], torch.float32, "minkowski", {"p": 2}, 5e-25),
        ([math.nan, 1], [0, 0], torch.float32, "chebyshev", {}, math.nan),
        ([1, math.nan], [0, 0], torch.float32, "chebyshev", {"w": tensor([1.0, 0])}, math.nan),
        ([math.nan, 1], [2, 2], torch.float32, "histogram_intersection", {}, math.nan),
        ([2**62, 5], [2**62 + 1, 5], torch.int64, "hamming", {}, 0.5),
        ([1, 0.0, math.nan], [1 + 1e-15, -0.0, math.nan], torch.float64, "hamming", {}, 2 / 3),
        ([1e-60, 1], [0, 1], torch.float64, "jaccard", {}, 0.5),
        ([0.5, 0], [0.5 - math.pi / 2 - 1.0706, 0], torch.float32, "haversine", {}, math.pi / 2 + 1.0706),
        ([0, 0], [0, 3.1414], torch.float32, "haversine", {}, 3.1414),
        ([1, 0], [-1, 1e-4], torch.float32, "angular", {}, math.pi - 1e-4),
        ([1, 0], [1, 1e-6], torch.float32, "angular", {}, 1e-6),
    ],
)
def test_one_pair(x, y, dtype, metric, options, expected):
    found = in_every_mode(tensor(x, dtype=dtype), tensor(y, dtype=dtype), metric, **options)
    assert found.tolist() == pytest.approx([expected] * 5, rel=1e-5, abs=0, nan_ok=True)


def test_self_distance():
    distances = tp.euclidean_distances(10 * torch.arange(512.0).sin().view(32, 16))
    assert not distances.diagonal().any()
    assert torch.equal(distances, distances.T)


def test_kernel_stays_definite():
    kernel = tp.rbf_kernel(2000 + torch.arange(26.0)[:, None] / 8, gamma=0.5)
    assert kernel[0, 1] == pytest.approx(0.992218, abs=1e-6)
    assert torch.linalg.eigvalsh(kernel.double()).min() > -1e-5


def test_cosine_similarity_stays_in_range():
    assert 1 - 1e-6 < tp.cosine_similarity(torch.ones(1, 7)) <= 1


def test_divergence_of_a_row_and_its_multiple():
    p = tensor([0.1, 0.2, 0.7], dtype=torch.float64)
    assert (in_every_mode(p, 3 * p, "jensenshannon") < 1e-7).all()


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
@pytest.mark.parametrize("step", [2**-4, 2**-12])
def test_jensen_shannon_of_near_rows(dtype, bound, step):
    # These sum to a power of two, so scaling them adds no error of its own.
    x, y = [1, 1, 2], [1 + step, 1 - step, 2]
    with mpmath.workdps(50):
        p, q = ([mpmath.mpf(value) / 4 for value in row] for row in (x, y))
        terms = (a * mpmath.log(2 * a / (a + b)) for a, b in zip(p + q, q + p, strict=True))
        exact = float(mpmath.sqrt(sum(terms) / 2))
    found = tp.jensenshannon_distances(tensor([x], dtype=dtype), tensor([y], dtype=dtype))
    assert found.item() == pytest.approx(exact, rel=bound, abs=0)


@pytest.mark.parametrize("key", ["mahalanobis", "seuclidean", "correlation", "snr", "periodic", "matern"])
def test_an_offset_costs_no_digits(key):
    case = next(case for case in MAIN_CASES if case.entry.key == key)
    x, y, options = case.draw((21,), (35,), features=19, dtype=torch.float32)
    x, y = x + 30000, y + 30000
    found = getattr(tp, case.name)(x, y, **options)
    assert_close(found.double(), case.expected(x, y, options), rtol=1e-5, atol=0)


def test_an_offset_costs_the_gradient_of_a_period_no_digits():
    x, y = torch.randn(2, 40, 1, generator=torch.Generator().manual_seed(0)) + 30000
    period = tensor(5.7, requires_grad=True)
    exact = torch.exp(-2 * (math.pi * (x.double() - y.double().mT) / period.double()).sin().square())
    found, expected = (
        torch.autograd.grad(k.sum(), period) for k in (tp.periodic_kernel(x, y, 1, period), exact)
    )
    assert_close(found, expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_statistics_come_from_one_input_only(metric):
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 9, 3)) * [1e-6, 1, 1e6])
    assert_close(tp.pdist(x, metric), tensor(np.stack([sp.pdist(item, metric) for item in x])))
    with pytest.raises(ValueError, match=r"VI? is required"):
        tp.cdist(x, x + 1, metric)


@pytest.mark.parametrize("other", [[1.0, 2, 0, 3, 1], [30, 0.1, 0, 0.1, 1]], ids=["near", "far"])
def test_bhattacharyya_has_no_slope_at_an_empty_bin(other):
    x, y = tensor([[0.2, 1, 0, 9, 0]], requires_grad=True), tensor([other])
    filled = [0, 1, 3]
    exact = (x[:, filled].sum() * y.sum()).sqrt().log() - (x * y)[:, filled].sqrt().sum().log()
    assert_close(torch.autograd.grad(tp.bhattacharyya_distances(x, y), x), torch.autograd.grad(exact, x))


def test_gradient_at_coincidence():
    x = tensor([[1.0, 2], [1, 2], [4, 6]], requires_grad=True)
    expected = tensor([[-1.2, -1.6], [-1.2, -1.6], [2.4, 3.2]])
    assert_close(torch.autograd.grad(tp.euclidean_distances(x).sum(), x)[0], expected)
    assert_close(torch.autograd.grad(tp.pdist(x).sum(), x)[0], expected / 2)


def from_origin(metric, **options):
    return lambda x: tp.compare(x[None], torch.zeros_like(x)[None], metric, **options)[0, 0]


def test_ties_share_the_gradient():
    assert jacrev(from_origin("chebyshev"))(tensor([2.0, 2])).tolist() == [0.5, 0.5]
    y = tensor([[2.0, 3]])
    assert jacrev(lambda x: tp.histogram_intersection_kernel(x, y).sum())(tensor([[2.0, 2]])).tolist() == [
        [0.5, 1]
    ]


def test_second_derivative():
    assert_close(
        hessian(from_origin("euclidean"))(tensor([3.0, 4])), tensor([[0.128, -0.096], [-0.096, 0.072]])
    )


@pytest.mark.parametrize("x", [0, 1e-5, 3e-5])
def test_matern_is_smooth_at_zero(x):
    kernel, x = from_origin("matern", nu=2.5), tensor([float(x)])
    assert kernel(x) <= 1
    assert_close(jacrev(kernel)(x), -5 / 3 * x, rtol=1e-4, atol=0)
    assert hessian(kernel)(x).item() == pytest.approx(-5 / 3, rel=1e-4)


def test_batched_backward():
    jacobian = jacrev(lambda x: tp.euclidean_distances(x[None], tensor([[0.0, 0], [3, 0]]))[0])(
        tensor([3.0, 4])
    )
    assert_close(jacobian, tensor([[0.6, 0.8], [0, 1]]))


def test_only_a_parameter_is_batched():
    sums = tp.rbf_kernel(tensor([[0.0]]), tensor([[0.0], [1]]), gamma=tensor([1.0, 2, 3])).sum(-1)
    assert_close(sums, tensor([[1.367879], [1.135335], [1.049787]]))


@pytest.mark.parametrize("rows", [0, 1])
def test_empty_condensed_result_has_a_gradient(rows):
    x = torch.ones(rows, 3, requires_grad=True)
    tp.pdist(x).sum().backward()
    assert torch.equal(x.grad, torch.zeros(rows, 3))


RANGES = {
    "cosine": (0, 2),
    "cosine_similarity": (-1, 1),
    "hellinger": (0, 1),
    "total_variation": (0, 1),
    "jensenshannon": (0, math.sqrt(math.log(2))),
    "kl": (0, math.inf),
    "soergel": (0, 1),
    "tanimoto": (0, 1),
    "bhattacharyya_kernel": (0, 1),
}


@pytest.mark.parametrize("metric", RANGES)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**31), magnitude=st.integers(-12, 12), noise=st.sampled_from([0, 1e-7, 1e-3]))
def test_bounded_metrics_stay_in_range_for_near_and_for_disjoint_rows(metric, seed, magnitude, noise):
    generator = torch.Generator().manual_seed(seed)
    x = (torch.rand(8, 19, generator=generator) + 0.01) * 10.0**magnitude
    x[:4, :9] = x[4:, 9:] = 0
    values = tp.compare(x, 3 * x * (1 + noise * torch.randn(8, 19, generator=generator)), metric)
    low, high = RANGES[metric]
    assert ((values >= low) & (values <= high)).all()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("metric", ["euclidean", lambda a, b: (a - b).abs().sum()])
def test_large_integers_keep_their_differences(dtype, metric):
    times = (1_700_000_000 + tensor([[0], [1], [5]])).to(dtype)
    assert_close(tp.pdist(times, metric), tensor([1.0, 5, 4]), rtol=0, atol=0)
    distances, indices = tp.knn(times, metric=metric)
    assert_close(distances[:, 0], tensor([1.0, 1, 4]), rtol=0, atol=0)
    assert indices[:, 0].tolist() == [1, 0, 1]
    assert tp.radius_count(times, radius=4, metric=metric).tolist() == [1, 2, 1]


@pytest.mark.parametrize("scale", [1e-25, 1e20])
@pytest.mark.parametrize("metric", ["snr", "tanimoto", "seuclidean", "mahalanobis"])
def test_a_ratio_does_not_depend_on_the_units(metric, scale):
    x = torch.randn(40, 17, generator=torch.Generator().manual_seed(0))
    assert_close(tp.compare(x * scale, metric=metric), tp.compare(x, metric=metric), rtol=1e-4, atol=1e-5)
