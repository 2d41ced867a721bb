"""Comparisons that give a vector or an image for each pair."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..catalog.images import DATA_RANGE, IMAGES, WINDOW
from ..streaming.events import EventMatrix
from ..streaming.expression import Expression
from ..streaming.inputs import as_tensor
from ..structured import images
from ..structured.samples import each_side, vectors
from . import modes
from .arguments import check_count, check_vectors, plain_value, result_dtype
from .names import check_choice
from .structured import as_sides, bound

_TRANSFORMS: dict[str, Callable[[Any, Any], Any]] = {
    "identity": lambda x, y: x - y,
    "abs": lambda x, y: (x - y).abs(),
    "square": lambda x, y: (x - y).square(),
}
_PIXELWISE = {
    "residual": lambda x, y: y - x,
    "absolute_error": _TRANSFORMS["abs"],
    "squared_error": _TRANSFORMS["square"],
}


class ResidualOperator(EventMatrix):
    """The differences `[..., N, M, D]` of two sets of vectors, never stored. See `residual_operator`."""


class ImageMapOperator(EventMatrix):
    """A map `[..., N, M, C, H, W]` for each pair of images, never stored. See `image_map_operator`."""


def _folded(
    x: Any, y: Any, difference: Callable[[Any, Any], Any], fold: Callable[..., Any], *values: Any
) -> Any:
    return fold(difference(x, y), *values)


def _folds(difference: Callable[[Any, Any], Any], x: Tensor, y: Tensor) -> Callable[..., Expression]:
    return functools.partial(vectors, _folded, x, y, difference, symmetric=False)


def residual_operator(
    x1: Any,
    x2: Any = None,
    *,
    transform: str = "identity",
    chunk_size: int = 128,
    feature_chunk_size: int = 128,
) -> ResidualOperator:
    """`x1[i] - x2[j]` for `x1 [..., N, D]` and `x2 [..., M, D]`, as a lazy `[..., N, M, D]` to reduce.

    `transform` is `"identity"`, `"abs"` or `"square"`. A reduction over D alone is a compiled `LazyPairwise`.
    Others work in tiles of at most `chunk_size` samples a side and `feature_chunk_size` features.
    """
    check_choice("transform", transform, _TRANSFORMS)
    check_count("chunk_size", chunk_size, 1)
    check_count("feature_chunk_size", feature_chunk_size, 1)
    x, y = as_tensor(x1, "x1"), as_tensor(x1 if x2 is None else x2, "x2")
    features, dtype, difference = (
        check_vectors(x.shape, y.shape),
        result_dtype([x, y]),
        _TRANSFORMS[transform],
    )
    x, y = (side.to(torch.promote_types(dtype, torch.float32)) for side in (x, y))
    return ResidualOperator(
        difference, x, y, (features,), dtype, chunk_size, _folds(difference, x, y), feature_chunk_size
    )


def image_map_operator(
    x1: Any,
    x2: Any = None,
    *,
    comparison: str = "squared_error",
    data_range: Any = None,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    chunk_size: int = 16,
) -> ImageMapOperator:
    """A map for each pair of images `x1 [..., N, C, H, W]` and `x2`, as a lazy `[..., N, M, C, H, W]`.

    `comparison` is `"squared_error"`, `"absolute_error"`, `"residual"` (`x2 - x1`) or `"ssim"`. That one
    takes the options of `ssim_scores`, and its map has `window_size - 1` fewer rows and columns.
    """
    check_choice("comparison", comparison, [*_PIXELWISE, "ssim"])
    parameters = [replace(DATA_RANGE, required=comparison == "ssim"), *WINDOW, *IMAGES.shared]
    values = list(map(plain_value, parameters, (data_range, window_size, sigma, k1, k2, chunk_size)))
    call = bound(IMAGES, parameters, *as_sides(IMAGES, x1, x2), values)
    (data_range, *window), shape, side = call.values, tuple(call.x.tensors[0].shape[-3:]), values[-1]
    if comparison == "ssim":
        return ImageMapOperator(
            *images.ssim_maps(call.x, call.y, data_range, images.Window(*window)), call.dtype, side
        )
    x, y = each_side(call.x, call.y, lambda samples: samples.tensors[0].flatten(-3))
    difference = _PIXELWISE[comparison]
    return ImageMapOperator(
        lambda a, b: difference(a, b).unflatten(-1, shape),
        x,
        y,
        shape,
        call.dtype,
        side,
        _folds(difference, x, y),
    )


def image_maps(
    x1: Any,
    x2: Any = None,
    *,
    comparison: str = "squared_error",
    data_range: Any = None,
    window_size: int = 11,
    sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    chunk_size: int = 16,
    mode: str = "all_pairs",
) -> Tensor:
    """The maps of `image_map_operator` as a tensor, for the pairs of a `mode` of `compare`."""
    modes.check_mode(mode, x2 is not None, comparison != "residual", comparison)
    if mode == "single":
        x1, x2 = modes.as_collections(x1, x2, 3)
    maps = image_map_operator(
        x1,
        x2,
        comparison=comparison,
        data_range=data_range,
        window_size=window_size,
        sigma=sigma,
        k1=k1,
        k2=k2,
        chunk_size=chunk_size,
    )
    if mode == "all_pairs":
        return maps.to_dense()
    rows, columns = maps.shape[-5:-3]
    if mode == "condensed":
        bands = [
            maps.function(maps.x1[..., row : row + 1, :], maps.x2[..., row + 1 :, :])
            for row in range(max(rows, 1))
        ]
        return torch.cat(bands, -4).to(maps.dtype)
    modes.check_paired(rows, columns)
    paired = maps.function(maps.x1, maps.x2).to(maps.dtype)
    return paired.squeeze(-4) if mode == "single" else paired
