"""For each structured entry: an independent reference for one pair of samples, and the options to try."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import ot
import torch
from pyriemann.geometry import distance as riemann
from pytorch_msssim import ms_ssim
from rapidfuzz.distance import Indel, Levenshtein
from scipy import special, stats
from scipy.spatial import KDTree
from scipy.spatial import distance as sp
from skimage import metrics as skimage
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise as sk
from torchmetrics.functional import audio

import torchpairwise as tp
from torchpairwise.catalog import ENTRIES

# Compiling tslearn's loops would take far longer than running them on these few frames.
os.environ["NUMBA_DISABLE_JIT"] = "1"
from tslearn import metrics as tslearn


def _covariances(random, shape):
    factors = random.normal(size=(*shape, 3, 3))
    return factors @ factors.swapaxes(-1, -2) / 3 + 0.3 * np.eye(3)


def _pictures(random, shape):
    """With a common part, so that they have some structure in common."""
    return 0.6 * np.random.default_rng(1).random(shape[-3:]) + 0.4 * random.random(shape)


# From a generator, the leading shape and the number of points, to one side's arrays.
DATA = {
    "point_cloud": lambda random, shape, points: [random.uniform(0.1, 1, (*shape, points, 3))],
    "covariance": lambda random, shape, _: [_covariances(random, shape)],
    "gaussian": lambda random, shape, _: [random.normal(size=(*shape, 3)), _covariances(random, shape)],
    "mixture": lambda random, shape, points: [
        random.normal(size=(*shape, points, 3)) / 2,
        _covariances(random, (*shape, points)) / 4,
        random.uniform(0.5, 2, (*shape, points)),
    ],
    "image": lambda random, shape, _: [_pictures(random, (*shape, 2, 36, 40))],
    "audio": lambda random, shape, _: [random.normal(0.2, 1, (*shape, 2, 90))],
    "sequence": lambda random, shape, points: [random.normal(size=(*shape, points, 2))],
    "tokens": lambda random, shape, points: [random.integers(0, 3, (*shape, points))],
}


def given(side):
    """As the selectors take it."""
    return side[0] if len(side) == 1 else tuple(side)


def each(function, side):
    return [function(tensor) for tensor in side]


@dataclass(frozen=True)
class Case:
    name: str
    reference: Callable  # from the arrays of one sample, then of another, and the options
    options: dict = field(default_factory=dict)

    def __str__(self):
        shown = [f"{name}={value}" for name, value in self.options.items() if not torch.is_tensor(value)]
        return "-".join([self.name, *shown]).replace(" ", "")

    @property
    def entry(self):
        return ENTRIES[self.name]

    def draw(self, *leading, points=(5, 4), dtype=torch.float64):
        """A side, which is a list of tensors, for each leading shape."""
        random = np.random.default_rng(0)
        sides = [DATA[self.entry.family](random, *size) for size in zip(leading, points, strict=False)]
        return [
            [torch.from_numpy(a).to(dtype if a.dtype == float else torch.int64) for a in side]
            for side in sides
        ]

    def options_for(self, like):
        return {
            k: v.to(like.device, like.dtype) if torch.is_tensor(v) else v for k, v in self.options.items()
        }

    def compare(self, x, y=None, **more):
        return tp.compare(given(x), y and given(y), self.name, **self.options_for(x[0]) | more)

    def expected(self, x, y, x_lengths=None, y_lengths=None):
        def array(value):
            return (value.detach().double() if value.is_floating_point() else value).numpy()

        def samples(side, lengths):
            return [
                [array(tensor[i][: None if lengths is None else lengths[i]]) for tensor in side]
                for i in range(len(side[0]))
            ]

        options = {k: array(v) if torch.is_tensor(v) else v for k, v in self.options_for(x[0]).items()}
        rows = [
            [float(self.reference(*a, *b, **options)) for b in samples(y, y_lengths)]
            for a in samples(x, x_lengths)
        ]
        return torch.tensor(rows, dtype=torch.float64)


def _rooted(squares):
    return lambda *samples, squared=False, **options: (
        max(squares(*samples, **options), 0) ** (1 if squared else 0.5)
    )


def _debiased(cost):
    def divergence(*samples, **options):
        a, b = samples[: len(samples) // 2], samples[len(samples) // 2 :]
        return cost(*a, *b, **options) - (cost(*a, *a, **options) + cost(*b, *b, **options)) / 2

    return divergence


def _chamfer(a, b, squared=False):
    return sum((KDTree(q).query(p)[0] ** (1 + squared)).mean() for p, q in ((a, b), (b, a)))


def _entropic(costs, a, b, regularization=0.1, max_iter=None):
    a, b = a / a.sum(), b / b.sum()
    if max_iter is None:
        return ot.solve(costs, a, b, reg=regularization, reg_type="KL", tol=1e-13, max_iter=20_000).value
    kernel, v = np.exp(-costs / regularization), np.ones(len(b))
    for _ in range(max_iter):
        u = 1 / (kernel @ (b * v))
        v = 1 / ((a * u) @ kernel)
    return regularization * (a @ np.log(u) + b @ np.log(v))


def _cloud_cost(a, b, p=2, **options):
    return _entropic(sp.cdist(a, b) ** p, np.ones(len(a)), np.ones(len(b)), **options)


_KERNELS = {
    "rbf": lambda a, b, gamma=None, length_scale=1: (
        sk.rbf_kernel(a, b, gamma) if gamma else gp.RBF(length_scale)(a, b)
    ),
    "laplacian": lambda a, b, length_scale=1: np.exp(-sp.cdist(a, b) / length_scale),
    "laplacian_kernel": sk.laplacian_kernel,
    "polynomial": sk.polynomial_kernel,
    "chi2": sk.chi2_kernel,
    "matern": lambda a, b, **options: gp.Matern(**options)(a, b),
    "rational_quadratic": lambda a, b, **options: gp.RationalQuadratic(**options)(a, b),
}


def _squared_mmd(a, b, kernel="rbf", estimator="unbiased", **options):
    def within(points):
        values = _KERNELS[kernel](points, points.copy(), **options)
        return values[~np.eye(len(points), dtype=bool)].mean() if estimator == "unbiased" else values.mean()

    return within(a) + within(b) - 2 * _KERNELS[kernel](a, b, **options).mean()


def _overlap(m, A, a, n, B, b, **_):
    densities = [
        [stats.multivariate_normal(n[j], A[i] + B[j]).pdf(m[i]) for j in range(len(b))] for i in range(len(a))
    ]
    return a @ densities @ b / (a.sum() * b.sum())


def _mixture_cost(m, A, a, n, B, b, **options):
    return _entropic(ot.gmm.dist_bures_squared(m, n, A, B), a, b, **options)


def _ssim(a, b, data_range, window_size=11, sigma=1.5, k1=0.01, k2=0.03):
    assert window_size == 2 * int(3.5 * sigma + 0.5) + 1
    options = {"gaussian_weights": True, "use_sample_covariance": False, "sigma": sigma, "K1": k1, "K2": k2}
    return skimage.structural_similarity(a, b, data_range=data_range, channel_axis=0, **options)


def _multiscale_ssim(a, b, data_range, window_size, weights):
    # This library wants sides fit for five scales, and makes its own window in float32.
    window = torch.from_numpy(stats.norm(0, 1.5).pdf(np.arange(window_size) - window_size // 2))
    window = (window / window.sum()).expand(len(a), 1, 1, -1)
    a, b = (torch.from_numpy(image)[None] for image in (a, b))
    return ms_ssim(a, b, data_range, win=window, weights=list(weights))


def _in_torchmetrics(function, usually_centred):
    def score(e, r, zero_mean=usually_centred):
        if np.array_equal(e, r):
            # There the floor of 1e-8 decides, which is not this library's.
            return np.mean(10 * np.log10(((r - zero_mean * r.mean(-1, keepdims=True)) ** 2).sum(-1) / 1e-8))
        return function(torch.from_numpy(e), torch.from_numpy(r), zero_mean).mean()

    return score


def _magnitudes(
    signal, n_fft=512, hop_length=None, win_length=None, window="hann", pad_mode="constant", **options
):
    make = {"hann": torch.hann_window, "hamming": torch.hamming_window, "rectangular": torch.ones}[window]
    window = make(win_length or n_fft, dtype=torch.float64)
    signal = torch.from_numpy(signal)
    return signal.stft(
        n_fft, hop_length, win_length, window, pad_mode=pad_mode, return_complex=True, **options
    ).abs()


def _log_spectral(e, r, log_floor=1e-7, **options):
    a, b = (_magnitudes(signal, **options).clamp(min=log_floor) for signal in (e, r))
    return (a / b).log().abs().mean()


def _convergence(e, r, norm_floor=1e-7, **options):
    a, b = (_magnitudes(signal, **options) for signal in (e, r))
    return (a - b).norm() / max(b.norm(), norm_floor)


def _multiresolution(e, r, resolutions, **options):
    sizes = [dict(zip(("n_fft", "hop_length", "win_length"), row, strict=True)) for row in resolutions]
    return np.mean([_log_spectral(e, r, **s, **options) + _convergence(e, r, **s, **options) for s in sizes])


def warping_cost(a, b, gamma=0, window=math.inf):
    """The textbook table. tslearn widens its band by the difference of the lengths."""
    table = np.full((len(a) + 1, len(b) + 1), np.inf)
    table[0, 0] = 0
    for (i, j), cost in np.ndenumerate(sp.cdist(a, b, "sqeuclidean")):
        if abs(i - j) <= window:
            before = np.array([table[i, j], table[i, j + 1], table[i + 1, j]])
            table[i + 1, j + 1] = cost + (
                -gamma * special.logsumexp(-before / gamma) if gamma else before.min()
            )
    return table[-1, -1]


DIRECTIONS = torch.nn.functional.normalize(torch.arange(1.0, 13, dtype=torch.float64).sin().view(3, 4), dim=0)
SQUARED, SMALL_FFT = {"squared": True}, {"n_fft": 16}
OTHER_FFT = {
    "n_fft": 21,
    "hop_length": 4,
    "win_length": 12,
    "window": "hamming",
    "pad_mode": "reflect",
    "normalized": True,
}

# A reference, then each set of options. The first is the one that the costlier tests use.
_TABLE = {
    "directed_hausdorff_distances": (lambda a, b: sp.directed_hausdorff(a, b)[0], {}),
    "hausdorff_distances": (
        lambda a, b: max(sp.directed_hausdorff(a, b)[0], sp.directed_hausdorff(b, a)[0]),
        {},
    ),
    "chamfer_distances": (_chamfer, {}, SQUARED),
    "wasserstein_distances": (
        lambda a, b, p=1: ot.emd2([], [], sp.cdist(a, b) ** p) ** (1 / p),
        {},
        {"p": 2},
    ),
    "sliced_wasserstein_distances": (
        ot.sliced_wasserstein_distance,
        {"projections": DIRECTIONS},
        {"projections": DIRECTIONS, "p": 1},
    ),
    "sinkhorn_divergences": (
        _debiased(_cloud_cost),
        {"regularization": 0.4},
        {"p": 1, "regularization": 0.3},
    ),
    "energy_distances": (_rooted(_debiased(lambda a, b: 2 * sp.cdist(a, b).mean())), {}, SQUARED),
    "mmd_distances": (
        _rooted(lambda a, b, **options: _squared_mmd(a, b, estimator="biased", **options)),
        {},
        {"gamma": 0.7, **SQUARED},
        {"kernel": "laplacian", "length_scale": 0.6},
        {"kernel": "matern", "nu": 2.5, "length_scale": torch.tensor([0.5, 1, 2])},
        {"kernel": "chi2"},
    ),
    "mmd_statistics": (
        _squared_mmd,
        {"length_scale": 0.8},
        {"kernel": "polynomial", "degree": 2, "coef0": 0.5},
        {"kernel": "laplacian_kernel", "estimator": "biased"},
        {"kernel": "rational_quadratic", "alpha": 0.4},
    ),
    "log_euclidean_distances": (riemann.distance_logeuclid, {}, SQUARED),
    "affine_invariant_distances": (riemann.distance_riemann, {}, SQUARED),
    "stein_distances": (riemann.distance_logdet, {}, SQUARED),
    "gaussian_wasserstein_distances": (
        _rooted(lambda m, A, n, B: ot.gaussian.bures_wasserstein_distance(m, n, A, B) ** 2),
        {},
        SQUARED,
    ),
    "gaussian_mixture_overlap_kernel": (_overlap, {}, {"component_chunk_size": 2}),
    "gaussian_mixture_l2_distances": (_rooted(_debiased(lambda *s: -2 * _overlap(*s))), {}, SQUARED),
    "gaussian_mixture_cauchy_schwarz_divergences": (_debiased(lambda *s: -math.log(_overlap(*s))), {}),
    "gaussian_mixture_wasserstein_distances": (
        _rooted(lambda m, A, a, n, B, b: ot.gmm.gmm_ot_loss(m, n, A, B, a / a.sum(), b / b.sum())),
        {},
        SQUARED,
    ),
    "gaussian_mixture_entropic_transport_costs": (_mixture_cost, {"regularization": 1.5}),
    "gaussian_mixture_sinkhorn_divergences": (_debiased(_mixture_cost), {"regularization": 1.5}),
    "psnr_scores": (skimage.peak_signal_noise_ratio, {"data_range": 1.5}),
    "ssim_scores": (
        _ssim,
        {"data_range": 1.0},
        {"data_range": 2.0, "window_size": 7, "sigma": 0.8, "k1": 0.2, "k2": 0.1},
    ),
    "multiscale_ssim_scores": (
        _multiscale_ssim,
        {"data_range": 1.0, "window_size": 3, "weights": (0.2, 0.3, 0.5)},
    ),
    "signal_snr_scores": (_in_torchmetrics(audio.signal_noise_ratio, False), {}, {"zero_mean": True}),
    "si_sdr_scores": (
        _in_torchmetrics(audio.scale_invariant_signal_distortion_ratio, True),
        {},
        {"zero_mean": False},
    ),
    "log_spectral_distances": (_log_spectral, SMALL_FFT, {}, OTHER_FFT | {"log_floor": 0.3}),
    "spectral_convergence_distances": (
        _convergence,
        SMALL_FFT,
        {"n_fft": 32, "center": False, "window": "rectangular", "norm_floor": 1e3},
    ),
    "multiresolution_stft_distances": (_multiresolution, {"resolutions": ((16, 4, 16), (32, 5, 20))}),
    "dtw_distances": (tslearn.dtw, {}),
    "soft_dtw_divergences": (_debiased(tslearn.soft_dtw), {"gamma": 0.7}),
    "levenshtein_distances": (lambda a, b: Levenshtein.distance(a.tolist(), b.tolist()), {}),
    "indel_distances": (lambda a, b: Indel.distance(a.tolist(), b.tolist()), {}),
}

MAIN_CASES = [Case(name, *row[:2]) for name, row in _TABLE.items()]
CASES = [
    *(
        Case(name, reference, options)
        for name, (reference, *variants) in _TABLE.items()
        for options in variants
    ),
    Case("dtw_distances", _rooted(warping_cost), {"window": 1, **SQUARED}),
    Case("soft_dtw_divergences", _debiased(warping_cost), {"gamma": 0.3, "window": 2}),
]
# Their gradients are not those of their values.
BUDGETED_CASES = [
    Case("sinkhorn_divergences", _debiased(_cloud_cost), {"max_iter": 3}),
    Case("gaussian_mixture_entropic_transport_costs", _mixture_cost, {"max_iter": 2}),
]
