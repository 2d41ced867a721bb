"""Edge values, hard inputs, layouts and errors of the structured entries."""

import math
import runpy
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest
import torch
from scipy.spatial import distance as sp
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import torchpairwise as tp
from structured_cases import MAIN_CASES, given
from torchpairwise.structured import samples, transport

CASE = {case.entry.key: case for case in MAIN_CASES}


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


def test_directed_hausdorff_names_its_points():
    x, y = torch.randn(2, 3, 6, 2), torch.randn(4, 5, 2)
    distances, rows, columns = tp.directed_hausdorff_distances(x, y, x1_lengths=[6, 2, 4], chunk_size=2)
    for batch, i, j in np.ndindex(2, 3, 4):
        expected = sp.directed_hausdorff(x[batch, i, : [6, 2, 4][i]], y[j])
        assert (distances[batch, i, j], rows[batch, i, j], columns[batch, i, j]) == pytest.approx(expected)


def test_the_schema_of_directed_hausdorff():
    assert str(torch.ops.torchpairwise.directed_hausdorff_distances.default._schema).partition("(")[2] == (
        "Tensor x1, Tensor? x2=None, *, bool shuffle=False, Generator? generator=None) -> "
        "(Tensor output, Tensor x1_indices, Tensor x2_indices)"
    )
    x = torch.randn(3, 4, 2)
    shuffled = torch.ops.torchpairwise.cdist(x, None, "hausdorff", shuffle=True, generator=torch.Generator())
    assert torch.equal(shuffled, tp.hausdorff_distances(x))


