import pickle

import numpy as np
import pytest
import scipy.sparse.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import torchpairwise as tp
from matrices import (
    decades,
    dense_rbf,
    dense_ridge,
    lazy_ridge,
    normal,
    relative_error,
    with_eigenvalues,
    with_singular_values,
)
from torchpairwise import linalg
from torchpairwise.linalg import automatic, driver
from torchpairwise.linalg.conjugate_gradients import CG
from torchpairwise.linalg.generalized_residual import restarted
from torchpairwise.linalg.least_squares import LSQR
from torchpairwise.linalg.minimum_residual import MINRES

SQUARE = [linalg.cg, linalg.minres, linalg.gmres, linalg.solve]
each_square = pytest.mark.parametrize("solver", SQUARE)


@pytest.fixture
def iterating(monkeypatch):
    """Makes `solve` treat every lazy matrix as too large to factorise."""
    monkeypatch.setattr(automatic, "LARGEST_FACTORIZED", 0)


@each_square
@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    size=st.integers(1, 25),
    columns=st.integers(1, 3),
    seed=st.integers(0, 99),
    scale=st.sampled_from([1e-170, 1, 1e170]),
)
def test_every_column_of_a_batch_matches_a_dense_solve(solver, size, columns, seed, scale):
    A = torch.stack([with_eigenvalues(decades(count, size), seed) for count in (0, 1, 2)])
    b = normal(2, 1, size, columns, seed=seed)
    result = solver(A, b * scale, rtol=1e-10)
    assert_close(result.solution / scale, torch.linalg.solve(A, b), rtol=1e-6, atol=1e-7)
    assert result.converged.shape == (2, 3, columns) and result.converged.all()
    assert (result.residual_norm / scale <= 1e-10 * b.norm(dim=-2)).all()


@each_square
def test_the_reported_residual_is_the_true_one_of_the_float32_solution(solver):
    x, b = normal(60, 2, dtype=torch.float32), normal(60, dtype=torch.float32)
    result = solver(lazy_ridge(x, 0.5, 0.5), b)
    true = (b - dense_ridge(x, 0.5, 0.5) @ result.solution.double()).norm()
    assert result.solution.dtype == torch.float32 and result.iterations.dtype == torch.int64
    assert_close(result.residual_norm, true, rtol=1e-5, atol=0)
    assert true <= 1e-5 * b.norm()


@each_square
def test_false_convergence_is_caught(solver):
    def system(dtype):
        t = torch.linspace(0, 1, 64, dtype=dtype)
        return t[:, None], lazy_ridge(t[:, None], 12.5, 1e-4), torch.cos(40 * t)

    options = {"restart": 64} if solver is linalg.gmres else {}
    with pytest.raises(tp.ConvergenceError, match=r"STALLED.*float64") as caught:
        solver(*system(torch.float32)[1:], rtol=1e-6, **options)
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert not result.converged and result.iterations < 1000
    t, A, b = system(torch.float64)
    solution = solver(A, b, rtol=1e-6, **options).solution
    assert (b - dense_ridge(t, 12.5, 1e-4) @ solution).norm() <= 1e-6 * b.norm()


@pytest.mark.parametrize("solver", [linalg.cg, linalg.solve])
def test_the_default_tolerance_rises_to_the_rounding_floor_but_no_further(solver):
    t = torch.linspace(0, 1, 64)
    b = torch.cos(40 * t)
    assert 1e-5 < solver(lazy_ridge(t[:, None], 12.5, 1e-3), b).residual_norm / b.norm() < 1e-2
    with pytest.raises(tp.ConvergenceError):
        solver(lazy_ridge(t[:, None], 12.5, 1e-9), b)


@each_square
def test_an_ill_conditioned_system(solver):
    A, x = with_eigenvalues(decades(8, 20)), normal(20)
    assert relative_error(solver(A, A @ x, rtol=1e-13).solution, x) < 1e-4


