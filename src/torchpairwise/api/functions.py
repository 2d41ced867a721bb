"""The named functions. Generated from the catalog by tools/generate_catalog.py. Do not edit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from ..catalog.bits import PackedBits
from . import structured_operators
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
    return call("additive_chi2_kernel", x1, x2, {})


def affine_invariant_distances(x1: Array, x2: Array | None = None, *, squared: bool = False) -> Tensor:
    """Affine-invariant Riemannian distance, `√Σlog²λ` over the eigenvalues of `A⁻¹B`.

    A covariance is `[D, D]`, symmetric to within 64·D·eps of its largest entry, and positive definite unless
    stated. No jitter is added. First and second derivatives are right at repeated eigenvalues.

    Args:
        x1: `[..., N, D, D]`.
        x2: `[..., M, D, D]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(Tensor, structured_operators.call("affine_invariant_distances", x1, x2, squared))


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
    return call("aitchison_distances", x1, x2, {})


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
    return call("angular_distances", x1, x2, {})


def bhattacharyya_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Bhattacharyya distance, `−log Σ√(pq)`.

    Disjoint histograms give inf. The gradient at an empty bin is 0.

    The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
    scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both
    adds 0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("bhattacharyya_distances", x1, x2, {})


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
    return call("bhattacharyya_kernel", x1, x2, {})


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
    return call("braycurtis_distances", x1, x2, {"w": w})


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
    return call("canberra_distances", x1, x2, {"w": w})


def chamfer_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    squared: bool = False,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Chamfer distance, `meanᵢ minⱼ ‖xᵢ − yⱼ‖ + meanⱼ minᵢ ‖xᵢ − yⱼ‖`.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        squared: Squares each point's distance. A bool.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "chamfer_distances", x1, x2, squared, batched, feature_dim, x1_lengths, x2_lengths, chunk_size
        ),
    )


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
    return call("chebyshev_distances", x1, x2, {"w": w})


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
    return call("chi2_kernel", x1, x2, {"gamma": gamma})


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
    return call("cityblock_distances", x1, x2, {"w": w})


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
    return call("clark_distances", x1, x2, {})


def condensed_affine_invariant_distances(x: Array, *, squared: bool = False) -> Tensor:
    """Affine-invariant Riemannian distance, `√Σlog²λ` over the eigenvalues of `A⁻¹B`.

    The same as `affine_invariant_distances`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(Tensor, structured_operators.call("condensed_affine_invariant_distances", x, squared))


def condensed_dtw_distances(
    x: Array,
    *,
    squared: bool = False,
    window: int | None = None,
    x_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 16,
) -> Tensor:
    """Dynamic time warping, the root of the least `Σ‖xᵢ − yⱼ‖²` along a warping path.

    The same as `dtw_distances`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, T, D]`.
        squared: Leaves out the root. A bool.
        window: Matches frames i and j only if `|i − j| ≤ window`. An integer; at least 0.
        x_lengths: How many frames each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call("condensed_dtw_distances", x, squared, window, x_lengths, chunk_size),
    )


def condensed_gaussian_mixture_cauchy_schwarz_divergences(
    means: Array,
    covariances: Array,
    weights: Array,
    *,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Cauchy-Schwarz divergence, `−log(K(p, q)/√(K(p, p)·K(q, q)))`.

    The same as `gaussian_mixture_cauchy_schwarz_divergences`, in the condensed mode of `compare`.

    Args:
        means: `[..., N, K, D]`.
        covariances: `[..., N, K, D, D]`.
        weights: `[..., N, K]`.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_gaussian_mixture_cauchy_schwarz_divergences",
            means,
            covariances,
            weights,
            component_chunk_size,
            x1_lengths,
            chunk_size,
        ),
    )


def condensed_gaussian_mixture_entropic_transport_costs(
    means: Array,
    covariances: Array,
    weights: Array,
    *,
    regularization: float | Array = 0.1,
    max_iter: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Entropic transport cost, `F = min Σπᵢⱼ·Cᵢⱼ + ε·KL(π, a⊗b)`.

    The same as `gaussian_mixture_entropic_transport_costs`, in the condensed mode of `compare`.

    Args:
        means: `[..., N, K, D]`.
        covariances: `[..., N, K, D, D]`.
        weights: `[..., N, K]`.
        regularization: ε, in the units of the cost. A number, or a tensor of batch axes; finite and positive.
        max_iter: Takes this many Sinkhorn steps from zero. None solves to convergence. An integer; at least
            1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_gaussian_mixture_entropic_transport_costs",
            means,
            covariances,
            weights,
            regularization,
            max_iter,
            x1_lengths,
            chunk_size,
        ),
    )


def condensed_gaussian_mixture_l2_distances(
    means: Array,
    covariances: Array,
    weights: Array,
    *,
    squared: bool = False,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """L2 distance between the densities, `√(K(p, p) + K(q, q) − 2K(p, q))`.

    The same as `gaussian_mixture_l2_distances`, in the condensed mode of `compare`.

    Args:
        means: `[..., N, K, D]`.
        covariances: `[..., N, K, D, D]`.
        weights: `[..., N, K]`.
        squared: Leaves out the root. A bool.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_gaussian_mixture_l2_distances",
            means,
            covariances,
            weights,
            squared,
            component_chunk_size,
            x1_lengths,
            chunk_size,
        ),
    )


def condensed_gaussian_mixture_overlap_kernel(
    means: Array,
    covariances: Array,
    weights: Array,
    *,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """The integral of the product of two densities, `K = Σaᵢbⱼ·N(μᵢ; νⱼ, Σᵢ + Λⱼ)`.

    The same as `gaussian_mixture_overlap_kernel`, in the condensed mode of `compare`.

    Args:
        means: `[..., N, K, D]`.
        covariances: `[..., N, K, D, D]`.
        weights: `[..., N, K]`.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_gaussian_mixture_overlap_kernel",
            means,
            covariances,
            weights,
            component_chunk_size,
            x1_lengths,
            chunk_size,
        ),
    )


def condensed_gaussian_mixture_sinkhorn_divergences(
    means: Array,
    covariances: Array,
    weights: Array,
    *,
    regularization: float | Array = 0.1,
    max_iter: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Sinkhorn divergence, `F(p, q) − F(p, p)/2 − F(q, q)/2` of the entropic cost, with no clamp.

    The same as `gaussian_mixture_sinkhorn_divergences`, in the condensed mode of `compare`.

    Args:
        means: `[..., N, K, D]`.
        covariances: `[..., N, K, D, D]`.
        weights: `[..., N, K]`.
        regularization: ε, in the units of the cost. A number, or a tensor of batch axes; finite and positive.
        max_iter: Takes this many Sinkhorn steps from zero. None solves to convergence. An integer; at least
            1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_gaussian_mixture_sinkhorn_divergences",
            means,
            covariances,
            weights,
            regularization,
            max_iter,
            x1_lengths,
            chunk_size,
        ),
    )


def condensed_gaussian_mixture_wasserstein_distances(
    means: Array,
    covariances: Array,
    weights: Array,
    *,
    squared: bool = False,
    x1_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Mixture Wasserstein distance, `√min Σπᵢⱼ·Cᵢⱼ`.

    The same as `gaussian_mixture_wasserstein_distances`, in the condensed mode of `compare`.

    Args:
        means: `[..., N, K, D]`.
        covariances: `[..., N, K, D, D]`.
        weights: `[..., N, K]`.
        squared: Leaves out the root. A bool.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_gaussian_mixture_wasserstein_distances",
            means,
            covariances,
            weights,
            squared,
            x1_lengths,
            chunk_size,
        ),
    )


