"""For each catalog entry: an independent reference, the data that it suits and the options to try.

A new entry joins the conformance suite by getting a row in `CASES`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import special, stats
from scipy.spatial import distance as sp
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise as sk

from torchpairwise.catalog import ENTRIES


def _sparse(random, shape):
    """Histograms with empty bins, though never the first."""
    return random.uniform(0.1, 2, shape) * ((random.random(shape) < 0.8) | (np.arange(shape[-1]) == 0))


def _missing(random, shape):
    return np.where(
        (random.random(shape) < 0.2) & (np.arange(shape[-1]) > 0), np.nan, random.normal(size=shape)
    )


DATA = {
    "real": lambda random, shape: random.normal(size=shape),
    "positive": lambda random, shape: random.uniform(0.1, 2, shape),
    "sparse": _sparse,
    "missing": _missing,
    "bool": lambda random, shape: random.random(shape) < 0.5,
    "labels": lambda random, shape: random.integers(0, 3, shape),
    "sphere": lambda random, shape: random.uniform(-1.5, 1.5, shape) * [1, 2],
}


def _precision(random, d):
    factor = random.normal(size=(d, d))
    return factor @ factor.T / d + np.eye(d)


# Stand-ins for options that depend on the number of features.
PER_FEATURE, INCREASING, PRECISION = "per feature", "increasing", "precision"
_DRAWN = {
    PER_FEATURE: lambda random, d: random.uniform(0.8, 3, d),
    INCREASING: lambda random, d: random.uniform(0.5, 2, d).cumsum(),
    PRECISION: _precision,
}


@dataclass(frozen=True)
class Case:
    name: str
    reference: Callable  # from arrays [N, D] and [M, D] and the options, to [N, M]
    data: str = "real"
    options: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join([self.name, *(f"{name}={value}" for name, value in self.options.items())]).replace(
            " ", "_"
        )

    @property
    def entry(self):
        return ENTRIES[self.name]

    def draw(self, *leading, features=6, dtype=torch.float64, smooth=False, seed=0):
        """Samples for each leading shape, then the options. `smooth` keeps off the edge of the domain."""
        random, d = np.random.default_rng(seed), self.entry.features or features
        data = "positive" if smooth and self.data == "sparse" else self.data

        def tensor(array):
            return torch.from_numpy(array).to(dtype) if array.dtype == float else torch.from_numpy(array)

        samples = [tensor(DATA[data](random, (*shape, d))) for shape in leading]
        options = {
            name: tensor(_DRAWN[value](random, d)) if value in _DRAWN else value
            for name, value in self.options.items()
        }
        return *samples, options

    def expected(self, x, y, options):
        def array(value):
            if not torch.is_tensor(value):
                return value
            return (value.detach().double() if value.is_floating_point() else value).numpy()

        with np.errstate(all="ignore"):
            matrix = self.reference(array(x), array(y), **{name: array(v) for name, v in options.items()})
        return torch.from_numpy(np.array(matrix, dtype=float))


def each_pair(function):
    return lambda xs, ys, **options: [[function(x, y, **options) for y in ys] for x in xs]


def of_distributions(function):
    return each_pair(lambda x, y, **options: function(x / x.sum(), y / y.sum(), **options))


def of_counts(function):
    def pair(x, y, w=None):
        w = np.ones(len(x)) if w is None else w
        return function(a=w @ (x & y), r=w @ (x ^ y), n=w.sum())

    return each_pair(pair)


def scipy(name):
    return lambda x, y, **options: sp.cdist(x, y, name, **options)


def _quotients(numerators, denominators):
    return np.where(numerators == 0, 0, numerators / denominators)


def _angle(x, y):
    across = np.outer(x, y) - np.outer(y, x)
    return math.atan2(np.linalg.norm(across) / math.sqrt(2), x @ y)


def _renyi(p, q, alpha=1.0):
    if alpha == 1:
        return stats.entropy(p, q)
    p, q = p[p > 0], q[p > 0]
    return special.logsumexp(alpha * np.log(p) + (1 - alpha) * np.log(q)) / (alpha - 1)


def _minkowski(x, y, p=2, w=None):
    if p == 0:
        return sp.cdist(x, y, "hamming") * x.shape[1]
    return sp.cdist(x, y, "minkowski", p=p, w=w)


def _wasserstein(x, y, bin_positions=None):
    positions = np.arange(len(x)) if bin_positions is None else bin_positions
    return stats.wasserstein_distance(positions, positions, x, y)


def _rbf(x, y, gamma=None, length_scale=None):
    return sk.rbf_kernel(x, y, gamma) if length_scale is None else gp.RBF(length_scale)(x, y)


def _periodic(x, y, length_scale=1.0, period=1.0):
    scales, periods = (np.broadcast_to(value, x.shape[1]) for value in (length_scale, period))
    factors = [
        gp.ExpSineSquared(s, p)(x[:, [k]], y[:, [k]])
        for k, (s, p) in enumerate(zip(scales, periods, strict=True))
    ]
    return np.prod(factors, 0)


def _clr(x):
    return np.log(x / stats.gmean(x, axis=1, keepdims=True))


def _root_gap(p, q):
    return sp.euclidean(np.sqrt(p), np.sqrt(q))


W, SCALES = {"w": PER_FEATURE}, {"length_scale": PER_FEATURE}
_WEIGHTED = "euclidean sqeuclidean chebyshev cosine correlation canberra braycurtis"
_BOOLEAN = "jaccard dice yule rogerstanimoto russellrao sokalsneath"

# Reference, data, then each set of options. The first is the one that the costlier tests use.
_TABLE = {
    **{f"{key}_distances": (scipy(key), "real", {}, W) for key in _WEIGHTED.split()},
    "manhattan_distances": (scipy("cityblock"), "real", {}, W),
    "minkowski_distances": (
        _minkowski,
        "real",
        {"p": 3},
        *({"p": p} for p in (0, 0.7, 1, 2, math.inf)),
        {"p": 1.5, **W},
    ),
    "wminkowski_distances": (_minkowski, "real", {"p": 2.3, **W}, {"p": math.inf, **W}),
    "seuclidean_distances": (scipy("seuclidean"), "real", {"V": PER_FEATURE}),
    "mahalanobis_distances": (scipy("mahalanobis"), "real", {"VI": PRECISION}),
    "angular_distances": (each_pair(_angle), "real", {}),
    "lorentzian_distances": (each_pair(lambda x, y: np.log(1 + abs(x - y)).sum()), "real", {}),
    "haversine_distances": (sk.haversine_distances, "sphere", {}),
    "snr_distances": (each_pair(lambda x, y: np.var(y - x) / np.var(x)), "real", {}),
    "nan_euclidean_distances": (
        each_pair(lambda x, y, squared=False: (len(x) * np.nanmean((x - y) ** 2)) ** (1 if squared else 0.5)),
        "missing",
        {},
        {"squared": True},
    ),
    "hamming_distances": (scipy("hamming"), "labels", {}, W),
    **{f"{key}_distances": (scipy(key), "bool", {}, W) for key in _BOOLEAN.split()},
    "sokalmichener_distances": (of_counts(lambda a, r, n: 2 * r / (n + r)), "bool", {}, W),
    "kulczynski1_distances": (of_counts(lambda a, r, n: a / r), "bool", {}, W),
    "kulsinski_distances": (of_counts(lambda a, r, n: (r - a + n) / (r + n)), "bool", {}, W),
    "hellinger_distances": (of_distributions(lambda p, q: _root_gap(p, q) / math.sqrt(2)), "sparse", {}),
    "bhattacharyya_distances": (of_distributions(lambda p, q: -np.log(np.sqrt(p * q).sum())), "sparse", {}),
    "total_variation_distances": (of_distributions(lambda p, q: (p - q)[p > q].sum()), "sparse", {}),
    "fisher_rao_distances": (of_distributions(lambda p, q: 2 * _angle(np.sqrt(p), np.sqrt(q))), "sparse", {}),
    "jensenshannon_distances": (each_pair(sp.jensenshannon), "sparse", {}, {"base": 2}),
    "kl_divergences": (each_pair(stats.entropy), "sparse", {}, {"base": 2}),
    "symmetric_kl_divergences": (
        each_pair(lambda x, y, base=None: stats.entropy(x, y, base) + stats.entropy(y, x, base)),
        "sparse",
        {},
        {"base": 10},
    ),
    "renyi_divergences": (
        of_distributions(_renyi),
        "sparse",
        *({"alpha": a} for a in (0.5, 0.9, 1, 1.5, 2, 30)),
    ),
    "pearson_chi2_divergences": (
        of_distributions(lambda p, q: _quotients((p - q) ** 2, q).sum()),
        "sparse",
        {},
    ),
    "neyman_chi2_divergences": (
        of_distributions(lambda p, q: _quotients((p - q) ** 2, p).sum()),
        "sparse",
        {},
    ),
    "triangular_discrimination_distances": (
        of_distributions(lambda p, q: _quotients((p - q) ** 2, p + q).sum()),
        "sparse",
        {},
    ),
    "itakura_saito_divergences": (each_pair(lambda x, y: (x / y - np.log(x / y) - 1).sum()), "positive", {}),
    "aitchison_distances": (lambda x, y: sp.cdist(_clr(x), _clr(y)), "positive", {}),
    "clark_distances": (each_pair(lambda x, y: np.linalg.norm(_quotients(x - y, x + y))), "sparse", {}),
    "soergel_distances": (each_pair(lambda x, y: abs(x - y).sum() / np.maximum(x, y).sum()), "sparse", {}),
    "ruzicka_distances": (
        each_pair(lambda x, y: 1 - np.minimum(x, y).sum() / np.maximum(x, y).sum()),
        "sparse",
        {},
    ),
    "wasserstein_1d_distances": (each_pair(_wasserstein), "sparse", {}, {"bin_positions": INCREASING}),
    "linear_kernel": (sk.linear_kernel, "real", {}),
    "polynomial_kernel": (sk.polynomial_kernel, "real", {}, {"degree": 2, "gamma": 0.3, "coef0": -0.5}),
    "sigmoid_kernel": (sk.sigmoid_kernel, "real", {}, {"gamma": 0.3, "coef0": -0.5}),
    "rbf_kernel": (_rbf, "real", {}, {"gamma": 0.3}, SCALES),
    "laplacian_kernel": (sk.laplacian_kernel, "real", {}, {"gamma": 0.3}),
    "cosine_similarity": (sk.cosine_similarity, "real", {}),
    "additive_chi2_kernel": (sk.additive_chi2_kernel, "sparse", {}),
    "chi2_kernel": (sk.chi2_kernel, "sparse", {}, {"gamma": 0.3}),
    "rational_quadratic_kernel": (
        lambda x, y, **options: gp.RationalQuadratic(**options)(x, y),
        "real",
        {"length_scale": 1.7, "alpha": 0.6},
    ),
    "matern_kernel": (
        lambda x, y, **options: gp.Matern(**options)(x, y),
        "real",
        {},
        *({"nu": nu, **SCALES} for nu in (0.5, 2.5, math.inf)),
    ),
    "periodic_kernel": (_periodic, "real", {"length_scale": 2.5}, {"period": PER_FEATURE, **SCALES}),
    "histogram_intersection_kernel": (each_pair(lambda x, y: np.minimum(x, y).sum()), "sparse", {}),
    "bhattacharyya_kernel": (of_distributions(lambda p, q: np.sqrt(p * q).sum()), "sparse", {}),
    "tanimoto_kernel": (each_pair(lambda x, y: x @ y / (x @ x + y @ y - x @ y)), "real", {}),
}

CASES = [
    Case(name, reference, data, options)
    for name, (reference, data, *variants) in _TABLE.items()
    for options in variants
]
MAIN_CASES = [Case(name, *row[:3]) for name, row in _TABLE.items()]