@each_square
@pytest.mark.parametrize("rotated", [False, True])
def test_a_singular_system_is_solved_only_if_it_is_consistent(solver, rotated):
    values = torch.tensor([3.0, 2, 1, 0, 0])
    A = with_eigenvalues(values) if rotated else values.double().diag()
    b = A @ normal(5)
    assert_close(A @ solver(A, b, rtol=1e-10).solution, b)
    with pytest.raises(tp.ConvergenceError):
        solver(A, normal(5, seed=3), rtol=1e-10)


@pytest.mark.parametrize("solver", [linalg.minres, linalg.gmres, linalg.solve])
def test_an_indefinite_system(solver, iterating):
    A, b = with_eigenvalues(torch.linspace(-1, 1, 16)), normal(16, 2)
    assert_close(solver(tp.as_lazy(A), b, rtol=1e-11).solution, torch.linalg.solve(A, b))


def test_solve_uses_gmres_for_a_large_unsymmetric_matrix(iterating):
    A, b = normal(40, 40) + 9 * torch.eye(40), normal(40)
    result = linalg.solve(tp.as_lazy(A), b, rtol=1e-11, restart=5)
    assert_close(result.solution, torch.linalg.solve(A, b))
    assert result.iterations > 5


def test_one_large_entry_does_not_hide_asymmetry():
    A, b = normal(30, 30, dtype=torch.float32) / 9 + 2 * torch.eye(30), normal(30, dtype=torch.float32)
    A[0, 0] = 1e7
    assert relative_error(linalg.solve(A, b).solution, torch.linalg.solve(A.double(), b.double())) < 1e-5


def test_gmres_survives_steps_without_progress():
    shift = torch.eye(8, dtype=torch.float64).roll(1, 0)
    assert_close(linalg.gmres(shift, shift[:, 0]).solution, torch.eye(8, dtype=torch.float64)[0])


@pytest.mark.parametrize(
    ("solver", "peer", "options"),
    [
        (linalg.cg, scipy.sparse.linalg.cg, {"maxiter": 6}),
        (linalg.minres, scipy.sparse.linalg.minres, {"maxiter": 6}),
        (
            lambda *a, **k: linalg.gmres(*a, restart=3, **k),
            scipy.sparse.linalg.gmres,
            {"maxiter": 2, "restart": 3},
        ),
        (linalg.lsqr, scipy.sparse.linalg.lsqr, {"iter_lim": 6}),
    ],
)
def test_six_iterations_are_scipys(solver, peer, options):
    A, b = with_eigenvalues(decades(2, 30)), normal(30)
    result = solver(A, b, max_iter=6, check=False)
    assert (result.iterations, result.status) == (6, linalg.CGStatus.ITERATION_LIMIT)
    assert_close(result.solution.numpy(), peer(A.numpy(), b.numpy(), **options)[0])


@each_square
def test_a_failure_stays_in_its_column_and_item(solver):
    A, b = with_eigenvalues(decades(1, 6)).repeat(2, 1, 1), normal(6, 3)
    A[1, 2, 2], b[0, 1], b[:, 2] = torch.nan, torch.inf, 0
    result = solver(A, b, rtol=1e-10, check=False)
    assert result.status.tolist() == [[0, 3, 0], [3, 3, 0]]
    assert_close(result.solution[0, :, ::2], torch.linalg.solve(A[0], b[:, ::2]))
    with pytest.raises(tp.ConvergenceError, match=r"3 of 6 problems, first at \[0, 1\]: NONFINITE"):
        solver(A, b)


def test_cg_names_its_faults():
    A, b = torch.eye(3), torch.ones(3)
    assert linalg.cg(-A, b, check=False).status == linalg.CGStatus.NONPOSITIVE_CURVATURE
    assert linalg.cg(A, b, preconditioner=-A, check=False).status == linalg.CGStatus.INVALID_PRECONDITIONER


@each_square
def test_a_good_start_takes_no_iterations(solver):
    A, b = with_eigenvalues(decades(1, 6)), normal(6)
    assert solver(A, b, initial=torch.linalg.solve(A, b)).iterations == 0
    assert solver(A, 0 * b, initial=b).solution.count_nonzero() == 0