def condensed_gaussian_wasserstein_distances(
    means: Array, covariances: Array, *, squared: bool = False
) -> Tensor:
    """2-Wasserstein distance between Gaussians, `√(‖m − n‖² + tr A + tr B − 2·tr (A^½ B A^½)^½)`.

    The same as `gaussian_wasserstein_distances`, in the condensed mode of `compare`.

    Args:
        means: `[..., N, D]`.
        covariances: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call("condensed_gaussian_wasserstein_distances", means, covariances, squared),
    )


def condensed_indel_distances(
    x: Array, *, x_lengths: Array | Sequence[int] | None = None, chunk_size: int = 256
) -> Tensor:
    """The fewest insertions and deletions, `len x + len y − 2·LCS`. A length may be 0.

    The same as `indel_distances`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, T]`.
        x_lengths: How many tokens each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(Tensor, structured_operators.call("condensed_indel_distances", x, x_lengths, chunk_size))


def condensed_levenshtein_distances(
    x: Array, *, x_lengths: Array | Sequence[int] | None = None, chunk_size: int = 256
) -> Tensor:
    """Levenshtein distance, the fewest insertions, deletions and substitutions. A length may be 0.

    The same as `levenshtein_distances`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, T]`.
        x_lengths: How many tokens each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor, structured_operators.call("condensed_levenshtein_distances", x, x_lengths, chunk_size)
    )


def condensed_log_euclidean_distances(x: Array, *, squared: bool = False) -> Tensor:
    """Log-Euclidean distance, the Frobenius norm of `log A − log B`.

    The same as `log_euclidean_distances`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(Tensor, structured_operators.call("condensed_log_euclidean_distances", x, squared))


def condensed_log_spectral_distances(
    x: Array,
    *,
    n_fft: int = 512,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    normalized: bool = False,
    log_floor: float = 1e-07,
    chunk_size: int = 16,
) -> Tensor:
    """Log-spectral distance, `mean |ln A − ln B|`.

    The same as `log_spectral_distances`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, C, T]`.
        n_fft: The length of a frame. An integer; at least 1.
        hop_length: The step between frames; None means `n_fft // 4`. An integer; at least 1.
        win_length: The length of the window; None means `n_fft`. An integer; at least 1.
        window: The shape of the window, which is periodic. A string; 'hann', 'hamming' or 'rectangular'.
        center: Pads both ends by `n_fft // 2`. A bool.
        pad_mode: What that padding holds. A string; 'constant' or 'reflect'.
        normalized: Divides the transform by `√n_fft`. A bool.
        log_floor: The least that a magnitude counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_log_spectral_distances",
            x,
            n_fft,
            hop_length,
            win_length,
            window,
            center,
            pad_mode,
            normalized,
            log_floor,
            chunk_size,
        ),
    )


def condensed_mmd_statistics(
    x1: Array,
    *,
    kernel: str = "rbf",
    estimator: str = "unbiased",
    length_scale: float | Array = 1.0,
    gamma: float | Array | None = None,
    degree: int | None = None,
    coef0: float | Array | None = None,
    alpha: float | Array | None = None,
    nu: float | None = None,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Estimate of the squared maximum mean discrepancy, which may be negative.

    The same as `mmd_statistics`, in the condensed mode of `compare`.

    Args:
        x1: `[..., N, P, C]`.
        kernel: Any kernel of the catalog but sigmoid and periodic. `laplacian` is `exp(−‖δ‖₂/length_scale)`
            here, and `laplacian_kernel` the one of `‖δ‖₁`. A string.
        estimator: The unbiased one leaves out X′ = X. A string; 'unbiased' or 'biased'.
        length_scale: Of the kernel. For rbf it sets gamma to `1/(2·length_scale²)`. A number, or a tensor
            `[..., D]` or `[..., 1]`; positive.
        gamma: As in `rbf_kernel`. A number, or a tensor of batch axes; finite and at least 0.
        degree: As in `polynomial_kernel`. An integer; at least 0.
        coef0: As in `polynomial_kernel`. A number, or a tensor of batch axes.
        alpha: As in `rational_quadratic_kernel`. A number, or a tensor of batch axes; finite and positive.
        nu: As in `matern_kernel`. A number; 0.5, 1.5, 2.5 or inf.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_mmd_statistics",
            x1,
            kernel,
            estimator,
            length_scale,
            gamma,
            degree,
            coef0,
            alpha,
            nu,
            batched,
            feature_dim,
            x1_lengths,
            chunk_size,
        ),
    )


def condensed_multiscale_ssim_scores(
    x: Array,
    *,
    data_range: float | Array,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    weights: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    chunk_size: int = 16,
) -> Tensor:
    """Multi-scale structural similarity, the mean over the channels of `Π relu(term)^weight`.

    The same as `multiscale_ssim_scores`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, C, H, W]`.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        window_size: The side of the window. An integer; odd and positive.
        sigma: The standard deviation of the Gaussian window, in pixels. A number; finite and positive.
        k1: `(k1·R)²` steadies the luminance term. A number; finite and positive.
        k2: `(k2·R)²` steadies the contrast and structure term. A number; finite and positive.
        weights: The exponent of each scale. Numbers; finite, at least 0 and not all 0.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_multiscale_ssim_scores", x, data_range, window_size, sigma, k1, k2, weights, chunk_size
        ),
    )


def condensed_psnr_scores(x: Array, *, data_range: float | Array, chunk_size: int = 16) -> Tensor:
    """Peak signal-to-noise ratio in decibels, `10·log10(R²/mean δ²)`.

    The same as `psnr_scores`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, C, H, W]`.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(Tensor, structured_operators.call("condensed_psnr_scores", x, data_range, chunk_size))


def condensed_soft_dtw_divergences(
    x: Array,
    *,
    gamma: float | Array,
    window: int | None = None,
    x_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 16,
) -> Tensor:
    """Soft-DTW divergence, `S(x, y) − S(x, x)/2 − S(y, y)/2`, with no clamp.

    The same as `soft_dtw_divergences`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, T, D]`.
        gamma: The temperature of the soft minimum. A number, or a tensor of batch axes; finite and positive.
        window: Matches frames i and j only if `|i − j| ≤ window`. An integer; at least 0.
        x_lengths: How many frames each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call("condensed_soft_dtw_divergences", x, gamma, window, x_lengths, chunk_size),
    )


def condensed_ssim_scores(
    x: Array,
    *,
    data_range: float | Array,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    chunk_size: int = 16,
) -> Tensor:
    """Structural similarity, averaged over the channels and the windows that lie inside the image.

    The same as `ssim_scores`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, C, H, W]`.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        window_size: The side of the window. An integer; odd and positive.
        sigma: The standard deviation of the Gaussian window, in pixels. A number; finite and positive.
        k1: `(k1·R)²` steadies the luminance term. A number; finite and positive.
        k2: `(k2·R)²` steadies the contrast and structure term. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "condensed_ssim_scores", x, data_range, window_size, sigma, k1, k2, chunk_size
        ),
    )


def condensed_stein_distances(x: Array, *, squared: bool = False) -> Tensor:
    """Root of the Stein divergence, `√(logdet((A + B)/2) − logdet(AB)/2)`.

    The same as `stein_distances`, in the condensed mode of `compare`.

    Args:
        x: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N(N-1)/2]`.
    """
    return cast(Tensor, structured_operators.call("condensed_stein_distances", x, squared))


def continuous_jaccard_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Ruzicka distance, `1 − Σmin(x, y)/Σmax(x, y)`, which equals Soergel's.

    The same as `ruzicka_distances`.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("continuous_jaccard_distances", x1, x2, {})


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
    return call("correlation_distances", x1, x2, {"w": w})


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
    return call("cosine_distances", x1, x2, {"w": w})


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
    return call("cosine_similarity", x1, x2, {})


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
    return call("dice_distances", x1, x2, {"w": w})


def directed_hausdorff_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    shuffle: bool = False,
    generator: torch.Generator | None = None,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Directed Hausdorff distance, `maxᵢ minⱼ ‖xᵢ − yⱼ‖`.

    This function also gives the i and the j of each pair of clouds, the first where there are ties. As a
    `metric=`, it gives the distances alone.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        shuffle: Has no effect, since no result depends on the order of the search. A bool.
        generator: Has no effect. A generator.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        The distances, `x1_indices` and `x2_indices`, each `[..., N, M]`.
    """
    return cast(
        tuple[Tensor, Tensor, Tensor],
        structured_operators.call(
            "directed_hausdorff_distances",
            x1,
            x2,
            shuffle,
            generator,
            batched,
            feature_dim,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def dtw_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    squared: bool = False,
    window: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 16,
) -> Tensor:
    """Dynamic time warping, the root of the least `Σ‖xᵢ − yⱼ‖²` along a warping path.

    Lengths that differ by more than the window give inf. Tied steps share the gradient.

    A sequence is `[T, D]`: T frames of D features. One of tokens is `[T]` integers, and its distances are
    int64. The two sides may differ in T.

    Args:
        x1: `[..., N, T, D]`.
        x2: `[..., M, T, D]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.
        window: Matches frames i and j only if `|i − j| ≤ window`. An integer; at least 0.
        x1_lengths: How many frames each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "dtw_distances", x1, x2, squared, window, x1_lengths, x2_lengths, chunk_size
        ),
    )


