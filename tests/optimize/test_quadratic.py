import pytest
import scipy.optimize
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC
from torch.testing import assert_close

import torchpairwise as tp
from matrices import decades, dense_rbf, normal, with_eigenvalues
from torchpairwise.optimize import QPStatus, box_qp


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    size=st.integers(1, 12),
    count=st.sampled_from([0, 3, 30]),
    has_equality=st.booleans(),
    seed=st.integers(0, 99),
)
def test_the_objective_is_scipys(size, count, has_equality, seed):
    Q, q, a = (
        with_eigenvalues(10 * decades(count, size), seed),
        normal(size, seed=seed),
        normal(size, seed=seed + 1).round(),
    )
    result = box_qp(Q, q, lower=-1, upper=2, equality=(a, a.sum() / 2) if has_equality else None, rtol=1e-9)
    Q, q, a = Q.numpy(), q.numpy(), a.numpy()
    constraints = [scipy.optimize.LinearConstraint(a, a.sum() / 2, a.sum() / 2)] * bool(
        has_equality and a.any()
    )
    peer = scipy.optimize.minimize(
        lambda x: (x @ Q @ x / 2 + q @ x, Q @ x + q),
        0 * q,
        jac=True,
        bounds=[(-1, 2)] * size,
        constraints=constraints,
        tol=1e-13,
    )
    assert result.objective.item() == pytest.approx(peer.fun, abs=1e-7)
    assert result.feasibility < 1e-12 and result.solution.min() >= -1 and result.solution.max() <= 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_support_vector_machine_is_scikit_learns(dtype):
    x = normal(200, 2, dtype=dtype)
    labels = (x.norm(dim=1) - 1.2 + normal(200, seed=1, dtype=dtype) / 4).sign()
    Q = tp.lazy(x, metric="rbf", gamma=0.5).weight_rows(labels).weight_columns(labels)
    result = box_qp(Q, -torch.ones_like(labels), lower=0, upper=1, equality=(labels, 0))
    peer = SVC(gamma=0.5, tol=1e-8).fit(x, labels)
    decisions = dense_rbf(x, x, 0.5) @ (result.solution * labels).double() + peer.intercept_[0]
    assert_close(decisions.numpy(), peer.decision_function(x), rtol=0, atol=2e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_large_penalties_converge_within_the_default_limit(dtype):
    x = normal(200, 2)
    labels = (x.norm(dim=1) - 1.2 + normal(200, seed=1) / 4).sign()
    Q, penalties = (
        (dense_rbf(x, x, 0.5) * labels * labels[:, None]).to(dtype),
        torch.tensor([[0.1, 100, 1000]]),
    )
    result = box_qp(Q, -torch.ones(200, 3, dtype=dtype), lower=0, upper=penalties, equality=(labels, 0))
    for penalty, solution, objective in zip(penalties[0], result.solution.T, result.objective, strict=True):
        peer = SVC(C=penalty.item(), gamma=0.5, tol=1e-8).fit(x, labels)
        weights, support = torch.tensor(peer.dual_coef_[0]), x[peer.support_]
        expected = weights @ dense_rbf(support, support, 0.5) @ weights / 2 - weights.abs().sum()
        assert objective.item() == pytest.approx(expected.item(), rel=1e-4)
        assert solution.nonzero()[:, 0].tolist() == sorted(peer.support_)


def test_an_ill_conditioned_problem_without_an_upper_bound_is_scipys():
    x = normal(150, 2)
    labels = (x.norm(dim=1) - 1.2 + normal(150, seed=1) / 4).sign()
    Q, ones = (dense_rbf(x, x, 0.5) + 1e-4 * torch.eye(150)) * labels * labels[:, None], labels.abs()
    root = torch.linalg.cholesky(Q)
    expected = scipy.optimize.nnls(root.T, torch.linalg.solve(root, ones))[0]
    assert_close(box_qp(Q, -ones, lower=0, upper=1e30).solution.numpy(), expected, rtol=1e-4, atol=0.1)


def test_items_and_columns_are_independent():
    Q, q = torch.stack([with_eigenvalues(decades(n, 6)) for n in (1, 2)]), normal(6, 3)
    levels = torch.tensor([1.0, 2, 99])
    result = box_qp(Q, q, lower=0, upper=1, equality=(torch.ones(6), levels), rtol=1e-9, check=False)
    assert (
        result.status.tolist() == [[0, 0, QPStatus.INFEASIBLE]] * 2 and result.solution[..., 2].isnan().all()
    )
    alone = box_qp(Q[1], q[:, 1], lower=0, upper=1, equality=(torch.ones(6), 2), rtol=1e-9)
    assert_close(result.solution[1, :, 1], alone.solution)


@pytest.mark.parametrize("far", [1e10, 3e38])
def test_a_bound_that_stands_for_infinity_costs_no_accuracy(far):
    Q, q, ones = with_eigenvalues(decades(1, 9)).float(), normal(9, dtype=torch.float32), torch.ones(9)
    system = torch.cat([torch.cat([Q, ones[:, None]], 1), torch.cat([ones, torch.zeros(1)])[None]])
    expected = torch.linalg.solve(system.double(), torch.cat([-q, torch.ones(1)]).double())[:9]
    result = box_qp(Q, q, lower=-far, upper=far, equality=(ones, 1))
    assert_close(result.solution, expected.float(), rtol=0, atol=1e-3)
    near, wide = (box_qp(Q, q, lower=0, upper=upper, equality=(ones, 1)).solution for upper in (1, far))
    assert_close(near, wide, rtol=0, atol=1e-3)
    assert box_qp(Q, q, lower=0, upper=far, equality=(ones, -1), check=False).status == QPStatus.INFEASIBLE


def test_failures_have_names():
    Q, q = with_eigenvalues(decades(3, 9)), normal(9) / 100
    for changes, expected in [
        ({"lower": 2}, "INFEASIBLE"),
        ({"Q": -Q}, "NONCONVEX"),
        ({"q": q * torch.nan}, "NONFINITE"),
        ({"max_iter": 1}, "ITERATION_LIMIT"),
        ({"Q": Q.float(), "q": q.float(), "rtol": 1e-12}, "STALLED"),
    ]:
        with pytest.raises(tp.ConvergenceError, match=expected):
            box_qp(**{"Q": Q, "q": q, "lower": -1, "upper": 1} | changes)
    with pytest.raises(ValueError, match="upper must be finite"):
        box_qp(Q, q, lower=0, upper=torch.inf)
