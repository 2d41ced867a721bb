"""Metrics as one writes them for torch.compile, which fuses the `[N, M, D]` intermediate away."""

import torch
from torch import Tensor


def differences(x: Tensor, y: Tensor) -> Tensor:
    return x[..., :, None, :] - y[..., None, :, :]


def euclidean(x: Tensor, y: Tensor) -> Tensor:
    return differences(x, y).square().sum(-1).sqrt()


def manhattan(x: Tensor, y: Tensor) -> Tensor:
    return differences(x, y).abs().sum(-1)


def canberra(x: Tensor, y: Tensor) -> Tensor:
    sizes = x.abs()[..., :, None, :] + y.abs()[..., None, :, :]
    return (differences(x, y).abs() / sizes.clamp(min=torch.finfo(x.dtype).tiny)).sum(-1)


def rbf(x: Tensor, y: Tensor, gamma: float) -> Tensor:
    return torch.exp(-gamma * differences(x, y).square().sum(-1))


def rbf_product(x: Tensor, y: Tensor, values: Tensor, gamma: float) -> Tensor:
    """A sum and not `@`, for which the compiler would store the matrix."""
    return (rbf(x, y, gamma) * values.mT).sum(-1, keepdim=True)
