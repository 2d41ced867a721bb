import mpmath
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import torchpairwise as tp
from matrices import decades, normal, relative_error, with_singular_values
from torchpairwise.backends.cpu import least_squares as kernels
from torchpairwise.backends.cpu import tasks
from torchpairwise.linalg import batched_lstsq

DTYPES = [torch.float32, torch.float64]


@pytest.fixture(params=["lanes", "gram", "torch"])
def fit(request, monkeypatch):
    """`batched_lstsq` on one of its three paths."""
    monkeypatch.setattr(kernels, "LEAST_ITEMS", 1 if request.param == "lanes" else 10**9)
    with tp.backend("reference" if request.param == "torch" else "auto"):
        yield batched_lstsq


def by_pseudoinverse(x, y, weights, ridge):
    roots, identity = weights.double().sqrt()[..., None], torch.eye(x.shape[-1], dtype=torch.float64)
    stacked = torch.cat([roots * x, (ridge**0.5 * identity).expand(*x.shape[:-2], -1, -1)], -2)
    solution = torch.linalg.pinv(stacked, rtol=1e-12)[..., : x.shape[-2]] @ (roots * y)
    return solution, (roots * (y - x.double() @ solution)).norm(dim=-2)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    items=st.integers(1, 11),
    rows=st.integers(1, 150),
    features=st.sampled_from([1, 3, 13, 24, 37]),
    ridge=st.sampled_from([0.0, 0.5]),
    dtype=st.sampled_from(DTYPES),
    backend=st.sampled_from(["auto", "reference"]),
)
def test_weights_and_ridge_on_strided_inputs(items, rows, features, ridge, dtype, backend):
    x, y = (
        normal(rows, items, features + 1, dtype=dtype)[..., 1:].transpose(0, 1),
        normal(1, rows, 2, seed=1, dtype=dtype),
    )
    weights = (normal(items, rows, seed=2, dtype=dtype) + 1).relu()
    with tp.backend(backend):
        result = batched_lstsq(x, y, weights=weights, ridge=ridge)
    solution, norm = by_pseudoinverse(x, y, weights, ridge)
    tolerance = 1e-5 if dtype == torch.float32 else 1e-10
    assert_close(result.solution.double(), solution, rtol=tolerance, atol=tolerance)
    assert_close(result.residual_norm, norm, rtol=tolerance, atol=tolerance)
    assert result.rank.tolist() == [
        features if ridge else min(features, n) for n in weights.count_nonzero(1).tolist()
    ]


@pytest.mark.parametrize("features", [3, 20])
def test_work_split_into_calls_and_rows(monkeypatch, features):
    monkeypatch.setattr(tasks, "WORK_PER_SLICE", 1)
    x, y = normal(19, 8300, features), normal(19, 8300, seed=1)
    assert_close(batched_lstsq(x, y).solution, torch.linalg.lstsq(x, y).solution, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("dtype", "count"), [(torch.float32, 2), (torch.float32, 5), *((torch.float64, n) for n in (2, 4, 6, 11))]
)
def test_as_accurate_as_qr(fit, dtype, count):
    x = with_singular_values(40, 3, decades(count, 3)).to(dtype)
    y = x @ normal(3, dtype=dtype)
    with mpmath.workdps(60):
        exact = torch.tensor(
            [float(v) for v in mpmath.qr_solve(x.tolist(), y.tolist())[0]], dtype=torch.float64
        )
    result = fit(x, y)
    assert result.rank == 3
    assert relative_error(result.solution, exact) <= 10**count * torch.finfo(dtype).eps


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_deficient_item_alone_and_in_a_batch(fit, dtype):
    x, y = torch.tensor([[0, 1], [0, 2], [0, 2]], dtype=dtype), torch.tensor([1, 2, 2], dtype=dtype)
    assert_close(fit(x, y).solution, x.new_tensor([0, 1]))
    result = fit(torch.stack([x, torch.eye(3, 2, dtype=dtype), 0 * x, x[:, 1:] * x.new_tensor([3, 400])]), y)
    assert_close(result.solution, x.new_tensor([[0, 1], [1, 2], [0, 0], [3 / 160009, 400 / 160009]]))
    assert result.rank.tolist() == [1, 2, 0, 1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [2000, 200_000])