def energy_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    squared: bool = False,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Energy distance, `√(2E‖X − Y‖ − E‖X − X′‖ − E‖Y − Y′‖)`, where X′ may be X.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "energy_distances", x1, x2, squared, batched, feature_dim, x1_lengths, x2_lengths, chunk_size
        ),
    )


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
    return call("euclidean_distances", x1, x2, {"w": w})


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
    return call("fisher_rao_distances", x1, x2, {})


def gaussian_mixture_cauchy_schwarz_divergences(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array | None = None,
    x2_covariance: Array | None = None,
    x2_weights: Array | None = None,
    *,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Cauchy-Schwarz divergence, `−log(K(p, q)/√(K(p, p)·K(q, q)))`.

    It stays finite where the overlap underflows.

    A mixture is K means `[K, D]`, covariances `[K, D, D]` and weights `[K]`, which are at least 0 and get
    normalised. The two sides may differ in K. `C` is the squared 2-Wasserstein distance between two
    components, which allows singular covariances; the overlap `K` needs definite ones.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., M, K, D]`; None compares the first side with itself.
        x2_covariance: `[..., M, K, D, D]`; None compares the first side with itself.
        x2_weights: `[..., M, K]`; None compares the first side with itself.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "gaussian_mixture_cauchy_schwarz_divergences",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            component_chunk_size,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def gaussian_mixture_entropic_transport_costs(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array | None = None,
    x2_covariance: Array | None = None,
    x2_weights: Array | None = None,
    *,
    regularization: float | Array = 0.1,
    max_iter: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Entropic transport cost, `F = min Σπᵢⱼ·Cᵢⱼ + ε·KL(π, a⊗b)`.

    That of a mixture with itself is at least 0, and seldom 0.

    A mixture is K means `[K, D]`, covariances `[K, D, D]` and weights `[K]`, which are at least 0 and get
    normalised. The two sides may differ in K. `C` is the squared 2-Wasserstein distance between two
    components, which allows singular covariances; the overlap `K` needs definite ones.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., M, K, D]`; None compares the first side with itself.
        x2_covariance: `[..., M, K, D, D]`; None compares the first side with itself.
        x2_weights: `[..., M, K]`; None compares the first side with itself.
        regularization: ε, in the units of the cost. A number, or a tensor of batch axes; finite and positive.
        max_iter: Takes this many Sinkhorn steps from zero. None solves to convergence. An integer; at least
            1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "gaussian_mixture_entropic_transport_costs",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            regularization,
            max_iter,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def gaussian_mixture_l2_distances(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array | None = None,
    x2_covariance: Array | None = None,
    x2_weights: Array | None = None,
    *,
    squared: bool = False,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """L2 distance between the densities, `√(K(p, p) + K(q, q) − 2K(p, q))`.

    A mixture is K means `[K, D]`, covariances `[K, D, D]` and weights `[K]`, which are at least 0 and get
    normalised. The two sides may differ in K. `C` is the squared 2-Wasserstein distance between two
    components, which allows singular covariances; the overlap `K` needs definite ones.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., M, K, D]`; None compares the first side with itself.
        x2_covariance: `[..., M, K, D, D]`; None compares the first side with itself.
        x2_weights: `[..., M, K]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "gaussian_mixture_l2_distances",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            squared,
            component_chunk_size,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def gaussian_mixture_overlap_kernel(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array | None = None,
    x2_covariance: Array | None = None,
    x2_weights: Array | None = None,
    *,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """The integral of the product of two densities, `K = Σaᵢbⱼ·N(μᵢ; νⱼ, Σᵢ + Λⱼ)`.

    A mixture is K means `[K, D]`, covariances `[K, D, D]` and weights `[K]`, which are at least 0 and get
    normalised. The two sides may differ in K. `C` is the squared 2-Wasserstein distance between two
    components, which allows singular covariances; the overlap `K` needs definite ones.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., M, K, D]`; None compares the first side with itself.
        x2_covariance: `[..., M, K, D, D]`; None compares the first side with itself.
        x2_weights: `[..., M, K]`; None compares the first side with itself.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "gaussian_mixture_overlap_kernel",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            component_chunk_size,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def gaussian_mixture_sinkhorn_divergences(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array | None = None,
    x2_covariance: Array | None = None,
    x2_weights: Array | None = None,
    *,
    regularization: float | Array = 0.1,
    max_iter: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Sinkhorn divergence, `F(p, q) − F(p, p)/2 − F(q, q)/2` of the entropic cost, with no clamp.

    A mixture is K means `[K, D]`, covariances `[K, D, D]` and weights `[K]`, which are at least 0 and get
    normalised. The two sides may differ in K. `C` is the squared 2-Wasserstein distance between two
    components, which allows singular covariances; the overlap `K` needs definite ones.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., M, K, D]`; None compares the first side with itself.
        x2_covariance: `[..., M, K, D, D]`; None compares the first side with itself.
        x2_weights: `[..., M, K]`; None compares the first side with itself.
        regularization: ε, in the units of the cost. A number, or a tensor of batch axes; finite and positive.
        max_iter: Takes this many Sinkhorn steps from zero. None solves to convergence. An integer; at least
            1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "gaussian_mixture_sinkhorn_divergences",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            regularization,
            max_iter,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def gaussian_mixture_wasserstein_distances(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array | None = None,
    x2_covariance: Array | None = None,
    x2_weights: Array | None = None,
    *,
    squared: bool = False,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Mixture Wasserstein distance, `√min Σπᵢⱼ·Cᵢⱼ`.

    It needs the `transport` extra.

    A mixture is K means `[K, D]`, covariances `[K, D, D]` and weights `[K]`, which are at least 0 and get
    normalised. The two sides may differ in K. `C` is the squared 2-Wasserstein distance between two
    components, which allows singular covariances; the overlap `K` needs definite ones.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., M, K, D]`; None compares the first side with itself.
        x2_covariance: `[..., M, K, D, D]`; None compares the first side with itself.
        x2_weights: `[..., M, K]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "gaussian_mixture_wasserstein_distances",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            squared,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def gaussian_wasserstein_distances(
    x1_mean: Array,
    x1_covariance: Array,
    x2_mean: Array | None = None,
    x2_covariance: Array | None = None,
    *,
    squared: bool = False,
) -> Tensor:
    """2-Wasserstein distance between Gaussians, `√(‖m − n‖² + tr A + tr B − 2·tr (A^½ B A^½)^½)`.

    The covariances may be singular. The derivative for raising the rank of one is infinite, and is left out.

    A covariance is `[D, D]`, symmetric to within 64·D·eps of its largest entry, and positive definite unless
    stated. No jitter is added. First and second derivatives are right at repeated eigenvalues.

    Args:
        x1_mean: `[..., N, D]`.
        x1_covariance: `[..., N, D, D]`.
        x2_mean: `[..., M, D]`; None compares the first side with itself.
        x2_covariance: `[..., M, D, D]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "gaussian_wasserstein_distances", x1_mean, x1_covariance, x2_mean, x2_covariance, squared
        ),
    )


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
    return call("hamming_distances", x1, x2, {"w": w})


def hausdorff_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    shuffle: bool = False,
    generator: torch.Generator | None = None,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Hausdorff distance, the larger of the two directed ones.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        shuffle: Has no effect, since no result depends on the order of the search. A bool.
        generator: Has no effect. A generator.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "hausdorff_distances",
            x1,
            x2,
            shuffle,
            generator,
            batched,
            feature_dim,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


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
    return call("haversine_distances", x1, x2, {})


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
    return call("hellinger_distances", x1, x2, {})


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
    return call("histogram_intersection_kernel", x1, x2, {})


def indel_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 256,
) -> Tensor:
    """The fewest insertions and deletions, `len x + len y − 2·LCS`. A length may be 0.

    A sequence is `[T, D]`: T frames of D features. One of tokens is `[T]` integers, and its distances are
    int64. The two sides may differ in T.

    Args:
        x1: `[..., N, T]`.
        x2: `[..., M, T]`; None compares the first side with itself.
        x1_lengths: How many tokens each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor, structured_operators.call("indel_distances", x1, x2, x1_lengths, x2_lengths, chunk_size)
    )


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
    return call("itakura_saito_divergences", x1, x2, {})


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
    return call("jaccard_distances", x1, x2, {"w": w})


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
    return call("jensenshannon_distances", x1, x2, {"base": base})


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
    return call("kl_divergences", x1, x2, {"base": base})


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
    return call("kulczynski1_distances", x1, x2, {"w": w})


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
    return call("kulsinski_distances", x1, x2, {"w": w})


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
    return call("l1_distances", x1, x2, {"w": w})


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
    return call("l2_distances", x1, x2, {"w": w})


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
    return call("laplacian_kernel", x1, x2, {"gamma": gamma})


