"""The named functions. Generated from the catalog by tools/generate_catalog.py. Do not edit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from ..catalog.bits import PackedBits
from .operators import call

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = Tensor | NDArray[Any]
else:
    Array = Tensor  # NumPy is optional


def additive_chi2_kernel(x1: Array, x2: Array | None = None) -> Tensor:
    """Additive χ² kernel, `−Σδ²/(x + y)`.

    A term 0/0 is 0. A negative value raises.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("additive_chi2_kernel", x1, x2)


def aitchison_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Aitchison distance, `‖clr x − clr y‖` with `clr x = log x − mean(log x)`.

    A zero raises.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("aitchison_distances", x1, x2)


def angular_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """The angle in radians, `2·atan2(‖u − v‖, ‖u + v‖)` for the unit vectors u and v.

    A zero vector raises.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("angular_distances", x1, x2)


def bhattacharyya_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Bhattacharyya distance, `−log Σ√(pq)`.

    Disjoint histograms give inf.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("bhattacharyya_distances", x1, x2)


def bhattacharyya_kernel(x1: Array, x2: Array | None = None) -> Tensor:
    """Bhattacharyya coefficient, `Σ√(pq)` for the samples scaled to sum to 1.

    A negative value or a row of zeros raises.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("bhattacharyya_kernel", x1, x2)


def braycurtis_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Bray-Curtis dissimilarity, `Σ|δ|/Σ|x + y|`.

    Two zero vectors give NaN.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("braycurtis_distances", x1, x2, w)


def canberra_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Canberra distance, `Σ|δ|/(|x| + |y|)`.

    A term 0/0 is 0.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("canberra_distances", x1, x2, w)


def chebyshev_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Chebyshev distance, `max|δ|`.

    With `w`, the maximum is over the features of positive weight. Ties share the gradient.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("chebyshev_distances", x1, x2, w)


def chi2_kernel(x1: Array, x2: Array | None = None, gamma: float | Array = 1.0) -> Tensor:
    """Exponential χ² kernel, `exp(−gamma·Σδ²/(x + y))`.

    A term 0/0 is 0. A negative value raises.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        gamma: The rate of decay. A number, or a tensor of batch axes; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("chi2_kernel", x1, x2, gamma)


def cityblock_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Manhattan distance, `Σ|δ|`.

    The same as `manhattan_distances`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("cityblock_distances", x1, x2, w)


def clark_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Clark distance, `√Σ(δ/(x + y))²`.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("clark_distances", x1, x2)


def continuous_jaccard_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Ruzicka distance, `1 − Σmin(x, y)/Σmax(x, y)`, which equals Soergel's.

    The same as `ruzicka_distances`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("continuous_jaccard_distances", x1, x2)


def correlation_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Correlation distance, the cosine distance of `x − mean(x)` and `y − mean(y)`.

    With `w` the means are weighted too. A constant row gives NaN.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("correlation_distances", x1, x2, w)


def cosine_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Cosine distance, `1 − x·y/(‖x‖‖y‖)`.

    A zero vector is at distance 1 from everything, but the diagonal of a self-comparison is 0.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("cosine_distances", x1, x2, w)


def cosine_similarity(x1: Array, x2: Array | None = None) -> Tensor:
    """Cosine similarity, `x·y/(‖x‖‖y‖)`.

    A zero vector gives 0.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("cosine_similarity", x1, x2)


def dice_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Dice dissimilarity, `R/(2a + R)`.

    Two all-false samples give NaN.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("dice_distances", x1, x2, w)


def euclidean_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Euclidean distance, `√Σδ²`.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("euclidean_distances", x1, x2, w)


def fisher_rao_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Fisher-Rao distance, `4·asin(‖√p − √q‖/2)`.

    Disjoint histograms give π.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("fisher_rao_distances", x1, x2)


def hamming_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Hamming distance, the share of the features whose values differ.

    The values are compared as they are, so they may be labels of any dtype, with or without `w`.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("hamming_distances", x1, x2, w)


def haversine_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Great-circle distance on the unit sphere, `2·asin√(sin²(δ₀/2) + cos x₀·cos y₀·sin²(δ₁/2))`.

    A sample is (latitude, longitude) in radians.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("haversine_distances", x1, x2)


def hellinger_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Hellinger distance, `‖√p − √q‖/√2`.

    Disjoint histograms give 1.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("hellinger_distances", x1, x2)