def test_layouts_of_clouds():
    grids = torch.randn(2, 3, 4, 5, 2)
    expected = tp.chamfer_distances(grids.flatten(2, 3))
    assert_close(tp.chamfer_distances(grids, batched=True), expected)
    assert_close(tp.chamfer_distances(grids[1].movedim(-1, 1), batched=False, feature_dim=1), expected[1])
    assert_close(tp.chamfer_distances(grids.flatten(2, 3).mT, feature_dim=-2), expected)
    first, second = (grids[:, i].movedim(-1, 1) for i in (0, 2))
    assert_close(
        tp.single_comparison(first, second, "chamfer", batched=True, feature_dim=1), expected[:, 0, 2]
    )
    assert tp.k_neighbors_mask(grids[0].flatten(1, 2).numpy(), metric="chamfer").sum(-1).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "key", ["chamfer", "hausdorff", "wasserstein", "sliced_wasserstein", "energy", "mmd", "dtw", "ssim"]
)
def test_far_from_the_origin(key):
    case = CASE[key]
    x, y = ([side[0] + 30_000] for side in case.draw((2,), (2,), points=(5, 5), dtype=torch.float32))
    near = [[side[0].double() - 30_000] for side in (x, y)]
    # SSIM's luminance term is 1 out there, as it is with a huge k1.
    expected = case.compare(*near, **{"k1": 1e6} if key == "ssim" else {})
    assert_close(case.compare(x, y).double(), expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_exact_transport_at_any_scale(scale):
    x, y = torch.randn(2, 2, 9, 2, dtype=torch.float64)
    assert_close(
        tp.wasserstein_distances(x * scale, y * scale, p=2) / scale, tp.wasserstein_distances(x, y, p=2)
    )


@pytest.mark.parametrize(
    "kernel", [info.name for info in tp.list_comparisons(family="vector", role="kernel")]
)
def test_mmd_takes_the_kernels_of_the_catalog(kernel):
    x, y = torch.rand(2, 5, 3, dtype=torch.float64)
    if kernel in ("sigmoid_kernel", "periodic_kernel"):
        with pytest.raises(ValueError, match="kernel must be one of"):
            tp.mmd_distances(x[None], kernel=kernel)
        return
    options = {"gamma": 0.5} if kernel == "rbf_kernel" else {}
    xx, yy, xy = (getattr(tp, kernel)(a, b, **options).mean() for a, b in ((x, x), (y, y), (x, y)))
    assert_close(tp.single_comparison(x, y, "mmd", kernel=kernel, squared=True), xx + yy - 2 * xy)


def test_exact_transport_without_pot(monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[transport\]"):
        tp.wasserstein_distances(torch.randn(2, 3, 2))


def test_sinkhorn_at_a_small_regularization_and_when_it_fails(monkeypatch):
    x, y = torch.randn(2, 1, 12, 2, dtype=torch.float64)
    exact = tp.wasserstein_distances(x, y, p=2).square()
    assert_close(tp.sinkhorn_divergences(x, y, regularization=1e-3), exact, rtol=0, atol=1e-3)
    monkeypatch.setattr(transport, "MOST_ITERATIONS", 2)
    with pytest.raises(tp.ConvergenceError, match="larger regularization"):
        tp.sinkhorn_divergences(x, y, regularization=1e-3)


def test_a_long_budget_has_the_converged_gradient():
    x, y = torch.rand(2, 1, 4, 2, dtype=torch.float64, requires_grad=True)
    assert gradcheck(
        lambda x: tp.sinkhorn_divergences(x, y, regularization=1, max_iter=15), x, fast_mode=True
    )


@pytest.mark.parametrize(
    "key", ["chamfer", "hausdorff", "energy", "mmd", "sinkhorn", "wasserstein", "dtw", "soft_dtw"]
)
def test_backward_keeps_nothing_for_a_pair_of_points(key):
    x, y = torch.rand(2, 1, 200, 2, requires_grad=True)
    kept = []

    def keep(tensor):
        kept.append(tensor.untyped_storage().nbytes())
        return tensor

    with tp.backend("native"), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        tp.compare(x, y, key, **CASE[key].options)
    assert 0 < max(kept) <= 200 * 64


@pytest.mark.parametrize("key", ["chamfer", "stein", "dtw", "si_sdr", "gaussian_mixture_l2"])
def test_every_mode_over_several_recomputed_tiles(key, monkeypatch):
    case = CASE[key]
    x, y = case.draw((3,), (3,))
    x[0].requires_grad_()

    def results():
        modes = [{"y": y}, {"y": y, "mode": "paired"}, {}, *[{"mode": "condensed"}] * case.entry.symmetric]
        values = torch.cat([case.compare(x, **mode).flatten() for mode in modes])
        return values, torch.autograd.grad(values.sin().sum(), x[0])

    expected = results()
    monkeypatch.setattr(samples, "TILE_ELEMENTS", 1)
    assert_close(results(), expected)


def _between_covariances(key, a, b, **options):
    a, b = ((m + m.mT) / 2 for m in (a, b))
    means = torch.zeros(a.shape[-1], dtype=a.dtype)
    sides = [(means, m) if key == "gaussian_wasserstein" else m for m in (a, b)]
    return tp.single_comparison(*sides, key, **options)


MATRIX_KEYS = ["log_euclidean", "affine_invariant", "stein", "gaussian_wasserstein"]


@pytest.mark.parametrize("key", MATRIX_KEYS)
@pytest.mark.parametrize("spectrum", [(1, 1, 1), (2, 2, 5), (2, 2 + 1e-9, 2 + 3e-5)], ids=str)
def test_derivatives_at_repeated_eigenvalues(key, spectrum):
    basis = torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    a = basis * torch.tensor(spectrum, dtype=torch.float64) @ basis.T
    matrices = a.requires_grad_(), (3 * torch.eye(3, dtype=torch.float64)).requires_grad_()
    for check in (gradcheck, gradgradcheck):
        assert check(lambda a, b: _between_covariances(key, a, b), matrices, atol=1e-7, rtol=1e-6)


@pytest.mark.parametrize("key", MATRIX_KEYS)
def test_curvature_where_the_samples_are_equal(key):
    one = torch.ones(1, 1, dtype=torch.float64)
    # Of log²s, log²s, log((1 + s)/2) - log(s)/2 and (1 - √s)².
    expected = dict(zip(MATRIX_KEYS, [2, 2, 0.25, 0.5], strict=True))[key]

    def squared(a):
        return _between_covariances(key, a, one, squared=True)

    for second in (torch.func.hessian(squared), torch.func.jacfwd(torch.func.jacfwd(squared))):
        assert second(one).item() == pytest.approx(expected)
    assert torch.autograd.functional.hessian(squared, one).item() == pytest.approx(expected)


@pytest.mark.parametrize("key", ["stein", "gaussian_wasserstein", "psnr"])
def test_searches_in_padded_collections(key):
    case = CASE[key]
    x, y = case.draw((2,), (3,))
    expected = tp.knn(given(x), given([tensor[:2] for tensor in y]), 2, key, **case.options)
    for tensor in y:
        tensor[2] = torch.nan
    assert_close(tp.knn(given(x), given(y), 2, key, x2_lengths=2, **case.options), expected)


def test_ill_conditioned_covariances():
    a = torch.diag(torch.tensor([1e-7, 1, 1e3], dtype=torch.float64))
    basis = torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    b = basis * torch.tensor([1e3, 1, 1e-2], dtype=torch.float64) @ basis.T
    b = (b + b.T) / 2
    with mpmath.workdps(50):
        values = mpmath.eig(mpmath.matrix(a.tolist()) ** -1 * mpmath.matrix(b.tolist()), right=False)
        expected = float(mpmath.sqrt(sum(mpmath.log(value.real) ** 2 for value in values)))
    assert tp.single_comparison(a, b, "affine_invariant").item() == pytest.approx(expected, rel=1e-11)


def test_singular_gaussians():
    line = torch.tensor([3.0, 4, 0], dtype=torch.float64, requires_grad=True)
    other = torch.diag(torch.tensor([4.0, 4, 1], dtype=torch.float64)).requires_grad_()

    def squared(line, other):
        return _between_covariances("gaussian_wasserstein", line.outer(line), other, squared=True)

    assert squared(line, other).item() == pytest.approx(25 + 9 - 2 * 10, rel=1e-13)
    assert gradcheck(squared, (line, other))
    value = squared(0 * line, other)
    assert value.item() == pytest.approx(9)
    assert_close(torch.autograd.grad(value, other)[0], torch.eye(3, dtype=torch.float64))


@pytest.mark.parametrize("key", MATRIX_KEYS)
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 2], [2, 1]], "x2 has a covariance that is not positive"),
        ([[1, 0], [0, math.inf]], "x2 .* not finite"),
    ],
)
def test_matrices_outside_the_domain_raise(key, matrix, message):
    with pytest.raises(ValueError, match=message):
        _between_covariances(key, torch.eye(2), torch.tensor(matrix, dtype=torch.float32))