def levenshtein_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 256,
) -> Tensor:
    """Levenshtein distance, the fewest insertions, deletions and substitutions. A length may be 0.

    A sequence is `[T, D]`: T frames of D features. One of tokens is `[T]` integers, and its distances are
    int64. The two sides may differ in T.

    Args:
        x1: `[..., N, T]`.
        x2: `[..., M, T]`; None compares the first side with itself.
        x1_lengths: How many tokens each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor, structured_operators.call("levenshtein_distances", x1, x2, x1_lengths, x2_lengths, chunk_size)
    )


def linear_kernel(x1: Array, x2: Array | None = None) -> Tensor:
    """Linear kernel, `x·y`.

    Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("linear_kernel", x1, x2, {})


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
    return call("linf_distances", x1, x2, {"w": w})


def log_euclidean_distances(x1: Array, x2: Array | None = None, *, squared: bool = False) -> Tensor:
    """Log-Euclidean distance, the Frobenius norm of `log A − log B`.

    A covariance is `[D, D]`, symmetric to within 64·D·eps of its largest entry, and positive definite unless
    stated. No jitter is added. First and second derivatives are right at repeated eigenvalues.

    Args:
        x1: `[..., N, D, D]`.
        x2: `[..., M, D, D]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(Tensor, structured_operators.call("log_euclidean_distances", x1, x2, squared))


def log_spectral_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    n_fft: int = 512,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    normalized: bool = False,
    log_floor: float = 1e-07,
    chunk_size: int = 16,
) -> Tensor:
    """Log-spectral distance, `mean |ln A − ln B|`.

    A sample is `[C, T]`. `x1` holds the estimates e and `x2` the references r. `E` is the sum of squares over
    time, and A and B are the magnitudes of the one-sided short-time Fourier transforms of e and r.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., M, C, T]`; None compares the first side with itself.
        n_fft: The length of a frame. An integer; at least 1.
        hop_length: The step between frames; None means `n_fft // 4`. An integer; at least 1.
        win_length: The length of the window; None means `n_fft`. An integer; at least 1.
        window: The shape of the window, which is periodic. A string; 'hann', 'hamming' or 'rectangular'.
        center: Pads both ends by `n_fft // 2`. A bool.
        pad_mode: What that padding holds. A string; 'constant' or 'reflect'.
        normalized: Divides the transform by `√n_fft`. A bool.
        log_floor: The least that a magnitude counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "log_spectral_distances",
            x1,
            x2,
            n_fft,
            hop_length,
            win_length,
            window,
            center,
            pad_mode,
            normalized,
            log_floor,
            chunk_size,
        ),
    )


def lorentzian_distances(x1: Array, x2: Array | None = None) -> Tensor:
    """Lorentzian distance, `Σlog(1 + |δ|)`.

    Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.

    Args:
        x1: Samples `[..., N, D]`.
        x2: Samples `[..., M, D]`; None compares `x1` with itself.

    Returns:
        A tensor `[..., N, M]`.
    """
    return call("lorentzian_distances", x1, x2, {})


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
    return call("lp_distances", x1, x2, {"p": p, "w": w})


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
    return call("mahalanobis_distances", x1, x2, {"VI": VI})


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
    return call("manhattan_distances", x1, x2, {"w": w})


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
    return call("matern_kernel", x1, x2, {"length_scale": length_scale, "nu": nu})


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
    return call("minkowski_distances", x1, x2, {"p": p, "w": w})


