"""Covariances and Gaussians

A covariance is `[D, D]`, symmetric to within 64·D·eps of its largest entry, and positive definite unless
stated. No jitter is added. First and second derivatives are right at repeated eigenvalues.
"""

from __future__ import annotations

from ..streaming.expression import Expression
from ..structured import matrices
from ..structured.samples import Samples
from .families import SQUARED, Family

COVARIANCES = Family("covariance", {"x": "DD"})
GAUSSIANS = Family("gaussian", {"mean": "D", "covariance": "DD"}, condensed=("means", "covariances"))


def _in_pyriemann(name: str) -> str:
    return f'pyriemann.geometry.distance.pairwise_distance(x1, x2, "{name}")'


@COVARIANCES.entry(SQUARED, elsewhere=_in_pyriemann("logeuclid"))
def log_euclidean(x: Samples, y: Samples, squared: bool) -> Expression:
    """Log-Euclidean distance, the Frobenius norm of `log A − log B`."""
    return matrices.log_euclidean(x, y, squared)


@COVARIANCES.entry(SQUARED, elsewhere=_in_pyriemann("riemann"))
def affine_invariant(x: Samples, y: Samples, squared: bool) -> Expression:
    """Affine-invariant Riemannian distance, `√Σlog²λ` over the eigenvalues of `A⁻¹B`."""
    return matrices.affine_invariant(x, y, squared)


@COVARIANCES.entry(SQUARED, elsewhere=_in_pyriemann("logdet"))
def stein(x: Samples, y: Samples, squared: bool) -> Expression:
    """Root of the Stein divergence, `√(logdet((A + B)/2) − logdet(AB)/2)`."""
    return matrices.stein(x, y, squared)


@GAUSSIANS.entry(SQUARED, elsewhere="ot.gaussian.bures_wasserstein_distance(m, n, A, B)")
def gaussian_wasserstein(x: Samples, y: Samples, squared: bool) -> Expression:
    """2-Wasserstein distance between Gaussians, `√(‖m − n‖² + tr A + tr B − 2·tr (A^½ B A^½)^½)`.

    The covariances may be singular. The derivative for raising the rank of one is infinite, and is left out.
    """
    return matrices.gaussian_wasserstein(x, y, squared)
