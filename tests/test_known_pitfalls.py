"""Inputs on which other libraries' distances, kernels and searches have gone wrong."""

import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

import torchpairwise as tp

pytestmark = pytest.mark.usefixtures("each_backend")
ORIGIN = torch.zeros(1, 2)


@pytest.fixture(params=["native", "reference"])
def each_backend(request):
    with tp.backend(request.param):
        yield


def padded(points, features):
    return torch.nn.functional.pad(points[:, None], (0, features - 1))


@pytest.mark.parametrize("features", [1, 128])
def test_no_cancellation_far_from_the_origin(features):
    x = padded(30_000 + torch.arange(26.0), features).requires_grad_()
    distances = tp.euclidean_distances(x)
    assert distances[0].tolist() == list(range(26))
    assert torch.autograd.grad(distances[0, 1], x)[0][:2, 0].tolist() == [-1, 1]
    assert tp.knn(x.detach(), k=2)[0][0].tolist() == [1, 2]
    seconds = padded(tensor([1.7e9, 1.7e9 + 1], dtype=torch.float64), features)
    assert tp.euclidean_distances(seconds[:1], seconds[1:]).item() == 1


def test_self_distance():
    x = 10 * torch.arange(512.0).sin().view(32, 16)
    for distances in (tp.euclidean_distances(x), tp.euclidean_distances(x, x.clone())):
        assert not distances.diagonal().any()
    assert torch.equal(tp.euclidean_distances(x), tp.euclidean_distances(x).T)


@pytest.mark.parametrize("features", [1, 128])
def test_a_kernel_far_from_the_origin_stays_definite(features):
    kernel = tp.rbf_kernel(padded(2000 + torch.arange(26) / 8, features), gamma=0.5)
    assert kernel[0, 1].item() == pytest.approx(0.992218, abs=1e-6)
    assert torch.linalg.eigvalsh(kernel.double()).min() > -1e-5


@pytest.mark.parametrize(
    ("dtype", "a", "b"),
    [(torch.float16, 300, 304), (torch.bfloat16, 100, 101), (torch.uint8, 10, 250)],
    ids=str,
)
def test_narrow_dtypes_neither_overflow_nor_wrap(dtype, a, b):
    assert tp.euclidean_distances(tensor([[a]], dtype=dtype), tensor([[b]], dtype=dtype)).item() == b - a


def test_cosine_keeps_its_range_at_any_scale():
    assert tp.cosine_distances(torch.ones(1, 7), torch.ones(1, 7)).item() == 0
    distances = tp.cosine_distances(
        tensor([[3.0, 4]]), tensor([[3e20, 4e20], [3e-10, 4e-10], [3e-30, 4e-30]])
    )
    assert distances[0].tolist() == pytest.approx([0, 0, 0], abs=1e-7)


def test_powers_neither_overflow_nor_underflow():
    extreme = tensor([[3e20, 4e20], [3e-25, 4e-25]], requires_grad=True)
    distances = tp.euclidean_distances(ORIGIN, extreme)
    assert_close(distances, tensor([[5e20, 5e-25]]), rtol=1e-6, atol=0)
    assert_close(torch.autograd.grad(distances.sum(), extreme)[0], tensor([[0.6, 0.8]] * 2))

    def fortieth(x, y):
        return ((x - y).abs() ** 40).sum() ** (1 / 40)

    distances = tp.compare(ORIGIN, tensor([[30, 10], [0.03, 0.01]]), fortieth)
    assert_close(distances, tensor([[30, 0.03]]), rtol=1e-6, atol=0)


def test_chebyshev_does_not_swallow_nan():
    assert tp.chebyshev_distances(tensor([[math.nan, 1], [1, math.nan]]), ORIGIN).isnan().all()


def test_gradient_at_coincidence():
    x = tensor([[1.0, 2], [1, 2], [4, 6]], requires_grad=True)
    for total in (tp.euclidean_distances(x).sum(), tp.lazy(x).sum()):
        assert_close(torch.autograd.grad(total, x)[0], tensor([[-1.2, -1.6], [-1.2, -1.6], [2.4, 3.2]]))


def test_gradient_at_a_tie():
    x = tensor([[2.0, 2]], requires_grad=True)
    assert torch.autograd.grad(tp.chebyshev_distances(x, ORIGIN), x)[0].tolist() == [[0.5, 0.5]]


def test_second_derivative():
    hessian = torch.func.hessian(lambda x: tp.euclidean_distances(x[None], ORIGIN).sum())(tensor([3.0, 4]))
    assert_close(hessian, tensor([[0.128, -0.096], [-0.096, 0.072]]))


@pytest.mark.parametrize(("nu", "curvature"), [(1.5, -3), (2.5, -5 / 3), (math.inf, -1)])
def test_a_smooth_kernel_is_curved_at_zero(nu, curvature):
    slope = torch.func.grad(lambda x: tp.matern_kernel(x.view(1, 1), torch.zeros(1, 1), nu=nu).sum())
    assert slope(tensor(0.0)) == 0
    assert torch.func.grad(slope)(tensor(0.0)).item() == pytest.approx(curvature)


def test_batched_backward():
    others = tensor([[0.0, 0], [3, 0]])
    jacobian = torch.func.jacrev(lambda x: tp.euclidean_distances(x[None], others)[0])(tensor([3.0, 4]))
    assert_close(jacobian, tensor([[0.6, 0.8], [0, 1]]))


def test_only_a_parameter_is_batched():
    def row_sum(gamma):
        return tp.lazy(torch.zeros(1, 1), tensor([[0.0], [1]]), "rbf", gamma=gamma).sum(-1)

    for function in (row_sum, torch.vmap(row_sum)):
        assert_close(function(tensor([1.0, 2, 3])), tensor([[1.367879], [1.135335], [1.049787]]))


def test_ties_in_a_search():
    assert tp.knn(torch.zeros(1, 1), tensor([[1.0], [-1]] * 20), k=3)[1].tolist() == [[0, 1, 2]]


def test_self_is_excluded_among_duplicates():
    assert tp.knn(torch.ones(4, 2), k=1)[1].tolist() == [[1], [0], [0], [0]]


@pytest.mark.parametrize("metric", ["euclidean", "rbf"])
def test_a_nan_row_comes_last_in_a_search(metric):
    assert tp.knn(torch.zeros(1, 1), tensor([[5], [math.nan], [1]]), k=3, metric=metric)[1].tolist() == [
        [2, 0, 1]
    ]


def test_empty_input_has_a_gradient():
    empty, others = torch.zeros(0, 3, requires_grad=True), torch.ones(2, 3, requires_grad=True)
    totals = tp.euclidean_distances(empty).sum(), tp.lazy(others, empty).sum(), tp.knn(empty, others)[0].sum()
    gradients = torch.autograd.grad(sum(totals), (empty, others))
    assert_close(gradients, (torch.zeros(0, 3), torch.zeros(2, 3)))


@pytest.mark.parametrize("features", [2, 9])
@pytest.mark.parametrize("kernel", ["rbf", "matern", "laplacian"])
def test_a_point_at_infinity_adds_nothing_to_a_kernels_gradient(kernel, features):
    x, y = torch.randn(2, 40, features, generator=torch.Generator().manual_seed(0))
    x.requires_grad_()
    (expected,) = torch.autograd.grad(tp.compare(x, y[1:], kernel).sum(), x)
    y[0, 0] = torch.inf
    (found,) = torch.autograd.grad(tp.compare(x, y, kernel).sum(), x)
    torch.testing.assert_close(found, expected)