def mmd_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    squared: bool = False,
    kernel: str = "rbf",
    length_scale: float | Array = 1.0,
    gamma: float | Array | None = None,
    degree: int | None = None,
    coef0: float | Array | None = None,
    alpha: float | Array | None = None,
    nu: float | None = None,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Maximum mean discrepancy, `√(E k(X, X′) + E k(Y, Y′) − 2E k(X, Y))`, where X′ may be X.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.
        kernel: Any kernel of the catalog but sigmoid and periodic. `laplacian` is `exp(−‖δ‖₂/length_scale)`
            here, and `laplacian_kernel` the one of `‖δ‖₁`. A string.
        length_scale: Of the kernel. For rbf it sets gamma to `1/(2·length_scale²)`. A number, or a tensor
            `[..., D]` or `[..., 1]`; positive.
        gamma: As in `rbf_kernel`. A number, or a tensor of batch axes; finite and at least 0.
        degree: As in `polynomial_kernel`. An integer; at least 0.
        coef0: As in `polynomial_kernel`. A number, or a tensor of batch axes.
        alpha: As in `rational_quadratic_kernel`. A number, or a tensor of batch axes; finite and positive.
        nu: As in `matern_kernel`. A number; 0.5, 1.5, 2.5 or inf.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "mmd_distances",
            x1,
            x2,
            squared,
            kernel,
            length_scale,
            gamma,
            degree,
            coef0,
            alpha,
            nu,
            batched,
            feature_dim,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def mmd_statistics(
    x1: Array,
    x2: Array | None = None,
    *,
    kernel: str = "rbf",
    estimator: str = "unbiased",
    length_scale: float | Array = 1.0,
    gamma: float | Array | None = None,
    degree: int | None = None,
    coef0: float | Array | None = None,
    alpha: float | Array | None = None,
    nu: float | None = None,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Estimate of the squared maximum mean discrepancy, which may be negative.

    The unbiased estimator needs 2 points in each cloud.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        kernel: Any kernel of the catalog but sigmoid and periodic. `laplacian` is `exp(−‖δ‖₂/length_scale)`
            here, and `laplacian_kernel` the one of `‖δ‖₁`. A string.
        estimator: The unbiased one leaves out X′ = X. A string; 'unbiased' or 'biased'.
        length_scale: Of the kernel. For rbf it sets gamma to `1/(2·length_scale²)`. A number, or a tensor
            `[..., D]` or `[..., 1]`; positive.
        gamma: As in `rbf_kernel`. A number, or a tensor of batch axes; finite and at least 0.
        degree: As in `polynomial_kernel`. An integer; at least 0.
        coef0: As in `polynomial_kernel`. A number, or a tensor of batch axes.
        alpha: As in `rational_quadratic_kernel`. A number, or a tensor of batch axes; finite and positive.
        nu: As in `matern_kernel`. A number; 0.5, 1.5, 2.5 or inf.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "mmd_statistics",
            x1,
            x2,
            kernel,
            estimator,
            length_scale,
            gamma,
            degree,
            coef0,
            alpha,
            nu,
            batched,
            feature_dim,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def multiresolution_stft_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    resolutions: Sequence[Sequence[int]] = ((512, 128, 512), (1024, 256, 1024), (2048, 512, 2048)),
    window: str = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    normalized: bool = False,
    log_floor: float = 1e-07,
    norm_floor: float = 1e-07,
    chunk_size: int = 16,
) -> Tensor:
    """The mean over the resolutions of the log-spectral distance plus the spectral convergence.

    A sample is `[C, T]`. `x1` holds the estimates e and `x2` the references r. `E` is the sum of squares over
    time, and A and B are the magnitudes of the one-sided short-time Fourier transforms of e and r.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., M, C, T]`; None compares the first side with itself.
        resolutions: Each is `(n_fft, hop_length, win_length)`. Triples of integers; at least one, all
            positive.
        window: The shape of the window, which is periodic. A string; 'hann', 'hamming' or 'rectangular'.
        center: Pads both ends by `n_fft // 2`. A bool.
        pad_mode: What that padding holds. A string; 'constant' or 'reflect'.
        normalized: Divides the transform by `√n_fft`. A bool.
        log_floor: The least that a magnitude counts as. A number; finite and positive.
        norm_floor: The least that `‖B‖` counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "multiresolution_stft_distances",
            x1,
            x2,
            resolutions,
            window,
            center,
            pad_mode,
            normalized,
            log_floor,
            norm_floor,
            chunk_size,
        ),
    )


def multiscale_ssim_scores(
    x1: Array,
    x2: Array | None = None,
    *,
    data_range: float | Array,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    weights: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    chunk_size: int = 16,
) -> Tensor:
    """Multi-scale structural similarity, the mean over the channels of `Π relu(term)^weight`.

    The term of the last scale is SSIM, and that of the others its contrast and structure part. Each scale
    averages 2×2 pixels of the one before and drops an odd edge, so L scales need sides of
    `window_size·2^(L−1)`.

    A sample is `[C, H, W]`. These are scores: a larger value means more alike.

    Args:
        x1: `[..., N, C, H, W]`.
        x2: `[..., M, C, H, W]`; None compares the first side with itself.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        window_size: The side of the window. An integer; odd and positive.
        sigma: The standard deviation of the Gaussian window, in pixels. A number; finite and positive.
        k1: `(k1·R)²` steadies the luminance term. A number; finite and positive.
        k2: `(k2·R)²` steadies the contrast and structure term. A number; finite and positive.
        weights: The exponent of each scale. Numbers; finite, at least 0 and not all 0.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "multiscale_ssim_scores", x1, x2, data_range, window_size, sigma, k1, k2, weights, chunk_size
        ),
    )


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
    return call("nan_euclidean_distances", x1, x2, {"squared": squared})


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
    return call("neyman_chi2_divergences", x1, x2, {})


def paired_affine_invariant_distances(x1: Array, x2: Array, *, squared: bool = False) -> Tensor:
    """Affine-invariant Riemannian distance, `√Σlog²λ` over the eigenvalues of `A⁻¹B`.

    The same as `affine_invariant_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, D, D]`.
        x2: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(Tensor, structured_operators.call("paired_affine_invariant_distances", x1, x2, squared))


def paired_dtw_distances(
    x1: Array,
    x2: Array,
    *,
    squared: bool = False,
    window: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 16,
) -> Tensor:
    """Dynamic time warping, the root of the least `Σ‖xᵢ − yⱼ‖²` along a warping path.

    The same as `dtw_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, T, D]`.
        x2: `[..., N, T, D]`.
        squared: Leaves out the root. A bool.
        window: Matches frames i and j only if `|i − j| ≤ window`. An integer; at least 0.
        x1_lengths: How many frames each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_dtw_distances", x1, x2, squared, window, x1_lengths, x2_lengths, chunk_size
        ),
    )


def paired_gaussian_mixture_cauchy_schwarz_divergences(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array,
    x2_covariance: Array,
    x2_weights: Array,
    *,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Cauchy-Schwarz divergence, `−log(K(p, q)/√(K(p, p)·K(q, q)))`.

    The same as `gaussian_mixture_cauchy_schwarz_divergences`, in the paired mode of `compare`.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., N, K, D]`.
        x2_covariance: `[..., N, K, D, D]`.
        x2_weights: `[..., N, K]`.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_gaussian_mixture_cauchy_schwarz_divergences",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            component_chunk_size,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def paired_gaussian_mixture_entropic_transport_costs(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array,
    x2_covariance: Array,
    x2_weights: Array,
    *,
    regularization: float | Array = 0.1,
    max_iter: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Entropic transport cost, `F = min Σπᵢⱼ·Cᵢⱼ + ε·KL(π, a⊗b)`.

    The same as `gaussian_mixture_entropic_transport_costs`, in the paired mode of `compare`.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., N, K, D]`.
        x2_covariance: `[..., N, K, D, D]`.
        x2_weights: `[..., N, K]`.
        regularization: ε, in the units of the cost. A number, or a tensor of batch axes; finite and positive.
        max_iter: Takes this many Sinkhorn steps from zero. None solves to convergence. An integer; at least
            1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_gaussian_mixture_entropic_transport_costs",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            regularization,
            max_iter,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def paired_gaussian_mixture_l2_distances(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array,
    x2_covariance: Array,
    x2_weights: Array,
    *,
    squared: bool = False,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """L2 distance between the densities, `√(K(p, p) + K(q, q) − 2K(p, q))`.

    The same as `gaussian_mixture_l2_distances`, in the paired mode of `compare`.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., N, K, D]`.
        x2_covariance: `[..., N, K, D, D]`.
        x2_weights: `[..., N, K]`.
        squared: Leaves out the root. A bool.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_gaussian_mixture_l2_distances",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            squared,
            component_chunk_size,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def paired_gaussian_mixture_overlap_kernel(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array,
    x2_covariance: Array,
    x2_weights: Array,
    *,
    component_chunk_size: int = 32,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """The integral of the product of two densities, `K = Σaᵢbⱼ·N(μᵢ; νⱼ, Σᵢ + Λⱼ)`.

    The same as `gaussian_mixture_overlap_kernel`, in the paired mode of `compare`.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., N, K, D]`.
        x2_covariance: `[..., N, K, D, D]`.
        x2_weights: `[..., N, K]`.
        component_chunk_size: A tile has at most this many components a side. An integer; at least 1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_gaussian_mixture_overlap_kernel",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            component_chunk_size,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def paired_gaussian_mixture_sinkhorn_divergences(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array,
    x2_covariance: Array,
    x2_weights: Array,
    *,
    regularization: float | Array = 0.1,
    max_iter: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Sinkhorn divergence, `F(p, q) − F(p, p)/2 − F(q, q)/2` of the entropic cost, with no clamp.

    The same as `gaussian_mixture_sinkhorn_divergences`, in the paired mode of `compare`.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., N, K, D]`.
        x2_covariance: `[..., N, K, D, D]`.
        x2_weights: `[..., N, K]`.
        regularization: ε, in the units of the cost. A number, or a tensor of batch axes; finite and positive.
        max_iter: Takes this many Sinkhorn steps from zero. None solves to convergence. An integer; at least
            1.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_gaussian_mixture_sinkhorn_divergences",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            regularization,
            max_iter,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def paired_gaussian_mixture_wasserstein_distances(
    x1_mean: Array,
    x1_covariance: Array,
    x1_weights: Array,
    x2_mean: Array,
    x2_covariance: Array,
    x2_weights: Array,
    *,
    squared: bool = False,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 8,
) -> Tensor:
    """Mixture Wasserstein distance, `√min Σπᵢⱼ·Cᵢⱼ`.

    The same as `gaussian_mixture_wasserstein_distances`, in the paired mode of `compare`.

    Args:
        x1_mean: `[..., N, K, D]`.
        x1_covariance: `[..., N, K, D, D]`.
        x1_weights: `[..., N, K]`.
        x2_mean: `[..., N, K, D]`.
        x2_covariance: `[..., N, K, D, D]`.
        x2_weights: `[..., N, K]`.
        squared: Leaves out the root. A bool.
        x1_lengths: How many components each sample has. The rest are padding, which may hold anything.
            Integers `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_gaussian_mixture_wasserstein_distances",
            x1_mean,
            x1_covariance,
            x1_weights,
            x2_mean,
            x2_covariance,
            x2_weights,
            squared,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def paired_gaussian_wasserstein_distances(
    x1_mean: Array, x1_covariance: Array, x2_mean: Array, x2_covariance: Array, *, squared: bool = False
) -> Tensor:
    """2-Wasserstein distance between Gaussians, `√(‖m − n‖² + tr A + tr B − 2·tr (A^½ B A^½)^½)`.

    The same as `gaussian_wasserstein_distances`, in the paired mode of `compare`.

    Args:
        x1_mean: `[..., N, D]`.
        x1_covariance: `[..., N, D, D]`.
        x2_mean: `[..., N, D]`.
        x2_covariance: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_gaussian_wasserstein_distances", x1_mean, x1_covariance, x2_mean, x2_covariance, squared
        ),
    )


