"""Seeded test matrices for the solvers."""

import torch

import torchpairwise as tp


def normal(*shape, seed=0, dtype=torch.float64):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64).to(dtype)


def orthonormal(rows, columns, seed=0):
    return torch.linalg.qr(normal(rows, columns, seed=seed)).Q


def with_eigenvalues(values, seed=0):
    vectors = orthonormal(len(values), len(values), seed)
    matrix = vectors * values.double() @ vectors.T
    return (matrix + matrix.T) / 2


def with_singular_values(rows, columns, values, seed=0):
    return (
        orthonormal(rows, len(values), seed) * values.double() @ orthonormal(columns, len(values), seed + 1).T
    )


def decades(count, size):
    """`size` values from 1 down to 10^-count."""
    return torch.logspace(0, -count, size, dtype=torch.float64)


def lazy_ridge(x, gamma, noise):
    kernel = tp.lazy(x, metric="rbf", gamma=gamma)
    return kernel + noise * tp.eye_like(kernel)


def dense_rbf(x, y, gamma):
    return torch.exp(-gamma * (x.double()[..., None, :] - y.double()[..., None, :, :]).square().sum(-1))


def dense_ridge(x, gamma, noise):
    return dense_rbf(x, x, gamma) + noise * torch.eye(x.shape[-2], dtype=torch.float64)


def relative_error(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm()).item()
