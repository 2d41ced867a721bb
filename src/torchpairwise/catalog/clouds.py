"""Point clouds

A sample is `[P, C]`: P points of C coordinates and of equal mass. The two sides may differ in P.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, cast

from torch import Tensor

from ..streaming.expression import Expression
from ..structured import clouds
from ..structured.samples import Samples, checked, rooted
from . import kernels, vector
from .entry import ENTRIES, Metric, Parameter
from .families import MAX_ITER, REGULARIZATION, SQUARED, Family, chunk_size, lengths, one_of

CLOUDS = Family(
    "point_cloud",
    {"x": "PC"},
    "P",
    (
        Parameter(
            "batched",
            "flag",
            "False reads `[N, *points, C]` and True `[B, N, *points, C]`, and flattens the point axes.",
        ),
        Parameter("feature_dim", "integer", "The axis of the coordinates.", -1),
        *lengths("points"),
        chunk_size(None),
    ),
    has_variants=False,
)

_SEARCH_ORDER = (
    Parameter("shuffle", "flag", "Has no effect, since no result depends on the order of the search.", False),
    Parameter("generator", "generator", "Has no effect."),
)
POWER = Parameter("p", "integer", "The order.", 2, one_of(1, 2))


@CLOUDS.entry(
    *_SEARCH_ORDER,
    symmetric=False,
    witnessed=clouds.witnessed_hausdorff,
    elsewhere="scipy.spatial.distance.directed_hausdorff(a, b)",
)
def directed_hausdorff(x: Samples, y: Samples, *_: Any) -> Expression:
    """Directed Hausdorff distance, `maxᵢ minⱼ ‖xᵢ − yⱼ‖`.

    This function also gives the i and the j of each pair of clouds, the first where there are ties. As a
    `metric=`, it gives the distances alone.
    """
    return clouds.directed_hausdorff(x, y)


@CLOUDS.entry(*_SEARCH_ORDER)
def hausdorff(x: Samples, y: Samples, *_: Any) -> Expression:
    """Hausdorff distance, the larger of the two directed ones."""
    return clouds.hausdorff(x, y)


@CLOUDS.entry(replace(SQUARED, doc="Squares each point's distance."))
def chamfer(x: Samples, y: Samples, squared: bool) -> Expression:
    """Chamfer distance, `meanᵢ minⱼ ‖xᵢ − yⱼ‖ + meanⱼ minᵢ ‖xᵢ − yⱼ‖`."""
    return clouds.chamfer(x, y, squared)


@CLOUDS.entry(
    replace(POWER, default=1), elsewhere='ot.emd2([], [], ot.dist(a, b, "euclidean") ** p) ** (1 / p)'
)
def wasserstein(x: Samples, y: Samples, p: int) -> Expression:
    """Exact Wasserstein distance, `(min Σπᵢⱼ‖xᵢ − yⱼ‖ᵖ)^(1/p)`.

    It needs the `transport` extra, and holds the P×Q costs of a pair while it solves that pair on the CPU.
    """
    return clouds.wasserstein(x, y, p)


@CLOUDS.entry(
    Parameter("projections", "columns", "The L directions, each of length 1.", required=True),
    POWER,
    elsewhere="ot.sliced_wasserstein_distance(a, b, p=p, projections=projections)",
)
def sliced_wasserstein(x: Samples, y: Samples, projections: Tensor, p: int) -> Expression:
    """Sliced Wasserstein distance, `(mean Wₚᵖ)^(1/p)` over the projections of the clouds on lines."""
    coordinates = x.tensors[0].shape[-1]
    if projections.ndim != 2 or projections.shape[0] != coordinates or projections.shape[1] == 0:
        raise ValueError(
            f"projections must be [{coordinates}, L] with L at least 1, got {list(projections.shape)}"
        )
    is_unit = ((projections.detach().float().square().sum(0) - 1).abs() <= 0.02).all()
    message = (
        "the columns of projections must have length 1; use torch.nn.functional.normalize(projections, dim=0)"
    )
    return clouds.sliced_wasserstein(x, y, checked(projections, is_unit, message), p)


@CLOUDS.entry(POWER, REGULARIZATION, MAX_ITER, suffix="_divergences")
def sinkhorn(x: Samples, y: Samples, p: int, regularization: Any, max_iter: int | None) -> Expression:
    """Sinkhorn divergence, `F(x, y) − F(x, x)/2 − F(y, y)/2`.

    `F = min Σπᵢⱼ‖xᵢ − yⱼ‖ᵖ + ε·KL(π, a⊗b)`. There is no root and no clamp. With `max_iter`, the gradient
    holds the potentials fixed.
    """
    return clouds.sinkhorn(x, y, p, regularization, max_iter)


def _energy_kernel(x: Any, y: Any) -> Any:
    return -vector.euclidean(x, y)


@CLOUDS.entry(SQUARED, elsewhere="dcor.energy_distance(a, b)  # squared")
def energy(x: Samples, y: Samples, squared: bool) -> Expression:
    """Energy distance, `√(2E‖X − Y‖ − E‖X − X′‖ − E‖Y − Y′‖)`, where X′ may be X."""
    return clouds.discrepancy(x, y, _energy_kernel, {}, rooted(squared))


def _euclidean_laplacian(x: Any, y: Any, length_scale: Any) -> Any:
    return kernels.matern(x, y, length_scale, 0.5)


@functools.cache
def _with_smoothness(nu: float) -> Any:
    """`nu` selects a formula, so it cannot be a run-time number."""
    return functools.partial(kernels.matern, nu=nu)


_KERNELS: dict[str, tuple[Any, tuple[Parameter, ...]]] = {
    name: (entry.formula, entry.parameters)
    for entry in cast(list[Metric], ENTRIES.values())
    if entry.section == kernels.__name__ and entry.key not in ("sigmoid", "periodic")
    for name in (entry.key, entry.name, *entry.aliases)
} | dict.fromkeys(["laplacian", "euclidean_laplacian"], (_euclidean_laplacian, (kernels.LENGTH_SCALE,)))

KERNEL = Parameter(
    "kernel",
    "text",
    "Any kernel of the catalog but sigmoid and periodic. `laplacian` is `exp(−‖δ‖₂/length_scale)` here, and "
    "`laplacian_kernel` the one of `‖δ‖₁`.",
    "rbf",
)
_KERNEL_OPTIONS = (
    replace(kernels.LENGTH_SCALE, doc="Of the kernel. For rbf it sets gamma to `1/(2·length_scale²)`."),
    *(
        replace(parameter, doc=f"As in `{name}`.", default=None)
        for name, wanted in (
            ("rbf_kernel", "gamma"),
            ("polynomial_kernel", "degree"),
            ("polynomial_kernel", "coef0"),
            ("rational_quadratic_kernel", "alpha"),
            ("matern_kernel", "nu"),
        )
        for parameter in ENTRIES[name].parameters
        if parameter.name == wanted
    ),
)


def _kernel(name: str, values: tuple[Any, ...]) -> tuple[Any, dict[str, Any]]:
    """The formula and its options."""
    if name not in _KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(_KERNELS)}; got {name!r}")
    formula, parameters = _KERNELS[name]
    given = {
        option.name: value
        for option, value in zip(_KERNEL_OPTIONS, values, strict=True)
        if isinstance(value, Tensor) or value != option.default
    }
    options = {parameter.name: given.pop(parameter.name, parameter.default) for parameter in parameters}
    if given:
        raise TypeError(
            f"the kernel {name!r} takes no {' or '.join(given)}; its options: {', '.join(options) or 'none'}"
        )
    if formula is kernels.rbf and all(value is None for value in options.values()):
        options["length_scale"] = 1.0
    return _with_smoothness(options.pop("nu")) if "nu" in options else formula, options


@CLOUDS.entry(SQUARED, KERNEL, *_KERNEL_OPTIONS)
def mmd(x: Samples, y: Samples, squared: bool, kernel: str, *options: Any) -> Expression:
    """Maximum mean discrepancy, `√(E k(X, X′) + E k(Y, Y′) − 2E k(X, Y))`, where X′ may be X."""
    return clouds.discrepancy(x, y, *_kernel(kernel, options), rooted(squared))


@CLOUDS.entry(
    KERNEL,
    Parameter(
        "estimator", "text", "The unbiased one leaves out X′ = X.", "unbiased", one_of("unbiased", "biased")
    ),
    *_KERNEL_OPTIONS,
    role="statistic",
    suffix="s",
    has_variants=True,
    condensed=("x1",),
)
def mmd_statistic(x: Samples, y: Samples, kernel: str, estimator: str, *options: Any) -> Expression:
    """Estimate of the squared maximum mean discrepancy, which may be negative.

    The unbiased estimator needs 2 points in each cloud.
    """
    return clouds.discrepancy(
        x, y, *_kernel(kernel, options), lambda estimate: estimate, estimator == "unbiased"
    )