@pytest.mark.parametrize("solver", [*SQUARE, linalg.lsqr])
@pytest.mark.parametrize(("batch", "size", "columns"), [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_problems(solver, batch, size, columns):
    result = solver(torch.eye(size).expand(batch, -1, -1), torch.ones(size, columns))
    assert result.solution.shape == (batch, size, columns) and result.status.shape == (batch, columns)


@each_square
def test_half_precision_numpy_and_autocast(solver):
    A, b = with_eigenvalues(decades(1, 6)).half(), normal(6).half()
    expected = torch.linalg.solve(A.double(), b.double())
    with torch.autocast("cpu"):
        assert relative_error(solver(A, b).solution, expected) < 1e-4
    assert relative_error(solver(A.numpy(), np.float64(b.numpy())).solution, expected) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_solve_preconditions_a_kernel_plus_a_diagonal(iterating, dtype):
    x, b = normal(2, 400, 2, dtype=dtype), normal(400, dtype=dtype)
    noise = (0.02 + normal(400).square() / 10).to(dtype)
    A = tp.lazy(x, metric="rbf", gamma=0.5) + tp.diag_embed(noise)
    result = linalg.solve(A, b)
    assert result.iterations.max() * 5 < linalg.cg(A, b).iterations.min()
    expected = torch.stack([torch.linalg.solve(K + noise.diag(), b.double()) for K in dense_rbf(x, x, 0.5)])
    assert relative_error(result.solution, expected) < 1e-3


def test_a_batch_of_unsymmetric_systems_after_the_thread_count_was_set():
    torch.set_num_threads(torch.get_num_threads())
    A, b = normal(2, 200, 200) + 30 * torch.eye(200), normal(2, 200, 1)
    assert_close(A @ linalg.solve(A, b).solution, b)


def test_an_exact_preconditioner_takes_one_iteration():
    A, b = with_eigenvalues(decades(3, 9)), normal(9)
    for given_as in (A.inverse(), tp.as_lazy(A.inverse()), lambda v: torch.linalg.solve(A, v)):
        assert linalg.cg(A, b, preconditioner=given_as).iterations == 1
        assert linalg.solve(A, b, method="gmres", preconditioner=given_as).iterations == 1


@pytest.mark.parametrize(("rows", "columns", "rank"), [(30, 8, 8), (8, 30, 8), (20, 12, 5)])
@pytest.mark.parametrize("damp", [0.0, 0.3])
def test_lsqr_gives_the_least_norm_solution(rows, columns, rank, damp):
    A, b = with_singular_values(rows, columns, decades(3, rank)), normal(rows, 2)
    initial = normal(columns, 2) if damp else None
    result = linalg.lstsq(A, b, damp=damp, rtol=1e-11, initial=initial)
    expected = torch.linalg.pinv(torch.cat([A, damp * torch.eye(columns, dtype=A.dtype)]))[:, :rows] @ b
    assert relative_error(result.solution, expected) < 1e-6
    assert_close(result.residual_norm, (b - A @ expected).norm(dim=0))
    assert (result.normal_residual_norm <= 1e-11 * (A.T @ b).norm(dim=0)).all()


@each_square
def test_gradients_of_two_orders_through_a_kernel(solver):
    inputs = [
        t.requires_grad_() for t in (normal(5, 2), normal(5, 2, seed=1), *torch.tensor([0.7, 0.3]).double())
    ]

    def solution(x, b, gamma, noise):
        return solver(lazy_ridge(x, gamma, noise), b, rtol=1e-12).solution

    assert torch.autograd.gradcheck(solution, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(solution, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "solver", [linalg.gmres, linalg.solve, lambda *a, **k: linalg.lstsq(*a, damp=0.5, **k)]
)
def test_gradients_of_two_orders_for_an_unsymmetric_batch(solver):
    inputs = [(normal(2, 4, 4) + 4 * torch.eye(4)).requires_grad_(), normal(4).requires_grad_()]
    assert torch.autograd.gradcheck(lambda *a: solver(*a, rtol=1e-12).solution, inputs)
    assert torch.autograd.gradgradcheck(lambda *a: solver(*a, rtol=1e-12).solution, inputs, fast_mode=True)


@pytest.mark.parametrize("solver", [linalg.cg, linalg.solve])
def test_torch_func(solver):
    x, b = normal(5, 2), normal(5)
    ours, dense = (
        lambda x: solver(lazy_ridge(x, 0.7, 0.3), b, rtol=1e-12).solution,
        lambda x: torch.linalg.solve(dense_ridge(x, 0.7, 0.3), b),
    )
    for transform in (torch.func.jacrev, lambda f: torch.func.grad(lambda x: f(x).square().sum())):
        assert_close(transform(ours)(x), transform(dense)(x))


def test_an_untraceable_metric_passes_gradients_to_what_it_closes_over():
    x, b, gamma = normal(6, 2), normal(6), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    kernel = tp.lazy(x, metric=lambda u, v: torch.exp(-gamma * (u - v).sort().values.square().sum()))
    solution = linalg.solve(kernel + 0.3 * tp.eye_like(kernel), b).solution
    (gradient,) = torch.autograd.grad(solution.sum(), gamma, create_graph=True)
    assert_close(
        gradient, torch.autograd.grad(torch.linalg.solve(dense_ridge(x, gamma, 0.3), b).sum(), gamma)[0]
    )
    with pytest.raises(RuntimeError, match="this order"):
        torch.autograd.grad(gradient, gamma)


def test_a_backward_solve_that_fails_says_so():
    A = torch.arange(1.0, 7).diag()
    b = torch.eye(6)[0].requires_grad_()
    with pytest.raises(tp.ConvergenceError, match="gradient of cg"):
        linalg.cg(A, b, max_iter=1).solution.sum().backward()
    with pytest.warns(RuntimeWarning, match="gradient of cg"):
        linalg.cg(A, b, max_iter=1, check=False).solution.sum().backward()
    assert not linalg.cg(A, b, differentiable=False).solution.requires_grad


@pytest.mark.parametrize("method", [CG, MINRES, restarted(3), LSQR])
def test_a_traced_step_serves_other_values(method):
    def system(A):
        return driver.System(lambda v: A @ v, lambda v: A.mT @ v)

    A, other, b = with_eigenvalues(decades(1, 6)), with_eigenvalues(decades(2, 6), 5), normal(6, 2)
    state = method.start(system(A), b)
    step = make_fx(lambda A, fields: tuple(method.step(system(A), type(state)(*fields))))(
        A, tuple(t.clone() for t in state)
    )
    fields = state = method.start(system(other), b)
    for _ in range(4):
        fields, state = step(other, tuple(fields)), method.step(system(other), state)
    assert_close(tuple(fields), tuple(state), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A, b: linalg.solve(A[:2], b), ValueError, "A must be square"),
        (lambda A, b: linalg.solve(b, b), ValueError, "A must be a matrix"),
        (lambda A, b: linalg.solve(A, b[:2]), ValueError, r"b must be \[3\]"),
        (lambda A, b: linalg.solve(A, b, method="lu"), ValueError, "method must be"),
        (lambda A, b: linalg.solve(A, b, method="cg", restart=3), TypeError, "takes no restart"),
        (lambda A, b: linalg.cg(A, b, rtol=-1), ValueError, "rtol"),
        (lambda A, b: linalg.cg(A, b, max_iter=1.5), TypeError, "max_iter"),
        (lambda A, b: linalg.cg(A, b, initial=b[:2]), ValueError, "initial"),
        (lambda A, b: linalg.cg(A, b, preconditioner=torch.eye(2)), ValueError, "preconditioner"),
        (lambda A, b: linalg.cg(A, b, preconditioner=lambda r: r / b), ValueError, "keep the shape"),
        (lambda A, b: linalg.gmres(A, b, restart=0), ValueError, "restart"),
        (lambda A, b: linalg.lstsq(A, b.requires_grad_()), ValueError, "damp > 0"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.eye(3), torch.ones(3))
