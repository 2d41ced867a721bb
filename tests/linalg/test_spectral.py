import pytest
import torch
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
from torchpairwise.linalg import automatic

each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def matrix_function(function, matrix):
    values, vectors = torch.linalg.eigh(matrix.double())
    return vectors * function(values)[..., None, :] @ vectors.mT


@each_dtype
@pytest.mark.parametrize(
    "spectrum",
    [
        decades(9, 90),
        torch.linspace(1, 0.9, 90),
        torch.tensor([2.0, 2, 2] + [0] * 60),
        torch.zeros(30),
        decades(1, 4),
    ],
    ids=["steep", "flat", "repeated and singular", "zero", "whole"],
)
def test_eigh(dtype, spectrum):
    A = torch.stack([with_eigenvalues(spectrum, seed) for seed in (0, 1)]).to(dtype)
    values, vectors, norms, *_ = linalg.eigh(A, k=4)
    assert_close(values, spectrum[:4].to(dtype).expand(2, 4), rtol=0, atol=2e-6)
    assert_close(vectors.mT @ vectors, torch.eye(4, dtype=dtype).expand(2, 4, 4))
    assert_close(norms, (A.double() @ vectors.double() - vectors.double() * values[:, None]).norm(dim=-2))


def test_eigh_of_a_centred_kernel_restarts_from_its_answer():
    x, centring = normal(80, 2), torch.eye(80, dtype=torch.float64) - 1 / 80
    A = tp.lazy(x, metric="rbf", gamma=2.0).centered()
    result = linalg.eigh(A, k=3, rtol=1e-10)
    assert_close(
        result.eigenvalues, torch.linalg.eigvalsh(centring @ dense_rbf(x, x, 2.0) @ centring).flip(0)[:3]
    )
    assert linalg.eigh(A, k=3, initial=result.eigenvectors).iterations == 1 < result.iterations


def test_eigh_names_its_failures():
    A, status = with_eigenvalues(torch.linspace(1, 0.9, 90)), linalg.EigenStatus
    for matrix, options, expected in [
        (A, {"max_iter": 2}, status.ITERATION_LIMIT),
        (-A, {}, status.NON_PSD),
        (A * torch.nan, {}, status.NONFINITE),
        (A, {"initial": torch.ones(90, 2)}, status.RANK_DEFICIENT_INITIAL),
        (A.float(), {"rtol": 1e-10}, status.STALLED),
    ]:
        assert linalg.eigh(matrix, k=2, check=False, **options).status == expected
        with pytest.raises(tp.ConvergenceError, match=expected.name):
            linalg.eigh(matrix, k=2, **options)


@each_dtype
@pytest.mark.parametrize(("rows", "columns"), [(90, 60), (60, 90), (5, 90), (90, 5)])
@pytest.mark.parametrize(
    "spectrum", [decades(1, 60), decades(50, 60), decades(1, 2)], ids=["flat", "steep", "rank 2"]
)
def test_svd(dtype, rows, columns, spectrum):
    A = with_singular_values(rows, columns, spectrum[: min(rows, columns)])
    values, left, right = (part.double() for part in linalg.svd(A.to(dtype), k=4)[:3])
    assert_close(values, torch.linalg.svdvals(A)[:4], rtol=0, atol=1e-5)
    assert_close(A @ right, left * values, rtol=0, atol=1e-5)
    assert_close(A.T @ left, right * values, rtol=0, atol=1e-5)


def test_lanczos_tridiagonalises_and_stops_at_an_invariant_subspace():
    A = torch.stack([with_eigenvalues(decades(6, 30)), with_eigenvalues(torch.arange(30) % 3)])
    basis, alpha, beta, iterations, status = linalg.lanczos(A, 20, initial=normal(30, seed=5))
    assert iterations.tolist() == [20, 3] and status.tolist() == [0, linalg.LanczosStatus.BREAKDOWN]
    assert_close(basis.mT @ A @ basis, alpha.diag_embed() + beta.diag_embed(1) + beta.diag_embed(-1))
    assert_close(basis.mT @ basis, (torch.arange(20) < iterations[:, None]).double().diag_embed())
    assert_close(
        linalg.lanczos(A[0], 5, initial=normal(30, seed=5), reorthogonalize=False).alpha, alpha[0, :5]
    )
    with pytest.raises(tp.ConvergenceError, match="INVALID_INITIAL"):
        linalg.lanczos(A, 3, initial=torch.zeros(30))


