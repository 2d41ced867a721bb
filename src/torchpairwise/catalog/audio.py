"""Audio

A sample is `[C, T]`. `x1` holds the estimates e and `x2` the references r. `E` is the sum of squares over
time, and A and B are the magnitudes of the one-sided short-time Fourier transforms of e and r.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..streaming.expression import Expression
from ..structured import audio
from ..structured.audio import Transform
from ..structured.samples import Samples
from .entry import FINITE_POSITIVE, Domain, Parameter
from .families import AT_LEAST_ONE, Family, chunk_size, one_of

AUDIO = Family("audio", {"x": "CT"}, shared=(chunk_size(16),))
score = functools.partial(AUDIO.entry, role="score", suffix="_scores", symmetric=False)

ZERO_MEAN = Parameter("zero_mean", "flag", "First removes the mean of each channel.", False)
ENERGY_FLOOR = Parameter(
    "energy_floor", "option", "The least that an energy counts as.", 1e-8, FINITE_POSITIVE
)
LOG_FLOOR = Parameter("log_floor", "option", "The least that a magnitude counts as.", 1e-7, FINITE_POSITIVE)
NORM_FLOOR = Parameter("norm_floor", "option", "The least that `‖B‖` counts as.", 1e-7, FINITE_POSITIVE)
RESOLUTION = (
    Parameter("n_fft", "integer", "The length of a frame.", 512, AT_LEAST_ONE),
    Parameter(
        "hop_length", "integer", "The step between frames; None means `n_fft // 4`.", None, AT_LEAST_ONE
    ),
    Parameter("win_length", "integer", "The length of the window; None means `n_fft`.", None, AT_LEAST_ONE),
)
FRAMING = (
    Parameter(
        "window", "text", "The shape of the window, which is periodic.", "hann", one_of(*audio.WINDOWS)
    ),
    Parameter("center", "flag", "Pads both ends by `n_fft // 2`.", True),
    Parameter("pad_mode", "text", "What that padding holds.", "constant", one_of("constant", "reflect")),
    Parameter("normalized", "flag", "Divides the transform by `√n_fft`.", False),
)


@score(ZERO_MEAN, ENERGY_FLOOR, elsewhere="torchmetrics.functional.audio.signal_noise_ratio(e, r)")
def signal_snr(x: Samples, y: Samples, zero_mean: bool, floor: float) -> Expression:
    """Signal-to-noise ratio in decibels, the mean over the channels of `10·log10(E(r)/E(e − r))`.

    Two silent signals give 0.
    """
    return audio.signal_to_noise(x, y, False, zero_mean, floor)


@score(
    replace(ZERO_MEAN, default=True),
    ENERGY_FLOOR,
    elsewhere="torchmetrics.functional.audio.scale_invariant_signal_distortion_ratio(e, r, True)",
)
def si_sdr(x: Samples, y: Samples, zero_mean: bool, floor: float) -> Expression:
    """Scale-invariant signal-to-distortion ratio: the signal-to-noise ratio of e against `s = (e·r/E(r))·r`.

    A silent reference has s = 0.
    """
    return audio.signal_to_noise(x, y, True, zero_mean, floor)


@AUDIO.entry(*RESOLUTION, *FRAMING, LOG_FLOOR)
def log_spectral(x: Samples, y: Samples, *options: Any) -> Expression:
    """Log-spectral distance, `mean |ln A − ln B|`."""
    return audio.spectral(x, y, [Transform(*options[:-1])], options[-1], None)


@AUDIO.entry(*RESOLUTION, *FRAMING, NORM_FLOOR, symmetric=False)
def spectral_convergence(x: Samples, y: Samples, *options: Any) -> Expression:
    """Spectral convergence, `‖A − B‖/‖B‖`, with the norms over all channels, frames and frequencies."""
    return audio.spectral(x, y, [Transform(*options[:-1])], None, options[-1])


@AUDIO.entry(
    Parameter(
        "resolutions",
        "triples",
        "Each is `(n_fft, hop_length, win_length)`.",
        ((512, 128, 512), (1024, 256, 1024), (2048, 512, 2048)),
        Domain("at least one, all positive", lambda sizes: min(sizes, default=0) > 0 and len(sizes) % 3 == 0),
    ),
    *FRAMING,
    LOG_FLOOR,
    NORM_FLOOR,
    symmetric=False,
)
def multiresolution_stft(x: Samples, y: Samples, sizes: Sequence[int], *options: Any) -> Expression:
    """The mean over the resolutions of the log-spectral distance plus the spectral convergence."""
    transforms = [Transform._make([*sizes[at : at + 3], *options[:-2]]) for at in range(0, len(sizes), 3)]
    return audio.spectral(x, y, transforms, *options[-2:])
