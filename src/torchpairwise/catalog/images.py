"""Images

A sample is `[C, H, W]`. These are scores: a larger value means more alike.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from ..streaming.expression import Expression
from ..structured import images
from ..structured.samples import Samples
from .entry import FINITE_POSITIVE, Domain, Parameter
from .families import Family, chunk_size

IMAGES = Family("image", {"x": "CHW"}, shared=(chunk_size(16),))
score = functools.partial(IMAGES.entry, role="score", suffix="_scores")

DATA_RANGE = Parameter(
    "data_range",
    "real",
    "R, the span of possible values, such as 1 or 255.",
    domain=FINITE_POSITIVE,
    required=True,
)
WINDOW = (
    Parameter(
        "window_size",
        "integer",
        "The side of the window.",
        11,
        Domain("odd and positive", lambda n: n > 0 and n % 2),
    ),
    Parameter(
        "sigma", "option", "The standard deviation of the Gaussian window, in pixels.", 1.5, FINITE_POSITIVE
    ),
    Parameter("k1", "option", "`(k1·R)²` steadies the luminance term.", 0.01, FINITE_POSITIVE),
    Parameter("k2", "option", "`(k2·R)²` steadies the contrast and structure term.", 0.03, FINITE_POSITIVE),
)
EXPONENTS = Domain(
    "finite, at least 0 and not all 0",
    lambda weights: any(weights) and all(0 <= w < math.inf for w in weights),
)


@score(DATA_RANGE, elsewhere="skimage.metrics.peak_signal_noise_ratio(a, b, data_range=R)")
def psnr(x: Samples, y: Samples, data_range: Any) -> Expression:
    """Peak signal-to-noise ratio in decibels, `10·log10(R²/mean δ²)`.

    Equal images give inf.
    """
    return images.psnr(x, y, data_range)


@score(
    DATA_RANGE,
    *WINDOW,
    aliases=("ssim_index",),
    elsewhere="skimage.metrics.structural_similarity(a, b, data_range=R, channel_axis=0, "
    "gaussian_weights=True, use_sample_covariance=False)",
)
def ssim(x: Samples, y: Samples, data_range: Any, *window: Any) -> Expression:
    """Structural similarity, averaged over the channels and the windows that lie inside the image.

    The moments are those of the population. Equal images give 1.
    """
    return images.ssim(x, y, data_range, images.Window(*window))


@score(
    DATA_RANGE,
    *WINDOW,
    Parameter(
        "weights", "reals", "The exponent of each scale.", (0.0448, 0.2856, 0.3001, 0.2363, 0.1333), EXPONENTS
    ),
    elsewhere="pytorch_msssim.ms_ssim(a, b, R)  # for sides divisible by 16",
)
def multiscale_ssim(x: Samples, y: Samples, data_range: Any, *options: Any) -> Expression:
    """Multi-scale structural similarity, the mean over the channels of `Π relu(term)^weight`.

    The term of the last scale is SSIM, and that of the others its contrast and structure part. Each scale
    averages 2×2 pixels of the one before and drops an odd edge, so L scales need sides of
    `window_size·2^(L−1)`.
    """
    return images.multiscale_ssim(x, y, data_range, images.Window(*options[:-1]), options[-1])