def paired_indel_distances(
    x1: Array,
    x2: Array,
    *,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 256,
) -> Tensor:
    """The fewest insertions and deletions, `len x + len y − 2·LCS`. A length may be 0.

    The same as `indel_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, T]`.
        x2: `[..., N, T]`.
        x1_lengths: How many tokens each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call("paired_indel_distances", x1, x2, x1_lengths, x2_lengths, chunk_size),
    )


def paired_levenshtein_distances(
    x1: Array,
    x2: Array,
    *,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 256,
) -> Tensor:
    """Levenshtein distance, the fewest insertions, deletions and substitutions. A length may be 0.

    The same as `levenshtein_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, T]`.
        x2: `[..., N, T]`.
        x1_lengths: How many tokens each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call("paired_levenshtein_distances", x1, x2, x1_lengths, x2_lengths, chunk_size),
    )


def paired_log_euclidean_distances(x1: Array, x2: Array, *, squared: bool = False) -> Tensor:
    """Log-Euclidean distance, the Frobenius norm of `log A − log B`.

    The same as `log_euclidean_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, D, D]`.
        x2: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(Tensor, structured_operators.call("paired_log_euclidean_distances", x1, x2, squared))


def paired_log_spectral_distances(
    x1: Array,
    x2: Array,
    *,
    n_fft: int = 512,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    normalized: bool = False,
    log_floor: float = 1e-07,
    chunk_size: int = 16,
) -> Tensor:
    """Log-spectral distance, `mean |ln A − ln B|`.

    The same as `log_spectral_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., N, C, T]`.
        n_fft: The length of a frame. An integer; at least 1.
        hop_length: The step between frames; None means `n_fft // 4`. An integer; at least 1.
        win_length: The length of the window; None means `n_fft`. An integer; at least 1.
        window: The shape of the window, which is periodic. A string; 'hann', 'hamming' or 'rectangular'.
        center: Pads both ends by `n_fft // 2`. A bool.
        pad_mode: What that padding holds. A string; 'constant' or 'reflect'.
        normalized: Divides the transform by `√n_fft`. A bool.
        log_floor: The least that a magnitude counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_log_spectral_distances",
            x1,
            x2,
            n_fft,
            hop_length,
            win_length,
            window,
            center,
            pad_mode,
            normalized,
            log_floor,
            chunk_size,
        ),
    )


def paired_mmd_statistics(
    x1: Array,
    x2: Array,
    *,
    kernel: str = "rbf",
    estimator: str = "unbiased",
    length_scale: float | Array = 1.0,
    gamma: float | Array | None = None,
    degree: int | None = None,
    coef0: float | Array | None = None,
    alpha: float | Array | None = None,
    nu: float | None = None,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Estimate of the squared maximum mean discrepancy, which may be negative.

    The same as `mmd_statistics`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., N, P, C]`.
        kernel: Any kernel of the catalog but sigmoid and periodic. `laplacian` is `exp(−‖δ‖₂/length_scale)`
            here, and `laplacian_kernel` the one of `‖δ‖₁`. A string.
        estimator: The unbiased one leaves out X′ = X. A string; 'unbiased' or 'biased'.
        length_scale: Of the kernel. For rbf it sets gamma to `1/(2·length_scale²)`. A number, or a tensor
            `[..., D]` or `[..., 1]`; positive.
        gamma: As in `rbf_kernel`. A number, or a tensor of batch axes; finite and at least 0.
        degree: As in `polynomial_kernel`. An integer; at least 0.
        coef0: As in `polynomial_kernel`. A number, or a tensor of batch axes.
        alpha: As in `rational_quadratic_kernel`. A number, or a tensor of batch axes; finite and positive.
        nu: As in `matern_kernel`. A number; 0.5, 1.5, 2.5 or inf.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_mmd_statistics",
            x1,
            x2,
            kernel,
            estimator,
            length_scale,
            gamma,
            degree,
            coef0,
            alpha,
            nu,
            batched,
            feature_dim,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def paired_multiresolution_stft_distances(
    x1: Array,
    x2: Array,
    *,
    resolutions: Sequence[Sequence[int]] = ((512, 128, 512), (1024, 256, 1024), (2048, 512, 2048)),
    window: str = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    normalized: bool = False,
    log_floor: float = 1e-07,
    norm_floor: float = 1e-07,
    chunk_size: int = 16,
) -> Tensor:
    """The mean over the resolutions of the log-spectral distance plus the spectral convergence.

    The same as `multiresolution_stft_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., N, C, T]`.
        resolutions: Each is `(n_fft, hop_length, win_length)`. Triples of integers; at least one, all
            positive.
        window: The shape of the window, which is periodic. A string; 'hann', 'hamming' or 'rectangular'.
        center: Pads both ends by `n_fft // 2`. A bool.
        pad_mode: What that padding holds. A string; 'constant' or 'reflect'.
        normalized: Divides the transform by `√n_fft`. A bool.
        log_floor: The least that a magnitude counts as. A number; finite and positive.
        norm_floor: The least that `‖B‖` counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_multiresolution_stft_distances",
            x1,
            x2,
            resolutions,
            window,
            center,
            pad_mode,
            normalized,
            log_floor,
            norm_floor,
            chunk_size,
        ),
    )


def paired_multiscale_ssim_scores(
    x1: Array,
    x2: Array,
    *,
    data_range: float | Array,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    weights: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    chunk_size: int = 16,
) -> Tensor:
    """Multi-scale structural similarity, the mean over the channels of `Π relu(term)^weight`.

    The same as `multiscale_ssim_scores`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, H, W]`.
        x2: `[..., N, C, H, W]`.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        window_size: The side of the window. An integer; odd and positive.
        sigma: The standard deviation of the Gaussian window, in pixels. A number; finite and positive.
        k1: `(k1·R)²` steadies the luminance term. A number; finite and positive.
        k2: `(k2·R)²` steadies the contrast and structure term. A number; finite and positive.
        weights: The exponent of each scale. Numbers; finite, at least 0 and not all 0.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_multiscale_ssim_scores",
            x1,
            x2,
            data_range,
            window_size,
            sigma,
            k1,
            k2,
            weights,
            chunk_size,
        ),
    )


def paired_psnr_scores(x1: Array, x2: Array, *, data_range: float | Array, chunk_size: int = 16) -> Tensor:
    """Peak signal-to-noise ratio in decibels, `10·log10(R²/mean δ²)`.

    The same as `psnr_scores`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, H, W]`.
        x2: `[..., N, C, H, W]`.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(Tensor, structured_operators.call("paired_psnr_scores", x1, x2, data_range, chunk_size))


def paired_si_sdr_scores(
    x1: Array, x2: Array, *, zero_mean: bool = True, energy_floor: float = 1e-08, chunk_size: int = 16
) -> Tensor:
    """Scale-invariant signal-to-distortion ratio: the signal-to-noise ratio of e against `s = (e·r/E(r))·r`.

    The same as `si_sdr_scores`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., N, C, T]`.
        zero_mean: First removes the mean of each channel. A bool.
        energy_floor: The least that an energy counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor, structured_operators.call("paired_si_sdr_scores", x1, x2, zero_mean, energy_floor, chunk_size)
    )