def test_matrix_functions_take_the_steps_that_they_need():
    A, values = with_eigenvalues(decades(4, 150)), normal(150, 3) * torch.tensor([1, 0, 1])
    expected = matrix_function(torch.rsqrt, A) @ values
    assert relative_error(linalg.inv_sqrt_multiply(A, values, block_size=2).action, expected) < 1e-5
    rough = linalg.inv_sqrt_multiply(A, values, max_iter=32)
    assert rough.iterations.tolist() == [32, 0, 32]
    assert 0.2 < rough.error_estimate[0] / (rough.action - expected)[:, 0].norm() < 5
    assert_close(
        linalg.expm_multiply(A, values[:, 0], scale=-9).action, torch.matrix_exp(-9 * A) @ values[:, 0]
    )
    with pytest.raises(tp.ConvergenceError, match="positive definite"):
        linalg.inv_sqrt_multiply(-A, values)


@each_dtype
def test_predictive_variances_fall_to_the_exact_ones_from_above(dtype):
    x, queries = normal(70, 2, dtype=dtype), normal(9, 2, seed=1, dtype=dtype)
    cross = dense_rbf(queries, x, 0.5)
    exact = 1 - (cross @ dense_ridge(x, 0.5, 0.01).inverse() * cross).sum(1)
    caches = [
        linalg.love_cache(lazy_ridge(x, 0.5, 0.01), rank, initial=normal(70, dtype=dtype)) for rank in (5, 70)
    ]
    rough, fine = (linalg.predictive_variance(c, tp.lazy(queries, x, "rbf", gamma=0.5), 1.0) for c in caches)
    assert (rough > exact).all()
    assert_close(fine.double(), exact, rtol=0, atol=1e-4)
    assert linalg.predictive_variance(caches[1], cross, torch.zeros(9)).tolist() == [0] * 9


@each_dtype
def test_pivoted_cholesky_stops_at_each_items_rank(dtype):
    factors = normal(2, 12, 5, dtype=dtype) * (torch.arange(5) < torch.tensor([[[5]], [[2]]]))
    A = factors @ factors.mT
    for matrix in (A, tp.lazy(factors, metric="linear")):
        result = linalg.pivoted_cholesky(matrix, 8)
        assert result.rank.tolist() == [5, 2] and (result.pivots[1, 2:] == -1).all()
        assert_close(result.factor @ result.factor.mT, A)
    early = linalg.pivoted_cholesky(A[0], 8, rtol=0.3)
    assert early.rank < 5 and early.pivots[0] == A[0].diagonal().argmax()
    assert_close(early.error.to(dtype), (A[0] - early.factor @ early.factor.T).trace())
    with pytest.raises(ValueError, match="semidefinite"):
        linalg.pivoted_cholesky(A - 3 * torch.eye(12), 8)


def test_the_low_rank_inverses(monkeypatch):
    monkeypatch.setattr(linalg.preconditioners, "STAIR", 2)
    x, shift = normal(2, 9, 3), normal(9).exp()
    assert_close(linalg.jacobi(shift).to_dense(), shift.reciprocal().diag())
    assert_close(linalg.lowrank_inverse(x, shift).to_dense(), (x @ x.mT + shift.diag()).inverse())
    landmarks = x[0, [0, 1, 1, 2]]
    cross, inner = dense_rbf(x[0], landmarks, 0.5), dense_rbf(landmarks, landmarks, 0.5)
    for jitter in (0.0, 0.1):
        dense = cross @ (inner + jitter * torch.eye(4)).pinverse() @ cross.T + 0.5 * torch.eye(9)
        assert_close(linalg.nystrom_inverse(cross, inner, 0.5, jitter=jitter).to_dense(), dense.inverse())
    inputs = [t.requires_grad_() for t in (x, torch.eye(3, dtype=torch.float64), shift)]
    assert torch.autograd.gradcheck(
        lambda c, w, s: linalg.nystrom_inverse(c, w + w.T, s) @ normal(9), inputs, fast_mode=True
    )
    with pytest.raises(ValueError, match="shift must be positive"):
        linalg.lowrank_inverse(x, 0)