def histogram_intersection_kernel(x1: Array, x2: Array | None = None) -> Tensor:
    """Histogram intersection, `Σmin(x, y)`.

    A negative value raises. A tie halves the gradient.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("histogram_intersection_kernel", x1, x2)


def itakura_saito_divergences(x1: Array, x2: Array | None = None) -> Tensor:
    """Itakura-Saito divergence, `Σ(x/y − log(x/y) − 1)`.

    A zero raises.

    The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
    infinite pair has gradient 0.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("itakura_saito_divergences", x1, x2)


def jaccard_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Jaccard distance, `R/(a + R)`.

    Two all-false samples give 0.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("jaccard_distances", x1, x2, w)


def jensenshannon_distances(x1: Array, x2: Array | None = None, base: float | Array | None = None) -> Tensor:
    """Jensen-Shannon distance, `√(½KL(p, m) + ½KL(q, m))` with `m = (p + q)/2`.

    The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
    infinite pair has gradient 0.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        base: Of the logarithm; None means e. A number, or a tensor of batch axes; finite and greater than 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("jensenshannon_distances", x1, x2, base)


def kl_divergences(x1: Array, x2: Array | None = None, base: float | Array | None = None) -> Tensor:
    """Kullback-Leibler divergence, `Σp·log(p/q)`.

    A bin with p > 0 and q = 0 gives inf.

    The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
    infinite pair has gradient 0.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        base: Of the logarithm; None means e. A number, or a tensor of batch axes; finite and greater than 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("kl_divergences", x1, x2, base)


def kulczynski1_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Kulczynski's first coefficient, `a/R`.

    It grows with likeness: equal samples give inf, or NaN if they are all false.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("kulczynski1_distances", x1, x2, w)


def kulsinski_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Kulsinski dissimilarity, `(R − a + n)/(R + n)`.

    Two all-false samples give 1.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("kulsinski_distances", x1, x2, w)


def l1_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Manhattan distance, `Σ|δ|`.

    The same as `manhattan_distances`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("l1_distances", x1, x2, w)


def l2_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Euclidean distance, `√Σδ²`.

    The same as `euclidean_distances`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("l2_distances", x1, x2, w)


def laplacian_kernel(x1: Array, x2: Array | None = None, gamma: float | Array | None = None) -> Tensor:
    """Laplacian kernel, `exp(−gamma·Σ|δ|)`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        gamma: The rate of decay; None means 1/D. A number, or a tensor of batch axes; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("laplacian_kernel", x1, x2, gamma)


def linear_kernel(x1: Array, x2: Array | None = None) -> Tensor:
    """Linear kernel, `x·y`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("linear_kernel", x1, x2)


def linf_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Chebyshev distance, `max|δ|`.

    The same as `chebyshev_distances`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("linf_distances", x1, x2, w)


def lorentzian_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Lorentzian distance, `Σlog(1 + |δ|)`.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("lorentzian_distances", x1, x2)


def lp_distances(
    x1: Array, x2: Array | None = None, p: float | Array = 2.0, *, w: Array | None = None
) -> Tensor:
    """Minkowski distance, `(Σ|δ|^p)^(1/p)`.

    The same as `minkowski_distances`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        p: The order of the norm. A number, or a tensor of batch axes; at least 0.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("lp_distances", x1, x2, p, w)


def mahalanobis_distances(x1: Array, x2: Array | None = None, VI: Array | None = None) -> Tensor:
    """Mahalanobis distance, `√(δᵀ·VI·δ)`.

    Without `x2`, `VI` defaults to the inverse sample covariance of each batch item, which has no gradient and
    needs more samples than features.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        VI: The inverse covariance, positive semi-definite. A tensor `[..., D, D]`.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("mahalanobis_distances", x1, x2, VI)


def manhattan_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Manhattan distance, `Σ|δ|`.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("manhattan_distances", x1, x2, w)


def matern_kernel(
    x1: Array, x2: Array | None = None, length_scale: float | Array = 1.0, nu: float = 1.5
) -> Tensor:
    """Matérn kernel, `exp(−s)` times 1, `1 + s` or `1 + s + s²/3` for `nu` = 0.5, 1.5 or 2.5.

    Here `s = √(2·nu)·‖δ/length_scale‖`. `nu=inf` is the Gaussian kernel.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        length_scale: One length, or one for each feature. A number, or a tensor `[..., D]` or `[..., 1]`;
            positive.
        nu: The smoothness. A number; 0.5, 1.5, 2.5 or inf.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("matern_kernel", x1, x2, length_scale, nu)


def minkowski_distances(
    x1: Array, x2: Array | None = None, p: float | Array = 2.0, *, w: Array | None = None
) -> Tensor:
    """Minkowski distance, `(Σ|δ|^p)^(1/p)`.

    `p=inf` is Chebyshev's, and `p=0` counts the differences and takes no weights. A tensor `p` must be finite
    and positive.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        p: The order of the norm. A number, or a tensor of batch axes; at least 0.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("minkowski_distances", x1, x2, p, w)