def paired_signal_snr_scores(
    x1: Array, x2: Array, *, zero_mean: bool = False, energy_floor: float = 1e-08, chunk_size: int = 16
) -> Tensor:
    """Signal-to-noise ratio in decibels, the mean over the channels of `10·log10(E(r)/E(e − r))`.

    The same as `signal_snr_scores`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., N, C, T]`.
        zero_mean: First removes the mean of each channel. A bool.
        energy_floor: The least that an energy counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call("paired_signal_snr_scores", x1, x2, zero_mean, energy_floor, chunk_size),
    )


def paired_soft_dtw_divergences(
    x1: Array,
    x2: Array,
    *,
    gamma: float | Array,
    window: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 16,
) -> Tensor:
    """Soft-DTW divergence, `S(x, y) − S(x, x)/2 − S(y, y)/2`, with no clamp.

    The same as `soft_dtw_divergences`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, T, D]`.
        x2: `[..., N, T, D]`.
        gamma: The temperature of the soft minimum. A number, or a tensor of batch axes; finite and positive.
        window: Matches frames i and j only if `|i − j| ≤ window`. An integer; at least 0.
        x1_lengths: How many frames each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_soft_dtw_divergences", x1, x2, gamma, window, x1_lengths, x2_lengths, chunk_size
        ),
    )


def paired_spectral_convergence_distances(
    x1: Array,
    x2: Array,
    *,
    n_fft: int = 512,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    normalized: bool = False,
    norm_floor: float = 1e-07,
    chunk_size: int = 16,
) -> Tensor:
    """Spectral convergence, `‖A − B‖/‖B‖`, with the norms over all channels, frames and frequencies.

    The same as `spectral_convergence_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., N, C, T]`.
        n_fft: The length of a frame. An integer; at least 1.
        hop_length: The step between frames; None means `n_fft // 4`. An integer; at least 1.
        win_length: The length of the window; None means `n_fft`. An integer; at least 1.
        window: The shape of the window, which is periodic. A string; 'hann', 'hamming' or 'rectangular'.
        center: Pads both ends by `n_fft // 2`. A bool.
        pad_mode: What that padding holds. A string; 'constant' or 'reflect'.
        normalized: Divides the transform by `√n_fft`. A bool.
        norm_floor: The least that `‖B‖` counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_spectral_convergence_distances",
            x1,
            x2,
            n_fft,
            hop_length,
            win_length,
            window,
            center,
            pad_mode,
            normalized,
            norm_floor,
            chunk_size,
        ),
    )


def paired_ssim_scores(
    x1: Array,
    x2: Array,
    *,
    data_range: float | Array,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    chunk_size: int = 16,
) -> Tensor:
    """Structural similarity, averaged over the channels and the windows that lie inside the image.

    The same as `ssim_scores`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, C, H, W]`.
        x2: `[..., N, C, H, W]`.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        window_size: The side of the window. An integer; odd and positive.
        sigma: The standard deviation of the Gaussian window, in pixels. A number; finite and positive.
        k1: `(k1·R)²` steadies the luminance term. A number; finite and positive.
        k2: `(k2·R)²` steadies the contrast and structure term. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "paired_ssim_scores", x1, x2, data_range, window_size, sigma, k1, k2, chunk_size
        ),
    )


def paired_stein_distances(x1: Array, x2: Array, *, squared: bool = False) -> Tensor:
    """Root of the Stein divergence, `√(logdet((A + B)/2) − logdet(AB)/2)`.

    The same as `stein_distances`, in the paired mode of `compare`.

    Args:
        x1: `[..., N, D, D]`.
        x2: `[..., N, D, D]`.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N]`.
    """
    return cast(Tensor, structured_operators.call("paired_stein_distances", x1, x2, squared))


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
    return call("pearson_chi2_divergences", x1, x2, {})


def periodic_kernel(
    x1: Array, x2: Array | None = None, length_scale: float | Array = 1.0, period: float | Array = 1.0
) -> Tensor:
    """Periodic kernel, `exp(−2Σsin²(πδ/period)/length_scale²)`.

    In float32 it keeps its accuracy up to about 10⁸ periods from the origin.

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
    return call("periodic_kernel", x1, x2, {"length_scale": length_scale, "period": period})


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
    return call("polynomial_kernel", x1, x2, {"degree": degree, "gamma": gamma, "coef0": coef0})


def psnr_scores(
    x1: Array, x2: Array | None = None, *, data_range: float | Array, chunk_size: int = 16
) -> Tensor:
    """Peak signal-to-noise ratio in decibels, `10·log10(R²/mean δ²)`.

    Equal images give inf.

    A sample is `[C, H, W]`. These are scores: a larger value means more alike.

    Args:
        x1: `[..., N, C, H, W]`.
        x2: `[..., M, C, H, W]`; None compares the first side with itself.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(Tensor, structured_operators.call("psnr_scores", x1, x2, data_range, chunk_size))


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
    return call("rational_quadratic_kernel", x1, x2, {"length_scale": length_scale, "alpha": alpha})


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
    return call("rbf_kernel", x1, x2, {"gamma": gamma, "length_scale": length_scale})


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
    return call("renyi_divergences", x1, x2, {"alpha": alpha})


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
    return call("rogerstanimoto_distances", x1, x2, {"w": w})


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
    return call("russellrao_distances", x1, x2, {"w": w})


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
    return call("ruzicka_distances", x1, x2, {})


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
    return call("seuclidean_distances", x1, x2, {"V": V})


def si_sdr_scores(
    x1: Array,
    x2: Array | None = None,
    *,
    zero_mean: bool = True,
    energy_floor: float = 1e-08,
    chunk_size: int = 16,
) -> Tensor:
    """Scale-invariant signal-to-distortion ratio: the signal-to-noise ratio of e against `s = (e·r/E(r))·r`.

    A silent reference has s = 0.

    A sample is `[C, T]`. `x1` holds the estimates e and `x2` the references r. `E` is the sum of squares over
    time, and A and B are the magnitudes of the one-sided short-time Fourier transforms of e and r.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., M, C, T]`; None compares the first side with itself.
        zero_mean: First removes the mean of each channel. A bool.
        energy_floor: The least that an energy counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor, structured_operators.call("si_sdr_scores", x1, x2, zero_mean, energy_floor, chunk_size)
    )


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
    return call("sigmoid_kernel", x1, x2, {"gamma": gamma, "coef0": coef0})