def test_trace():
    A = normal(2, 20, 20).requires_grad_()
    expected = A.diagonal(dim1=1, dim2=2).sum(1)
    for matrix in (A, tp.as_lazy(A), tp.block([[A]])):
        assert_close(linalg.trace(matrix, method="exact", block_size=7).estimate, expected)
    result = linalg.trace(A, method="hutchinson", num_probes=400, seed=0)
    assert ((result.estimate - expected).abs() < 4 * result.standard_error).all()
    assert_close(result.standard_error, result.samples.std(-1) / 20)
    assert torch.autograd.gradcheck(
        lambda A: linalg.trace(A, method="hutchinson", num_probes=3, seed=1).estimate, A, fast_mode=True
    )


def test_each_logdet_sample_is_the_probes_quadratic_form():
    A, probes = with_eigenvalues(decades(5, 100)), normal(100, 5)
    result = linalg.logdet(A, method="slq", probes=probes, block_size=2)
    assert_close(result.samples, (probes * (matrix_function(torch.log, A) @ probes)).sum(0), rtol=0, atol=0.1)
    assert linalg.logdet(A, method="slq", probes=probes, max_iter=7).iterations == 7


@pytest.mark.parametrize("preconditioned", [False, True])
def test_logdet_and_its_derivatives_are_exact_for_a_full_set_of_probes(preconditioned):
    inputs = [
        t.requires_grad_()
        for t in (normal(6, 2), torch.tensor([0.4, 0.7]).double(), torch.tensor(0.3).double())
    ]
    options = {"probes": torch.eye(6).double() * 6**0.5, "solve_rtol": 1e-12}
    options["preconditioner"] = (
        linalg.lowrank_inverse(normal(6, 2), normal(6).exp()) if preconditioned else None
    )

    def estimate(*given):
        return linalg.logdet(lazy_ridge(*given), method="slq", **options).estimate

    expected = dense_ridge(inputs[0], inputs[1][:, None, None], inputs[2]).logdet()
    assert_close(estimate(*inputs), expected)
    assert_close(linalg.logdet(lazy_ridge(*inputs), method="exact").estimate, expected)
    assert torch.autograd.gradcheck(estimate, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(estimate, inputs, fast_mode=True)


def test_logdet_preconditions_a_kernel_plus_a_diagonal(monkeypatch):
    monkeypatch.setattr(automatic, "LARGEST_FACTORIZED", 0)
    x, gamma = normal(300, 2, dtype=torch.float32), torch.tensor(0.5, requires_grad=True)
    result = linalg.logdet(lazy_ridge(x, gamma, 0.01), method="slq", num_probes=32, seed=0)
    exact = dense_ridge(x, gamma, 0.01).logdet()
    assert result.standard_error < 0.5 and abs(result.estimate - exact) < 4 * result.standard_error + 0.01
    assert_close(
        *(torch.autograd.grad(value, gamma) for value in (result.estimate, exact)), rtol=0.15, atol=0
    )


@pytest.mark.parametrize("options", [{"method": "exact"}, {"method": "slq", "num_probes": 2}])
def test_logdet_of_an_indefinite_matrix_raises(options):
    A = torch.tensor([1.0, -1, 2]).diag()
    with pytest.raises(tp.ConvergenceError, match="positive definite"):
        linalg.logdet(A, **options)
    assert linalg.logdet(A, check=False, **options).estimate.isnan()


@pytest.mark.parametrize(
    "call",
    [
        lambda A: linalg.eigh(A, k=1),
        lambda A: linalg.svd(A, k=1),
        lambda A: linalg.lanczos(A, 1, initial=torch.ones(3)),
        lambda A: linalg.pivoted_cholesky(A, 1),
        lambda A: linalg.expm_multiply(A, torch.ones(3)),
        lambda A: tp.optimize.box_qp(A, torch.ones(3), lower=0, upper=1),
    ],
)
def test_no_gradient_is_dropped_silently(call):
    A = torch.eye(3, requires_grad=True)
    with pytest.raises(ValueError, match="has no gradient"):
        call(A)
    with torch.no_grad():
        assert call(A)[0].isfinite().all()


NEED_SYMMETRY = {
    "exact logdet": lambda A, v: linalg.logdet(A, method="exact"),
    "slq": lambda A, v: linalg.logdet(A, method="slq", probes=v),
    "eigh": lambda A, v: linalg.eigh(A, k=1),
    "lanczos": lambda A, v: linalg.lanczos(A, 3, initial=v)[1:],
    "love_cache": lambda A, v: linalg.love_cache(A, 3, initial=v),
    "expm_multiply": linalg.expm_multiply,
    "inv_sqrt_multiply": linalg.inv_sqrt_multiply,
    "pivoted_cholesky": lambda A, v: linalg.pivoted_cholesky(A, 4),
    "box_qp": lambda A, v: tp.optimize.box_qp(A, v, lower=-1, upper=1),
}


@pytest.mark.parametrize("call", NEED_SYMMETRY.values(), ids=NEED_SYMMETRY)
def test_an_unsymmetric_matrix_is_refused_unless_only_by_rounding(call):
    A, skew, v = with_eigenvalues(decades(1, 6)), normal(6, 6).triu(1), normal(6)
    with pytest.raises(ValueError, match="must be symmetric"):
        call(torch.stack([A, A + skew / 100]), v)
    assert_close(call(A + 1e-7 * skew, v)[0], call(A, v)[0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        *(call for name, call in NEED_SYMMETRY.items() if name != "exact logdet"),
        linalg.solve,
        lambda A, v: linalg.lstsq(A, v, damp=1),
        lambda A, v: linalg.svd(A, k=1),
        lambda A, v: tp.optimize.sinkhorn(A, epsilon=1),
        lambda A, v: tp.sinkhorn_barycentric_map(A, A),
    ],
)
def test_forward_mode_and_vmap_are_refused_by_name(call):
    A, v = with_eigenvalues(decades(1, 6)), normal(6)
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jacfwd(lambda A: call(A, v)[0])(A)
    with pytest.raises(NotImplementedError, match="batch axes"):
        torch.vmap(lambda A: call(A, v)[0])(A[None])


def test_a_constant_system_may_be_solved_inside_a_transform():
    A, v = with_eigenvalues(decades(1, 6)), normal(6)
    jacobian = torch.func.jacfwd(lambda w: w @ linalg.solve(A, v).solution)(v)
    assert_close(jacobian, torch.linalg.solve(A, v))
    assert_close(
        torch.func.jacfwd(lambda s: linalg.logdet(s * A, method="exact").estimate)(v[0] ** 0).item(), 6.0
    )


def test_a_cache_reaches_the_clusters_that_its_start_does_not():
    block = dense_rbf(normal(5, 2), normal(5, 2), 0.5)
    K = torch.block_diag(block, block, block)
    A, start = K + 0.1 * torch.eye(15), (torch.arange(15) < 5).double()
    cache = linalg.love_cache(A, 15, initial=start)
    assert_close(linalg.predictive_variance(cache, K, 1.0), 1 - (K @ A.inverse() @ K).diagonal())
    with pytest.raises(ValueError, match="one for each query"):
        linalg.predictive_variance(cache, K, torch.ones(15, 1))