def nan_euclidean_distances(x1: Array, x2: Array | None = None, squared: bool = False) -> Tensor:
    """Euclidean distance with missing values, `√(D/shared·Σδ²)` over the features that are NaN in neither.

    No shared feature gives NaN. An infinite value raises.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        squared: Leave out the root. A bool.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("nan_euclidean_distances", x1, x2, squared)


def neyman_chi2_divergences(x1: Array, x2: Array | None = None) -> Tensor:
    """Neyman's χ² divergence, `Σ(p − q)²/p`.

    A bin with q > 0 and p = 0 gives inf.

    The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
    infinite pair has gradient 0.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("neyman_chi2_divergences", x1, x2)


def pearson_chi2_divergences(x1: Array, x2: Array | None = None) -> Tensor:
    """Pearson's χ² divergence, `Σ(p − q)²/q`.

    A bin with p > 0 and q = 0 gives inf.

    The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
    infinite pair has gradient 0.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("pearson_chi2_divergences", x1, x2)


def periodic_kernel(
    x1: Array, x2: Array | None = None, length_scale: float | Array = 1.0, period: float | Array = 1.0
) -> Tensor:
    """Periodic kernel, `exp(−2Σsin²(πδ/period)/length_scale²)`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        length_scale: One length, or one for each feature. A number, or a tensor `[..., D]` or `[..., 1]`;
            positive.
        period: One period, or one for each feature. A number, or a tensor `[..., D]` or `[..., 1]`; finite
            and positive.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("periodic_kernel", x1, x2, length_scale, period)


def polynomial_kernel(
    x1: Array,
    x2: Array | None = None,
    degree: int = 3,
    gamma: float | Array | None = None,
    coef0: float | Array = 1.0,
) -> Tensor:
    """Polynomial kernel, `(gamma·x·y + coef0)^degree`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        degree: The power. An integer; at least 0.
        gamma: Scales the dot product; None means 1/D. A number, or a tensor of batch axes.
        coef0: Added to the scaled dot product. A number, or a tensor of batch axes.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("polynomial_kernel", x1, x2, degree, gamma, coef0)


def rational_quadratic_kernel(
    x1: Array, x2: Array | None = None, length_scale: float | Array = 1.0, alpha: float | Array = 1.0
) -> Tensor:
    """Rational quadratic kernel, `(1 + ‖δ/length_scale‖²/(2·alpha))^−alpha`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        length_scale: One length, or one for each feature. A number, or a tensor `[..., D]` or `[..., 1]`;
            positive.
        alpha: The larger, the nearer to a Gaussian. A number, or a tensor of batch axes; finite and positive.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("rational_quadratic_kernel", x1, x2, length_scale, alpha)


def rbf_kernel(
    x1: Array,
    x2: Array | None = None,
    gamma: float | Array | None = None,
    *,
    length_scale: float | Array | None = None,
) -> Tensor:
    """Gaussian kernel, `exp(−gamma·‖δ‖²)` or `exp(−½‖δ/length_scale‖²)`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        gamma: The rate of decay; None means 1/D. A number, or a tensor of batch axes; finite and at least 0.
        length_scale: In place of gamma. A number, or a tensor `[..., D]` or `[..., 1]`; positive.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("rbf_kernel", x1, x2, gamma, length_scale)


def renyi_divergences(x1: Array, x2: Array | None = None, alpha: float | Array = 1.0) -> Tensor:
    """Rényi divergence, `log(Σp^α·q^(1−α))/(α − 1)`.

    `alpha=1` is the Kullback-Leibler divergence. Disjoint histograms give inf, and from `alpha=1` up so does
    a bin with p > 0 and q = 0.

    The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
    infinite pair has gradient 0.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        alpha: The order. A number, or a tensor of batch axes; finite and positive.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("renyi_divergences", x1, x2, alpha)


def rogerstanimoto_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Rogers-Tanimoto dissimilarity, `2R/(a + d + 2R)`.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("rogerstanimoto_distances", x1, x2, w)


def russellrao_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Russell-Rao dissimilarity, `(n − a)/n`.

    Equal samples are at distance 0 only if they are all true.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("russellrao_distances", x1, x2, w)


