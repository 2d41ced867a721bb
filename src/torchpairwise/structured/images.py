"""Image quality scores. Window moments are in float64, since a local variance cancels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.functional import conv2d

from .. import backends
from ..backends.cpu import blurs
from ..streaming.expression import Expression
from ..streaming.inputs import widened
from .primitives import has_kernels, primitive, processor
from .samples import Parts, Samples, each_side, packed, tiled, unpacked, vectors


def _psnr(x: Any, y: Any, data_range: Any) -> Any:
    error = (x - y).square().sum().sqrt()
    return torch.where(error == 0, math.inf, 20 * (data_range * x.shape[0].sqrt() / error).log10())


def psnr(x: Samples, y: Samples, data_range: Any) -> Expression:
    peak = data_range[..., 0] if isinstance(data_range, Tensor) else data_range
    return vectors(_psnr, *each_side(x, y, lambda side: side.tensors[0].flatten(-3)), peak)


def _empty(tensors: list[Tensor], taps: list[float], margin: int, _: str) -> list[Tensor]:
    return [tensors[0].new_empty(blurs.result_shape(tensors[0], len(taps), margin))]


@primitive("float[] taps, int margin, str backend", _empty)
def _blurred(tensors: list[Tensor], taps: list[float], margin: int, backend: str) -> list[Tensor]:
    return [blurs.blurred(tensors[0], taps, margin, processor(backend))]


@dataclass(frozen=True)
class _Filter:
    taps: list[float]
    margin: int
    backend: str


class _Blur(torch.autograd.Function):
    """The taps are symmetric, so the transpose is the same blur with another margin."""

    generate_vmap_rule = True

    @staticmethod
    def forward(blur: _Filter, images: Tensor) -> Tensor:
        return _blurred([images], blur.taps, blur.margin, blur.backend)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.blur = inputs[0]

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[None, Tensor]:
        return None, _Blur.apply(replace(ctx.blur, margin=len(ctx.blur.taps) - 1 - ctx.blur.margin), incoming)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> Any:
        # As in `dispatch`, an outer jvp must see this one.
        with forward_ad._set_fwd_grad_enabled(True):
            return _Blur.apply(ctx.blur, tangent)


class Window(NamedTuple):
    size: int
    sigma: float
    k1: float
    k2: float

    def check(self, images: Tensor, scales: int = 1) -> None:
        least = self.size << (scales - 1)
        if min(images.shape[-2:]) < least:
            fewer = " or fewer weights" * (scales > 1)
            raise ValueError(
                f"the images must be at least {least} pixels high and wide, got {list(images.shape[-2:])}; "
                f"use a smaller window_size{fewer}"
            )

    def blurred(self, images: Tensor) -> Tensor:
        """The mean of each window that lies inside the images `[..., H, W]`."""
        bell = [math.exp(-0.5 * ((tap - self.size // 2) / self.sigma) ** 2) for tap in range(self.size)]
        taps = [value / sum(bell) for value in bell]
        if has_kernels(images):
            return cast(Tensor, _Blur.apply(_Filter(taps, 0, backends.choice.name), images))
        weights, planes = images.new_tensor(taps), images.reshape(-1, 1, *images.shape[-2:])
        planes = conv2d(conv2d(planes, weights.view(1, 1, -1, 1)), weights.view(1, 1, 1, -1))
        return planes.view(*images.shape[:-2], *planes.shape[-2:])

    def moments(self, images: Tensor) -> Parts:
        """The images less their mean, that mean, and the mean and variance of each window of the first."""
        images = widened(images)
        level = images.detach().mean((-2, -1), True)
        centred = images - level
        means = self.blurred(centred)
        return centred, level, means, self.blurred(centred.square()) - means.square()

    def structure(self, a: Parts, b: Parts, data_range: Any) -> Tensor:
        """SSIM's contrast and structure term, written so that equal windows give exactly 1."""
        spread = self.blurred((a[0] - b[0]).square()) - (a[2] - b[2]).square()
        return 1 - spread / (a[3] + b[3] + _squared(self.k2, data_range))

    def similarity(self, a: Parts, b: Parts, data_range: Any) -> Tensor:
        m, n = a[1] + a[2], b[1] + b[2]
        luminance = 1 - (m - n).square() / (m.square() + n.square() + _squared(self.k1, data_range))
        return luminance * self.structure(a, b, data_range)


def _squared(k: float, data_range: Any) -> Any:
    return (k * (data_range[..., None, None, None] if isinstance(data_range, Tensor) else data_range)) ** 2


def _in_range(scores: Tensor) -> Tensor:
    """Takes back rounding. From PyTorch 2.14 on, a clamp would lose the curvature of equal images."""
    return scores - (scores - scores.clamp(-1, 1)).detach()


def _pixels(x: Samples) -> int:
    return 4 * x.tensors[0].shape[-3:].numel()


def ssim(x: Samples, y: Samples, data_range: Any, window: Window) -> Expression:
    def score(a: Parts, b: Parts, data_range: Any) -> Tensor:
        return _in_range(window.similarity(a, b, data_range).mean((-3, -2, -1)))

    window.check(x.tensors[0])
    return tiled(
        x,
        y,
        lambda side: window.moments(side.tensors[0]),
        score,
        _pixels(x),
        options={"data_range": data_range},
    )


def ssim_maps(
    x: Samples, y: Samples, data_range: Any, window: Window
) -> tuple[Callable[[Tensor, Tensor], Tensor], Tensor, Tensor, tuple[int, ...]]:
    """The function from two rows to their map, the rows of each side, and the shape of a map."""
    window.check(x.tensors[0])
    ranges = [data_range] * isinstance(data_range, Tensor)
    (x1, shapes), (x2, _) = each_side(
        x, y, lambda side: packed(side, [*window.moments(side.tensors[0]), *ranges])
    )

    def function(rows1: Tensor, rows2: Tensor) -> Tensor:
        a, b = unpacked(rows1, shapes), unpacked(rows2, shapes)
        return window.similarity(a, b, a[-2] if ranges else data_range)

    return function, x1, x2, shapes[2]


def _halved(images: Tensor) -> Tensor:
    height, width = images.shape[-2] // 2, images.shape[-1] // 2
    rows = images[..., : 2 * height : 2, :] + images[..., 1::2, :]
    return (rows[..., : 2 * width : 2] + rows[..., 1::2]) / 4


def multiscale_ssim(
    x: Samples, y: Samples, data_range: Any, window: Window, weights: Sequence[float]
) -> Expression:
    def pyramid(side: Samples) -> Parts:
        scales = [widened(side.tensors[0])]
        for _ in weights[1:]:
            scales.append(_halved(scales[-1]))
        return [part for images in scales for part in window.moments(images)]

    def score(a: Parts, b: Parts, data_range: Any) -> Tensor:
        count, factors = len(a) // len(weights), []
        for scale, weight in enumerate(weights):
            term = window.similarity if scale == len(weights) - 1 else window.structure
            own = slice(scale * count, (scale + 1) * count)
            mean = _in_range(term(a[own], b[own], data_range).mean((-2, -1)))
            factors.append(torch.where(mean <= 0, 0.0**weight, torch.where(mean <= 0, 1, mean) ** weight))
        return functools.reduce(torch.mul, factors).mean(-1)

    window.check(x.tensors[0], len(weights))
    return tiled(x, y, pyramid, score, _pixels(x), options={"data_range": data_range})
