import math

import pytest
import scipy.optimize
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import torchpairwise as tp
from matrices import normal
from torchpairwise.optimize import (
    sinkhorn,
    sinkhorn_divergence,
    sinkhorn_plan,
    transport_dual,
    transport_start,
)


@pytest.fixture(params=["stored", "streamed"])
def curvature(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(transport_dual, "LARGEST_FACTORIZED", 0)


def cost(x, y=None):
    return tp.lazy(x, y, "sqeuclidean")


def dense_cost(x, y):
    return (x.double()[:, None] - y.double()).square().sum(-1)


def by_scaling(C, a, b, epsilon, reach=None, iterations=3000):
    """The plan and the primal objective, from the classical iteration on the Gibbs kernel."""
    kernel, v = a[:, None] * b * torch.exp(-C / epsilon), torch.ones_like(b)
    power = 1 if reach is None else reach / (reach + epsilon)
    for _ in range(iterations):
        u = (a / (kernel @ v)) ** power
        v = (b / (u @ kernel)) ** power
    plan = u[:, None] * kernel * v
    objective = (plan * C).sum() + epsilon * torch.xlogy(plan, plan / (a[:, None] * b)).sum()
    if reach is not None:
        objective += epsilon * (a.sum() * b.sum() - plan.sum())
        objective += reach * sum(
            (p * (p / q).log() - p + q).sum() for p, q in ((plan.sum(1), a), (plan.sum(0), b))
        )
    return plan, objective


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    sizes=st.tuples(st.integers(1, 20), st.integers(0, 20)),
    reach=st.sampled_from([None, 0.3, 5.0]),
    total=st.sampled_from([1.0, 7.0]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    seed=st.integers(0, 99),
)
def test_the_plan_and_the_objective(sizes, reach, total, dtype, seed):
    x, a = normal(sizes[0], 2, seed=seed, dtype=dtype), total * normal(sizes[0]).softmax(0)
    y, b = (
        normal(sizes[1], 2, seed=seed + 1, dtype=dtype),
        (3 if reach else total) * normal(sizes[1]).softmax(0),
    )
    y, b = (y, b) if sizes[1] else (x, a)
    result = sinkhorn(cost(x, y), a, b, epsilon=0.7, reach=reach)
    plan, objective = by_scaling(dense_cost(x, y), a, b, 0.7, reach, 500)
    assert_close(result.objective.double(), objective, rtol=1e-5, atol=1e-5)
    assert_close(
        sinkhorn_plan(cost(x, y), result, a, b, epsilon=0.7).to_dense().double(), plan, rtol=0, atol=3e-5
    )


@pytest.mark.parametrize(("epsilon", "scaling"), [(0.05, None), (0.05, 0.5), (0.01, None)])
def test_the_marginal_error_is_true_in_float32(curvature, epsilon, scaling):
    x, y = normal(60, 2, dtype=torch.float32), normal(75, 2, seed=1, dtype=torch.float32) + 1
    result = sinkhorn(cost(x, y), epsilon=epsilon, epsilon_scaling=scaling)
    plan = torch.exp((result.f[:, None] + result.g - dense_cost(x, y)) / epsilon) / (60 * 75)
    assert_close(result.marginal_error, (plan.sum(1) - 1 / 60).abs().sum(), rtol=0, atol=1e-10)
    assert result.marginal_error <= 1e-6 and (plan.sum(0) - 1 / 75).abs().sum() < 1e-10
    assert result.iterations < 300
    assert sinkhorn(cost(x, y), epsilon=epsilon, initial=(result.f, result.g)).iterations == 1


@pytest.mark.parametrize("epsilon", [1e-2, 1e-3, 1e-5])
def test_a_small_epsilon_gives_the_assignment(epsilon):
    x, y = normal(3, 40, 2), normal(3, 40, 2, seed=1)
    for objective, C in zip(
        sinkhorn(cost(x, y), epsilon=epsilon).objective, map(dense_cost, x, y), strict=True
    ):
        assert -1e-5 < objective - C[scipy.optimize.linear_sum_assignment(C)].mean() < 4 * epsilon


def test_a_symmetric_cost_that_favours_distant_pairs():
    C = -cost(normal(50, 2))
    assert_close(sinkhorn(C, epsilon=0.01).objective, sinkhorn(C.to_dense(), epsilon=0.01).objective)


@pytest.mark.parametrize("reach", [None, 2.0])
def test_a_sample_of_the_points_saves_iterations(monkeypatch, reach):
    x, y, b = normal(2, 400, 2), normal(500, 2, seed=1) + 1, normal(500).relu()
    whole = sinkhorn(cost(x, y), None, b / b.sum(), epsilon=0.1, reach=reach)
    monkeypatch.setattr(transport_start, "LEAST_SAMPLED", 100)
    sampled = sinkhorn(cost(x, y), None, b / b.sum(), epsilon=0.1, reach=reach)
    assert_close(sampled.objective, whole.objective)
    assert (sampled.iterations < whole.iterations).all()


def test_a_sample_that_has_no_solution_is_ignored(monkeypatch):
    monkeypatch.setattr(transport_start, "LEAST_SAMPLED", 8)
    C = torch.where(torch.eye(16).roll(1, 0) > 0, 3.0, torch.inf)
    assert sinkhorn(C, epsilon=1).objective.item() == pytest.approx(3 + math.log(16))


def test_a_zero_weight():
    x, a = torch.tensor([[0.0], [9]], requires_grad=True), torch.tensor([1.0, 0])
    for C, masses in (
        (cost(x, torch.tensor([[2.0]])), (a, None)),
        (cost(torch.tensor([[2.0]]), x), (None, a)),
    ):
        objective = sinkhorn(C, *masses, epsilon=0.1).objective
        assert_close(objective, torch.tensor(4.0))
        assert_close(torch.autograd.grad(objective, x)[0], torch.tensor([[-4.0], [0]]))


@pytest.mark.parametrize("reach", [None, 1.0])
@pytest.mark.parametrize("side", [0, 1])
def test_the_gradient_for_a_zero_weight(reach, side):
    shift = torch.zeros((), dtype=torch.float64, requires_grad=True)

    def objective(shift):
        masses = torch.stack([shift, 0.4 - shift, 0.6 + 0 * shift]), None
        return sinkhorn(
            normal(3, 3), *masses[:: 1 - 2 * side], epsilon=0.5, reach=reach, rtol=1e-12
        ).objective

    slope = (objective(shift + 1e-7) - objective(shift)) / 1e-7
    assert_close(torch.autograd.grad(objective(shift), shift)[0], slope, rtol=1e-4, atol=0)


def test_forbidden_pairs_and_padding():
    C = torch.tensor([[1.0, torch.inf], [0, 2]])
    assert_close(sinkhorn(C, epsilon=0.01, rtol=1e-4).objective, torch.tensor(1.5), rtol=0, atol=0.01)
    x, y = normal(2, 6, 2), normal(2, 5, 2, seed=1)
    x[1, 4:] = torch.nan
    ragged = tp.lazy(x, y, "sqeuclidean", x1_lengths=torch.tensor([6, 4]))
    assert_close(
        sinkhorn(ragged, epsilon=0.5).objective[1], sinkhorn(cost(x[1, :4], y[1]), epsilon=0.5).objective
    )


@pytest.mark.parametrize("reach", [None, 0.8])
def test_two_orders_of_gradients_of_the_divergence(curvature, reach):
    def divergence(x, y, logits, total):
        a, b = total * logits.softmax(0), total * torch.full((3,), 1 / 3, dtype=torch.float64)
        return sinkhorn_divergence(cost(x, y), cost(x), cost(y), a, b, epsilon=0.7, reach=reach, rtol=1e-12)

    inputs = [t.requires_grad_() for t in (normal(4, 2), normal(3, 2, seed=1), normal(4), normal(1).exp())]
    assert torch.autograd.gradcheck(divergence, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(divergence, inputs, fast_mode=True)


def test_the_divergence_of_a_shifted_cloud_is_the_squared_shift():
    x = normal(30, 2)
    for shift in (0.0, 1.5):
        y = x + shift
        assert sinkhorn_divergence(cost(x, y), cost(x), cost(y), epsilon=0.3).item() == pytest.approx(
            2 * shift**2, abs=1e-7
        )


def test_failures():
    C = normal(2, 5, 5).square()
    C[1, 0, 0] = torch.nan
    assert sinkhorn(C, epsilon=0.1, check=False).status.tolist() == [0, 2]
    with pytest.raises(tp.ConvergenceError, match="ITERATION_LIMIT after 2 iterations, with marginal error"):
        sinkhorn(C[0], epsilon=0.01, max_iter=2)
    for options, message in [
        ({"a": torch.ones(5)}, "equal totals"),
        ({"a": -torch.ones(5)}, "at least 0"),
        ({"b": torch.zeros(5)}, "positive total"),
        ({"epsilon": 0}, "epsilon must be positive"),
        ({"epsilon_scaling": 1}, "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            sinkhorn(C[0], **{"epsilon": 0.1} | options)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("max_iter", [None, 3])
def test_the_maps_far_from_the_origin(p, max_iter):
    x, y = (normal(n, 2, seed=n, dtype=torch.float32) + 30000 for n in (6, 8))
    options = {
        "source_weights": (torch.arange(6) > 0).float(),
        "regularization": 0.5,
        "p": p,
        "max_iter": max_iter,
    }
    a, b = torch.full((5,), 1 / 5).double(), torch.full((8,), 1 / 8).double()
    plan = by_scaling(dense_cost(x[1:], y) ** (p / 2), a, b, 0.5, None, max_iter or 1000)[0]
    expected = plan @ y.double() / plan.sum(1, keepdim=True)
    mapped, moved = tp.sinkhorn_barycentric_map(x, y, **options), tp.sinkhorn_displacement(x, y, **options)
    assert_close(mapped[1:], expected.float())
    assert_close(moved[1:], (expected - x[1:]).float())
    assert not mapped[0].any() and not moved[0].any()


def test_the_gradient_of_the_map_includes_the_response_of_the_plan(curvature):
    x, y, a, b = inputs = [
        t.requires_grad_() for t in (normal(4, 2), normal(5, 2, seed=1), normal(4).exp(), normal(5).exp())
    ]
    plan = by_scaling(dense_cost(x, y), a / a.sum(), b / b.sum(), 0.7, None, 300)[0]
    maps = (
        tp.sinkhorn_barycentric_map(x, y, source_weights=a, target_weights=b, regularization=0.7),
        plan @ y / plan.sum(1, keepdim=True),
    )
    assert_close(
        *(torch.autograd.grad(mapped, inputs, normal(4, 2, seed=2)) for mapped in maps), rtol=0, atol=1e-4
    )


def test_float32_plans_maps_and_gradients_are_right_for_costs_far_above_epsilon():
    x, y = normal(12, 2, dtype=torch.float32), normal(15, 2, seed=1, dtype=torch.float32) + 1000
    # Moving one cloud changes the cost by terms of one index, and so leaves the plan as it is.
    a, b = (torch.full((n,), 1 / n, dtype=torch.float64) for n in (12, 15))
    expected = by_scaling(dense_cost(x, y.double() - 1000), a, b, 0.5)[0]
    result = sinkhorn(cost(x.requires_grad_(), y), epsilon=0.5)
    plan = sinkhorn_plan(cost(x, y), result, epsilon=0.5).to_dense()
    assert_close(plan, expected.float(), rtol=1e-4, atol=1e-7)
    moves = 12 * expected @ y.double() - x
    assert_close(tp.sinkhorn_displacement(x, y, regularization=0.5), moves.float(), rtol=0, atol=1e-3)
    assert_close(torch.autograd.grad(result.objective, x)[0], -moves.float() / 6, rtol=0, atol=2e-4)


def test_the_divergence_checks_that_its_costs_go_together():
    with pytest.raises(ValueError, match=r"C_xx must be \[..., 2, 2\]"):
        sinkhorn_divergence(torch.ones(2, 3), torch.ones(3, 3), torch.ones(2, 2), epsilon=1)