def ruzicka_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Ruzicka distance, `1 − Σmin(x, y)/Σmax(x, y)`, which equals Soergel's.

    Two rows of zeros give 0.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("ruzicka_distances", x1, x2)


def seuclidean_distances(x1: Array, x2: Array | None = None, V: Array | None = None) -> Tensor:
    """Standardised Euclidean distance, `√Σδ²/V`.

    Without `x2`, `V` defaults to the sample variance (ddof 1) of each batch item, which has no gradient.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        V: The variance of each feature. A tensor `[..., D]`; positive (a constant feature has variance 0).

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("seuclidean_distances", x1, x2, V)


def sigmoid_kernel(
    x1: Array, x2: Array | None = None, gamma: float | Array | None = None, coef0: float | Array = 1.0
) -> Tensor:
    """Sigmoid kernel, `tanh(gamma·x·y + coef0)`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        gamma: Scales the dot product; None means 1/D. A number, or a tensor of batch axes.
        coef0: Added to the scaled dot product. A number, or a tensor of batch axes.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("sigmoid_kernel", x1, x2, gamma, coef0)


def snr_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Noise-to-signal ratio, `Var(y − x)/Var(x)`.

    A constant x gives inf, or NaN against a constant y.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("snr_distances", x1, x2)


def soergel_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Soergel distance, `Σ|δ|/Σmax(x, y)`.

    Two rows of zeros give 0.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("soergel_distances", x1, x2)


def sokalmichener_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Sokal-Michener dissimilarity, `2R/(a + d + 2R)`, which equals Rogers-Tanimoto's.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("sokalmichener_distances", x1, x2, w)


def sokalsneath_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Sokal-Sneath dissimilarity, `2R/(a + 2R)`.

    Two all-false samples give NaN.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("sokalsneath_distances", x1, x2, w)


def sqeuclidean_distances(x1: Array, x2: Array | None = None, *, w: Array | None = None) -> Tensor:
    """Squared Euclidean distance, `Σδ²`.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("sqeuclidean_distances", x1, x2, w)


def symmetric_kl_divergences(x1: Array, x2: Array | None = None, base: float | Array | None = None) -> Tensor:
    """Jeffreys divergence, `KL(p, q) + KL(q, p)`, not halved.

    A bin that is empty in just one gives inf.

    The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
    infinite pair has gradient 0.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        base: Of the logarithm; None means e. A number, or a tensor of batch axes; finite and greater than 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("symmetric_kl_divergences", x1, x2, base)


def tanimoto_kernel(x1: Array | PackedBits, x2: Array | PackedBits | None = None) -> Tensor:
    """Tanimoto similarity, `x·y/(‖x‖² + ‖y‖² − x·y)`, which for bits is 1 − Jaccard.

    Two zero vectors give 1. The samples may be `PackedBits`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("tanimoto_kernel", x1, x2)


def total_variation_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Total variation distance, `½Σ|p − q|`.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("total_variation_distances", x1, x2)


def triangular_discrimination_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Triangular discrimination, `Σ(p − q)²/(p + q)`.

    Disjoint histograms give 2.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("triangular_discrimination_distances", x1, x2)


def wasserstein_1d_distances(
    x1: Array, x2: Array | None = None, bin_positions: Array | None = None
) -> Tensor:
    """Earth mover's distance between histograms on a line, `Σ|cdf p − cdf q|·gap`.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        bin_positions: Where the bins lie, increasing; None means 0, 1, 2, ... A tensor `[..., D]`.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("wasserstein_1d_distances", x1, x2, bin_positions)


def wminkowski_distances(
    x1: Array, x2: Array | None = None, p: float | Array = 2.0, w: Array | None = None
) -> Tensor:
    """Weighted Minkowski distance, `(Σw|δ|^p)^(1/p)`.

    `p=inf` is the largest `|δ|` of positive weight.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        p: The order of the norm. A number, or a tensor of batch axes; positive.
        w: Multiplies each term. A tensor `[..., D]`; finite and at least 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("wminkowski_distances", x1, x2, p, w)


def yule_distances(
    x1: Array | PackedBits, x2: Array | PackedBits | None = None, *, w: Array | None = None
) -> Tensor:
    """Yule dissimilarity, `2bc/(ad + bc)`.

    0/0 is 0.

    A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d
    in neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The
    result is float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.
        w: Multiplies each term. A tensor `[..., D]`; finite, at least 0 and not all 0.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("yule_distances", x1, x2, w)