def test_the_rank_does_not_depend_on_the_number_of_rows(fit, dtype, rows):
    u = (100 + torch.arange(rows) % 5).to(dtype)
    result = fit(torch.stack([u, u**0], 1), 2 * u - 150)
    assert_close(result.solution, u.new_tensor([2, -150]))
    assert (result.rank, fit(torch.stack([u / 7, u / 3], 1), u).rank) == (2, 1)


@pytest.mark.parametrize("scale", [1e-200, 1e-158, 1e200])
def test_the_units_of_a_column_do_not_matter(fit, scale):
    x, y, units = normal(9, 2), normal(9, seed=1), torch.tensor([1, scale], dtype=torch.float64)
    assert_close(fit(x * units, y).solution * units, torch.linalg.lstsq(x, y).solution, rtol=1e-12, atol=0)


@pytest.mark.parametrize("where", ["x", "y"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_bad_value_spoils_only_its_item(fit, where, value):
    given = {"x": torch.eye(2).repeat(2, 1, 1), "y": torch.tensor([[1.0, 2], [3, 4]])}
    given[where][1, 0] = value
    solution, rank, norm = fit(**given)
    assert solution[0].tolist() == [1, 2] and solution[1].isnan().all() and norm[1].isnan()
    assert rank.tolist() == [2, 0]


def test_gradients_of_two_orders():
    inputs = [
        t.requires_grad_()
        for t in (normal(2, 6, 3), normal(2, 6, 2, seed=1), normal(6).exp(), normal(2).exp())
    ]

    def results(x, y, weights, ridge):
        return batched_lstsq(x, y, weights=weights, ridge=ridge)[::2]

    assert torch.autograd.gradcheck(results, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(results, inputs, fast_mode=True)


def test_gradients_of_a_deficient_item_beside_a_sound_one():
    def solution(left, right, y, weights):
        return batched_lstsq(torch.stack([left @ right, normal(6, 3, seed=4)]), y, weights=weights).solution

    inputs = [
        t.requires_grad_() for t in (normal(6, 2), normal(2, 3, seed=1), normal(6, seed=2), normal(6).exp())
    ]
    assert torch.autograd.gradcheck(solution, inputs)


@pytest.mark.parametrize("copies", [1, 2])
def test_the_gradient_for_a_zero_weight(copies):
    x, y, weights = (
        normal(5, 2).repeat(1, copies),
        normal(5, seed=1),
        torch.arange(5.0).double().requires_grad_(),
    )
    before = batched_lstsq(x, y, weights=weights).solution.sum()
    after = batched_lstsq(x, y, weights=weights + 1e-7 * (weights == 0)).solution.sum()
    assert_close(torch.autograd.grad(before, weights)[0][0], (after - before) / 1e-7, rtol=1e-4, atol=0)


@pytest.mark.parametrize(("items", "rows", "targets"), [(0, 4, 1), (2, 0, 1), (2, 4, 0)])
def test_empty_problems(items, rows, targets):
    solution = batched_lstsq(normal(items, rows, 3), normal(items, rows, targets)).solution
    assert solution.shape == (items, 3, targets) and not solution.any()


def test_bad_arguments(fit):
    x, y = normal(2, 4, 2), normal(2, 4)
    for arguments, message in [
        ({"y": y[:, :3]}, "y must be"),
        ({"x": y[0]}, "x must be"),
        ({"ridge": -1}, "ridge must be at least 0"),
        ({"weights": torch.tensor([1, 1, 1, -1e-3])}, "weights must be at least 0"),
        ({"weights": torch.ones(3)}, "one per sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(**{"x": x, "y": y} | arguments)
