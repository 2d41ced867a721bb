"""Audio scores and distances. The first signal is the estimate, and the second the reference."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..streaming import terms
from ..streaming.blocks import as_grid
from ..streaming.expression import Expression
from ..streaming.inputs import widened
from .primitives import has_kernels
from .samples import Parts, Samples, each_side, tiled, vectors

# On the CPU, frames are transformed this many numbers at a time.
CACHED_ELEMENTS = 2**19

WINDOWS: dict[str, Callable[..., Tensor]] = {
    "hann": torch.hann_window,
    "hamming": torch.hamming_window,
    "rectangular": torch.ones,
}


def _decibels(signal: Any, noise: Any, floor: Any) -> Any:
    return 10 * (signal.clamp(min=floor) / noise.clamp(min=floor)).log10()


def _snr(estimate: Any, reference: Any, floor: Any) -> Any:
    return _decibels(reference.square().sum(), (estimate - reference).square().sum(), floor)


def _si_sdr(estimate: Any, reference: Any, floor: Any) -> Any:
    energy, product = reference.square().sum(), (estimate * reference).sum()
    gain = torch.where(energy == 0, 0, product / energy)
    return _decibels(gain * product, (estimate - gain * reference).square().sum(), floor)


def signal_to_noise(
    x: Samples, y: Samples, scale_invariant: bool, zero_mean: bool, floor: float
) -> Expression:
    formula = _si_sdr if scale_invariant else _snr

    def prepared(side: Samples) -> Parts:
        signals = side.tensors[0]
        # The second pass removes the rounding of the first mean.
        for _ in range(2 * zero_mean):
            signals = signals - signals.mean(-1, keepdim=True)
        return [signals]

    if x.tensors[0].shape[-2] == 1:
        return vectors(
            formula, *each_side(x, y, lambda side: prepared(side)[0].squeeze(-2)), floor, symmetric=False
        )

    def score(a: Parts, b: Parts) -> Tensor:
        if grid := as_grid(a[0], b[0], 2):
            by_channel = [side.transpose(-3, -2) for side in grid]
            return vectors(formula, by_channel[0], by_channel[1], floor, symmetric=False).stored().mean(-3)
        return vectors(formula, a[0], b[0], floor, paired=True).stored().mean(-1)

    elements = x.tensors[0].shape[-2]
    return tiled(x, y, prepared, score, elements, symmetric=False, compiled=has_kernels(x.tensors[0]))


def _modulus(z: Any, _: Any) -> Any:
    return z.square().sum().sqrt()


class Transform(NamedTuple):
    n_fft: int
    hop_length: int | None
    win_length: int | None
    window: str
    center: bool
    pad_mode: str
    normalized: bool

    def magnitudes(self, side: Samples, precise: bool) -> Tensor:
        """`[..., N, channels · frames · frequencies]`. Unless `precise`, faint frequencies may be noise."""
        (signals,), n_fft, width = side.tensors, self.n_fft, self.win_length or self.n_fft
        if width > n_fft:
            raise ValueError(f"win_length must be at most n_fft, {n_fft}; got {width}")
        margin, hop = n_fft // 2 * self.center, self.hop_length or max(n_fft // 4, 1)
        least = max(n_fft - 2 * margin, margin + 1 if self.pad_mode == "reflect" else 1)
        if signals.shape[-1] < least:
            raise ValueError(
                f"{side.name} must have at least {least} time steps for n_fft={n_fft}, "
                f"got {signals.shape[-1]}; use center=True with pad_mode='constant', or a smaller n_fft"
            )
        dtype = widened(signals.new_empty(0)).dtype if precise else signals.dtype
        window = WINDOWS[self.window](width, dtype=dtype, device=signals.device)
        window = pad(window, ((n_fft - width) // 2, (n_fft - width + 1) // 2)) / n_fft ** (
            self.normalized / 2
        )

        def of_channels(channels: Tensor) -> Tensor:
            frames = pad(channels.to(dtype), (margin, margin), self.pad_mode).unfold(-1, n_fft, hop) * window
            if not len(frames):
                # The FFT refuses an empty batch.
                return frames[..., : n_fft // 2 + 1].to(signals.dtype)
            spectra = torch.fft.rfft(frames)
            parts = torch.view_as_real(spectra).flatten(0, -2)
            return vectors(_modulus, parts, parts, paired=True).stored().view(spectra.shape).to(signals.dtype)

        step = CACHED_ELEMENTS if signals.is_cpu else 2**40
        parts = signals.flatten(0, -2).split(max(step * hop // (signals.shape[-1] * n_fft), 1))
        return torch.cat(list(map(of_channels, parts))).unflatten(0, signals.shape[:-1]).flatten(-3)


def _mean_gap(x: Any, y: Any, floor: Any) -> Any:
    return (x.clamp(min=floor).log() - y.clamp(min=floor).log()).abs().mean()


def _convergence(x: Any, y: Any, floor: Any) -> Any:
    return (x - y).square().sum().sqrt() / y.square().sum().sqrt().clamp(min=floor)


def spectral(
    x: Samples, y: Samples, transforms: Sequence[Transform], log_floor: float | None, norm_floor: float | None
) -> Expression:
    """The mean over the transforms of the sum of the distances whose floor is given."""
    distances = []
    for transform in transforms:
        a, b = each_side(x, y, functools.partial(transform.magnitudes, precise=log_floor is not None))
        if log_floor is not None:
            distances.append(vectors(_mean_gap, a, b, log_floor))
        if norm_floor is not None:
            distances.append(vectors(_convergence, a, b, norm_floor, symmetric=False))
    total = functools.reduce(functools.partial(terms.apply, "add"), distances)
    return total if len(transforms) == 1 else terms.apply("mul", total, 1 / len(transforms))