@pytest.mark.parametrize("key", [key for key in CASE if key.startswith("gaussian_mixture")])
def test_a_component_without_weight(key):
    case = CASE[key]
    x, y = case.draw((1,), (1,), points=(3, 2))
    x[2][0, 2] = 0
    value = case.compare([x[0], x[1], x[2].requires_grad_()], y)
    assert_close(value, case.compare([tensor[:, :2] for tensor in x], y))
    step = torch.tensor([0, 0, 1e-7], dtype=torch.float64)
    slope = (case.compare([x[0], x[1], x[2] + step], y) - value) / 1e-7
    assert torch.autograd.grad(value, x[2])[0][0, 2].item() == pytest.approx(slope.item(), rel=1e-3)


def test_cauchy_schwarz_where_the_overlap_underflows():
    one, means = torch.ones(2, 1, 1, 1), torch.tensor([0.0, 200]).view(2, 1, 1)
    assert (
        tp.condensed_gaussian_mixture_cauchy_schwarz_divergences(means, one, one[..., 0, 0]).item() == 10_000
    )


def test_equal_images():
    x = torch.rand(1, 2, 177, 181, requires_grad=True)
    for key, expected in {"psnr": math.inf, "ssim": 1, "multiscale_ssim": 1}.items():
        score = tp.compare(x, x.detach(), key, data_range=1)
        assert score.item() == expected
        assert not torch.autograd.grad(score, x)[0].any()


def test_the_default_window_at_five_scales_and_opposite_images():
    x, y = torch.rand(2, 1, 1, 176, 208, dtype=torch.float64)
    y = (x + y) / 2
    for key, options in {
        "ssim": {},
        "multiscale_ssim": {"window_size": 11, "weights": (0.1, 0.3, 0.3, 0.2, 0.1)},
    }.items():
        expected = CASE[key].reference(x[0].numpy(), y[0].numpy(), 1, **options)
        assert tp.compare(x, y, key, data_range=1, **options).item() == pytest.approx(
            float(expected), rel=1e-11
        )
    score = tp.multiscale_ssim_scores(x.requires_grad_(), 1 - x.detach(), data_range=1)
    assert score.item() == 0
    assert not torch.autograd.grad(score, x)[0].any()


def test_silence():
    silent, loud = torch.zeros(1, 1, 64, requires_grad=True), torch.tensor([1.0, -1] * 32).view(1, 1, 64)
    for key in ("signal_snr", "si_sdr"):
        assert tp.compare(silent, metric=key).item() == 0
        assert tp.compare(loud, silent, key).item() == pytest.approx(10 * math.log10(1e-8 / 64))
    for key in ("signal_snr", "si_sdr", "log_spectral", "spectral_convergence"):
        for sides in ((silent, loud), (loud, silent), (silent, silent)):
            assert torch.autograd.grad(tp.compare(*sides, key), silent)[0].isfinite().all()