def signal_snr_scores(
    x1: Array,
    x2: Array | None = None,
    *,
    zero_mean: bool = False,
    energy_floor: float = 1e-08,
    chunk_size: int = 16,
) -> Tensor:
    """Signal-to-noise ratio in decibels, the mean over the channels of `10·log10(E(r)/E(e − r))`.

    Two silent signals give 0.

    A sample is `[C, T]`. `x1` holds the estimates e and `x2` the references r. `E` is the sum of squares over
    time, and A and B are the magnitudes of the one-sided short-time Fourier transforms of e and r.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., M, C, T]`; None compares the first side with itself.
        zero_mean: First removes the mean of each channel. A bool.
        energy_floor: The least that an energy counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor, structured_operators.call("signal_snr_scores", x1, x2, zero_mean, energy_floor, chunk_size)
    )


def sinkhorn_divergences(
    x1: Array,
    x2: Array | None = None,
    *,
    p: int = 2,
    regularization: float | Array = 0.1,
    max_iter: int | None = None,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Sinkhorn divergence, `F(x, y) − F(x, x)/2 − F(y, y)/2`.

    `F = min Σπᵢⱼ‖xᵢ − yⱼ‖ᵖ + ε·KL(π, a⊗b)`. There is no root and no clamp. With `max_iter`, the gradient
    holds the potentials fixed.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        p: The order. An integer; 1 or 2.
        regularization: ε, in the units of the cost. A number, or a tensor of batch axes; finite and positive.
        max_iter: Takes this many Sinkhorn steps from zero. None solves to convergence. An integer; at least
            1.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "sinkhorn_divergences",
            x1,
            x2,
            p,
            regularization,
            max_iter,
            batched,
            feature_dim,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


def sliced_wasserstein_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    projections: Array,
    p: int = 2,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Sliced Wasserstein distance, `(mean Wₚᵖ)^(1/p)` over the projections of the clouds on lines.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        projections: The L directions, each of length 1. A tensor `[C, L]`.
        p: The order. An integer; 1 or 2.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "sliced_wasserstein_distances",
            x1,
            x2,
            projections,
            p,
            batched,
            feature_dim,
            x1_lengths,
            x2_lengths,
            chunk_size,
        ),
    )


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
    return call("snr_distances", x1, x2, {})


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
    return call("soergel_distances", x1, x2, {})


def soft_dtw_divergences(
    x1: Array,
    x2: Array | None = None,
    *,
    gamma: float | Array,
    window: int | None = None,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int = 16,
) -> Tensor:
    """Soft-DTW divergence, `S(x, y) − S(x, x)/2 − S(y, y)/2`, with no clamp.

    S is `−gamma·log Σexp(−cost/gamma)` over all warping paths. Lengths that differ by more than the window
    give inf.

    A sequence is `[T, D]`: T frames of D features. One of tokens is `[T]` integers, and its distances are
    int64. The two sides may differ in T.

    Args:
        x1: `[..., N, T, D]`.
        x2: `[..., M, T, D]`; None compares the first side with itself.
        gamma: The temperature of the soft minimum. A number, or a tensor of batch axes; finite and positive.
        window: Matches frames i and j only if `|i − j| ≤ window`. An integer; at least 0.
        x1_lengths: How many frames each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "soft_dtw_divergences", x1, x2, gamma, window, x1_lengths, x2_lengths, chunk_size
        ),
    )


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
    return call("sokalmichener_distances", x1, x2, {"w": w})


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
    return call("sokalsneath_distances", x1, x2, {"w": w})


def spectral_convergence_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    n_fft: int = 512,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    normalized: bool = False,
    norm_floor: float = 1e-07,
    chunk_size: int = 16,
) -> Tensor:
    """Spectral convergence, `‖A − B‖/‖B‖`, with the norms over all channels, frames and frequencies.

    A sample is `[C, T]`. `x1` holds the estimates e and `x2` the references r. `E` is the sum of squares over
    time, and A and B are the magnitudes of the one-sided short-time Fourier transforms of e and r.

    Args:
        x1: `[..., N, C, T]`.
        x2: `[..., M, C, T]`; None compares the first side with itself.
        n_fft: The length of a frame. An integer; at least 1.
        hop_length: The step between frames; None means `n_fft // 4`. An integer; at least 1.
        win_length: The length of the window; None means `n_fft`. An integer; at least 1.
        window: The shape of the window, which is periodic. A string; 'hann', 'hamming' or 'rectangular'.
        center: Pads both ends by `n_fft // 2`. A bool.
        pad_mode: What that padding holds. A string; 'constant' or 'reflect'.
        normalized: Divides the transform by `√n_fft`. A bool.
        norm_floor: The least that `‖B‖` counts as. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "spectral_convergence_distances",
            x1,
            x2,
            n_fft,
            hop_length,
            win_length,
            window,
            center,
            pad_mode,
            normalized,
            norm_floor,
            chunk_size,
        ),
    )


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
    return call("sqeuclidean_distances", x1, x2, {"w": w})


def ssim_scores(
    x1: Array,
    x2: Array | None = None,
    *,
    data_range: float | Array,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    chunk_size: int = 16,
) -> Tensor:
    """Structural similarity, averaged over the channels and the windows that lie inside the image.

    The moments are those of the population. Equal images give 1.

    A sample is `[C, H, W]`. These are scores: a larger value means more alike.

    Args:
        x1: `[..., N, C, H, W]`.
        x2: `[..., M, C, H, W]`; None compares the first side with itself.
        data_range: R, the span of possible values, such as 1 or 255. A number, or a tensor of batch axes;
            finite and positive.
        window_size: The side of the window. An integer; odd and positive.
        sigma: The standard deviation of the Gaussian window, in pixels. A number; finite and positive.
        k1: `(k1·R)²` steadies the luminance term. A number; finite and positive.
        k2: `(k2·R)²` steadies the contrast and structure term. A number; finite and positive.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call("ssim_scores", x1, x2, data_range, window_size, sigma, k1, k2, chunk_size),
    )


def stein_distances(x1: Array, x2: Array | None = None, *, squared: bool = False) -> Tensor:
    """Root of the Stein divergence, `√(logdet((A + B)/2) − logdet(AB)/2)`.

    A covariance is `[D, D]`, symmetric to within 64·D·eps of its largest entry, and positive definite unless
    stated. No jitter is added. First and second derivatives are right at repeated eigenvalues.

    Args:
        x1: `[..., N, D, D]`.
        x2: `[..., M, D, D]`; None compares the first side with itself.
        squared: Leaves out the root. A bool.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(Tensor, structured_operators.call("stein_distances", x1, x2, squared))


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
    return call("symmetric_kl_divergences", x1, x2, {"base": base})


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
    return call("tanimoto_kernel", x1, x2, {})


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
    return call("total_variation_distances", x1, x2, {})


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
    return call("triangular_discrimination_distances", x1, x2, {})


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
    return call("wasserstein_1d_distances", x1, x2, {"bin_positions": bin_positions})


def wasserstein_distances(
    x1: Array,
    x2: Array | None = None,
    *,
    p: int = 1,
    batched: bool | None = None,
    feature_dim: int = -1,
    x1_lengths: Array | Sequence[int] | None = None,
    x2_lengths: Array | Sequence[int] | None = None,
    chunk_size: int | None = None,
) -> Tensor:
    """Exact Wasserstein distance, `(min Σπᵢⱼ‖xᵢ − yⱼ‖ᵖ)^(1/p)`.

    It needs the `transport` extra, and holds the P×Q costs of a pair while it solves that pair on the CPU.

    A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.

    Args:
        x1: `[..., N, P, C]`.
        x2: `[..., M, P, C]`; None compares the first side with itself.
        p: The order. An integer; 1 or 2.
        batched: False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes. A
            bool.
        feature_dim: The axis of the coordinates. An integer.
        x1_lengths: How many points each sample has. The rest are padding, which may hold anything. Integers
            `[..., N]`.
        x2_lengths: The same for `x2`. Integers `[..., N]`.
        chunk_size: A tile has at most this many samples a side. Compiled kernels have no use for it. An
            integer; at least 1.

    Returns:
        A tensor `[..., N, M]`.
    """
    return cast(
        Tensor,
        structured_operators.call(
            "wasserstein_distances", x1, x2, p, batched, feature_dim, x1_lengths, x2_lengths, chunk_size
        ),
    )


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
    return call("wminkowski_distances", x1, x2, {"p": p, "w": w})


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
    return call("yule_distances", x1, x2, {"w": w})
