"""Each catalog entry as one would write it in plain PyTorch. In float64 these are the oracles too.

A definition takes `x [N, D]`, `y [M, D]` and the options that `rows/catalog.py` gives, and yields `[N, M]`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.rows.broadcast import canberra, differences, euclidean, manhattan, rbf

Definition = Callable[..., Tensor]


def _summed(term: Definition) -> Definition:
    return lambda x, y: term(x[:, None], y[None]).sum(-1)


def _after(transform: Callable[[Tensor], Tensor], definition: Definition) -> Definition:
    return lambda x, y, **options: definition(transform(x), transform(y), **options)


def _of_counts(rule: Definition) -> Definition:
    """`rule` takes a, b, c and n."""

    def definition(x: Tensor, y: Tensor) -> Tensor:
        x, y = x.float(), y.float()
        both = x @ y.T
        return rule(both, x.sum(-1)[:, None] - both, y.sum(-1) - both, x.shape[-1])

    return definition


def _dot(x: Tensor, y: Tensor) -> Tensor:
    return x @ y.T


def _squares(x: Tensor, y: Tensor) -> Tensor:
    return differences(x, y).square().sum(-1)


def _unit(x: Tensor) -> Tensor:
    return x / x.norm(dim=-1, keepdim=True)


def _centred(x: Tensor) -> Tensor:
    return x - x.mean(-1, keepdim=True)


def _shares(x: Tensor) -> Tensor:
    return x / x.sum(-1, keepdim=True)


def _roots(x: Tensor) -> Tensor:
    return _shares(x).sqrt()


def _minkowski(x: Tensor, y: Tensor, p: float, w: Tensor | float = 1) -> Tensor:
    return (w * differences(x, y).abs() ** p).sum(-1) ** (1 / p)


def _mahalanobis(x: Tensor, y: Tensor, VI: Tensor) -> Tensor:
    factor = torch.linalg.cholesky(VI)
    return euclidean(x @ factor, y @ factor)


def _haversine(x: Tensor, y: Tensor) -> Tensor:
    latitudes, longitudes = (differences(x, y) / 2).sin().square().unbind(-1)
    return 2 * (latitudes + x[:, :1].cos() * y[:, 0].cos() * longitudes).sqrt().asin()


def _nan_euclidean(x: Tensor, y: Tensor) -> Tensor:
    shared = (~x.isnan()).to(x.dtype) @ (~y.isnan()).to(x.dtype).T
    return (differences(x, y).nan_to_num().square().sum(-1) * x.shape[-1] / shared).sqrt()


def _matern(x: Tensor, y: Tensor, length_scale: float) -> Tensor:
    s = math.sqrt(3) / length_scale * euclidean(x, y)
    return (1 + s) * (-s).exp()


def _periodic(x: Tensor, y: Tensor, length_scale: float) -> Tensor:
    return (-2 / length_scale**2 * (math.pi * differences(x, y)).sin().square().sum(-1)).exp()


def _tanimoto(x: Tensor, y: Tensor) -> Tensor:
    product = x @ y.T
    return product / (x.square().sum(-1)[:, None] + y.square().sum(-1) - product)


def _jensen_shannon(p: Tensor, q: Tensor) -> Tensor:
    middle = (p + q) / 2
    return (p * (p / middle).log() + q * (q / middle).log()) / 2


_chi_square = _summed(lambda a, b: (a - b).square() / (a + b))
_cosine = _after(_unit, lambda u, v: 1 - u @ v.T)

DEFINITIONS: dict[str, Definition] = {
    "euclidean_distances": euclidean,
    "sqeuclidean_distances": _squares,
    "manhattan_distances": manhattan,
    "chebyshev_distances": lambda x, y: differences(x, y).abs().amax(-1),
    "minkowski_distances": _minkowski,
    "wminkowski_distances": _minkowski,
    "seuclidean_distances": lambda x, y, V: (differences(x, y).square() / V).sum(-1).sqrt(),
    "mahalanobis_distances": _mahalanobis,
    "cosine_distances": _cosine,
    "correlation_distances": _after(_centred, _cosine),
    "angular_distances": _after(_unit, lambda u, v: 2 * torch.atan2(euclidean(u, v), euclidean(u, -v))),
    "canberra_distances": canberra,
    "braycurtis_distances": lambda x, y: manhattan(x, y) / manhattan(x, -y),
    "lorentzian_distances": _summed(lambda a, b: (a - b).abs().log1p()),
    "haversine_distances": _haversine,
    "snr_distances": _after(_centred, lambda x, y: _squares(x, y) / x.square().sum(-1, keepdim=True)),
    "nan_euclidean_distances": _nan_euclidean,
    "hamming_distances": _of_counts(lambda a, b, c, n: (b + c) / n),
    "jaccard_distances": _of_counts(lambda a, b, c, n: (b + c) / (a + b + c).clamp(min=1)),
    "dice_distances": _of_counts(lambda a, b, c, n: (b + c) / (2 * a + b + c)),
    "yule_distances": _of_counts(lambda a, b, c, n: 2 * b * c / (a * (n - a - b - c) + b * c).clamp(min=1)),
    "rogerstanimoto_distances": _of_counts(lambda a, b, c, n: 2 * (b + c) / (n + b + c)),
    "russellrao_distances": _of_counts(lambda a, b, c, n: (n - a) / n),
    "sokalsneath_distances": _of_counts(lambda a, b, c, n: 2 * (b + c) / (a + 2 * (b + c))),
    "sokalmichener_distances": _of_counts(lambda a, b, c, n: 2 * (b + c) / (n + b + c)),
    "kulczynski1_distances": _of_counts(lambda a, b, c, n: a / (b + c)),
    "kulsinski_distances": _of_counts(lambda a, b, c, n: (b + c - a + n) / (b + c + n)),
    "hellinger_distances": _after(_roots, lambda u, v: euclidean(u, v) / math.sqrt(2)),
    "bhattacharyya_distances": _after(_roots, lambda u, v: -(u @ v.T).log()),
    "total_variation_distances": _after(_shares, lambda p, q: manhattan(p, q) / 2),
    "fisher_rao_distances": _after(_roots, lambda u, v: 4 * (euclidean(u, v) / 2).asin()),
    "triangular_discrimination_distances": _after(_shares, _chi_square),
    "aitchison_distances": _after(lambda x: _centred(x.log()), euclidean),
    "clark_distances": lambda x, y: _summed(lambda a, b: ((a - b) / (a + b)).square())(x, y).sqrt(),
    "soergel_distances": lambda x, y: manhattan(x, y) / _summed(torch.maximum)(x, y),
    "ruzicka_distances": lambda x, y: 1 - _summed(torch.minimum)(x, y) / _summed(torch.maximum)(x, y),
    "wasserstein_1d_distances": _after(lambda x: _shares(x).cumsum(-1), manhattan),
    "jensenshannon_distances": _after(_shares, lambda p, q: _summed(_jensen_shannon)(p, q).sqrt()),
    "kl_divergences": _after(_shares, _summed(lambda p, q: p * (p.log() - q.log()))),
    "symmetric_kl_divergences": _after(_shares, _summed(lambda p, q: (p - q) * (p.log() - q.log()))),
    "pearson_chi2_divergences": _after(_shares, _summed(lambda p, q: (p - q).square() / q)),
    "neyman_chi2_divergences": _after(_shares, _summed(lambda p, q: (p - q).square() / p)),
    "renyi_divergences": _after(
        _shares, lambda p, q, alpha: (p[:, None] ** alpha * q ** (1 - alpha)).sum(-1).log() / (alpha - 1)
    ),
    "itakura_saito_divergences": _summed(lambda a, b: a / b - (a.log() - b.log()) - 1),
    "linear_kernel": _dot,
    "polynomial_kernel": lambda x, y: (x @ y.T / x.shape[-1] + 1) ** 3,
    "sigmoid_kernel": lambda x, y: (x @ y.T / x.shape[-1] + 1).tanh(),
    "rbf_kernel": lambda x, y: rbf(x, y, 1 / x.shape[-1]),
    "laplacian_kernel": lambda x, y: (-manhattan(x, y) / x.shape[-1]).exp(),
    "cosine_similarity": _after(_unit, _dot),
    "additive_chi2_kernel": lambda x, y: -_chi_square(x, y),
    "chi2_kernel": lambda x, y, gamma: (-gamma * _chi_square(x, y)).exp(),
    "rational_quadratic_kernel": lambda x, y, length_scale: 1 / (1 + _squares(x, y) / (2 * length_scale**2)),
    "matern_kernel": _matern,
    "periodic_kernel": _periodic,
    "histogram_intersection_kernel": _summed(torch.minimum),
    "bhattacharyya_kernel": _after(_roots, _dot),
    "tanimoto_kernel": _tanimoto,
}