CLOUDS, IMAGES, SIGNALS, EYES = (
    torch.ones(2, 3, 2),
    torch.ones(2, 1, 8, 8),
    torch.ones(2, 1, 8),
    torch.eye(2).expand(3, 2, 2),
)
MIXTURE = torch.ones(1, 3, 2), EYES[None], torch.ones(1, 3)
WRONG_CALLS = {
    r"x1 must be \[\.\.\., N, points, C\]": (ValueError, lambda: tp.chamfer_distances(CLOUDS[0])),
    r"x2 must be \[\.\.\., N, P, C\] with C=2": (ValueError, lambda: tp.chamfer_distances(CLOUDS, CLOUDS.mT)),
    "no empty axis": (ValueError, lambda: tp.dtw_distances(CLOUDS[:, :0])),
    "do not broadcast": (
        ValueError,
        lambda: tp.dtw_distances(torch.ones(2, 1, 1, 1), torch.ones(3, 1, 1, 1)),
    ),
    "feature_dim must be one of the last 2": (
        ValueError,
        lambda: tp.chamfer_distances(CLOUDS, feature_dim=0),
    ),
    r"x1_lengths must be \[\.\.\., 2\]": (ValueError, lambda: tp.chamfer_distances(CLOUDS, x1_lengths=[1])),
    "x1_lengths must hold integers": (TypeError, lambda: tp.chamfer_distances(CLOUDS, x1_lengths=[1.0, 2.0])),
    "x2_lengths needs x2": (ValueError, lambda: tp.chamfer_distances(CLOUDS, x2_lengths=[1, 1])),
    "p must be 1 or 2": (ValueError, lambda: tp.wasserstein_distances(CLOUDS, p=3)),
    "must have length 1": (
        ValueError,
        lambda: tp.sliced_wasserstein_distances(CLOUDS, projections=CLOUDS[0].T),
    ),
    r"projections must be \[2, L\]": (
        ValueError,
        lambda: tp.sliced_wasserstein_distances(CLOUDS, projections=CLOUDS[0]),
    ),
    "projections is required": (TypeError, lambda: tp.compare(CLOUDS, metric="sliced_wasserstein")),
    "data_range is required": (TypeError, lambda: tp.lazy(IMAGES, metric="psnr")),
    "takes no degree": (TypeError, lambda: tp.mmd_distances(CLOUDS, degree=2)),
    "needs 2 points": (ValueError, lambda: tp.mmd_statistics(CLOUDS, x1_lengths=[1, 3])),
    "not finite and symmetric": (
        ValueError,
        lambda: tp.stein_distances(torch.tensor([[[2.0, 1], [0.9, 2]]])),
    ),
    r"x1 must be \[\.\.\., N, D, D\]": (ValueError, lambda: tp.stein_distances(CLOUDS)),
    "x1_covariance must be .* with N=2": (
        ValueError,
        lambda: tp.gaussian_wasserstein_distances(EYES[0], EYES),
    ),
    r"must be a tuple \(mean, covariance\)": (
        TypeError,
        lambda: tp.compare(EYES, metric="gaussian_wasserstein"),
    ),
    "give all of x2_mean": (ValueError, lambda: tp.gaussian_mixture_l2_distances(*MIXTURE, MIXTURE[0])),
    "the weights of x1": (ValueError, lambda: tp.gaussian_mixture_l2_distances(*MIXTURE[:2], -MIXTURE[2])),
    "at least 11 pixels": (ValueError, lambda: tp.ssim_scores(IMAGES, data_range=1)),
    "window_size must be odd": (ValueError, lambda: tp.ssim_scores(IMAGES, data_range=1, window_size=4)),
    "at least 512 time steps": (ValueError, lambda: tp.log_spectral_distances(SIGNALS, center=False)),
    "win_length must be at most": (ValueError, lambda: tp.log_spectral_distances(SIGNALS, win_length=513)),
    "triples of integers": (
        TypeError,
        lambda: tp.multiresolution_stft_distances(SIGNALS, resolutions=(4, 1, 4)),
    ),
    "tokens must be integers": (TypeError, lambda: tp.levenshtein_distances(CLOUDS)),
    "as many samples": (ValueError, lambda: tp.paired_dtw_distances(CLOUDS, CLOUDS[:1])),
    "has no option 'windw'": (TypeError, lambda: tp.compare(CLOUDS, metric="dtw", windw=1)),
}


@pytest.mark.parametrize("message", WRONG_CALLS)
def test_wrong_calls_say_what_is_wrong(message):
    error, call = WRONG_CALLS[message]
    with pytest.raises(error, match=message):
        call()


def test_the_example_fits_a_cloud_under_autocast():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fit_point_cloud.py"))
    with tp.backend("native"):
        losses = example["fit"](points=256, steps=80)
    assert losses[-1].dtype == torch.float32
    assert losses[-1] < losses[0] / 3


@pytest.mark.parametrize(
    "options", [{"metric": "ssim"}, {"metric": "multiscale_ssim", "weights": (0.4, 0.6)}]
)
def test_equal_images_keep_their_curvature(options):
    image, direction = torch.rand(2, 1, 8, 8, dtype=torch.float64)

    def score(step):
        return tp.single_comparison(image + step * direction, image, data_range=1, window_size=3, **options)

    curvature = torch.autograd.functional.hessian(score, image.new_zeros(()))
    torch.testing.assert_close(curvature, (score(1e-4) + score(-1e-4) - 2) / 1e-8, rtol=1e-4, atol=0)
