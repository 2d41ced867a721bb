"""A Gaussian process that learns a length scale for each feature, and its noise, beside an exact one."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import torchpairwise as tp

NOISE, STEPS = 0.2, 60


def lazy_loss(x: Tensor, y: Tensor, lengths: Tensor, noise: Tensor) -> Tensor:
    """The negative log marginal likelihood, up to a constant."""
    kernel = tp.lazy(x, metric="rbf", length_scale=lengths)
    covariance = kernel + noise**2 * tp.eye_like(kernel)
    logdet = tp.linalg.logdet(covariance, method="slq", num_probes=16).estimate
    return (y @ tp.linalg.solve(covariance, y).solution + logdet) / 2


def dense_kernel(x1: Tensor, x2: Tensor, lengths: Tensor) -> Tensor:
    return torch.cdist(x1.double() / lengths, x2.double() / lengths).square().div(-2).exp()


def exact_factor(x: Tensor, lengths: Tensor, noise: Tensor) -> Tensor:
    return torch.linalg.cholesky(dense_kernel(x, x, lengths) + noise**2 * torch.eye(len(x)))


def exact_loss(x: Tensor, y: Tensor, lengths: Tensor, noise: Tensor) -> Tensor:
    factor = exact_factor(x, lengths, noise)
    whitened = torch.linalg.solve_triangular(factor, y.double()[:, None], upper=False)
    return whitened.square().sum() / 2 + factor.diagonal().log().sum()


def learn(loss: Callable[..., Tensor], x: Tensor, y: Tensor) -> Tensor:
    """The length scales and then the noise, at every step."""
    logarithms = torch.zeros(x.shape[1] + 1, requires_grad=True)
    optimizer, path = torch.optim.Adam([logarithms], lr=0.15, betas=(0.7, 0.9)), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss(x, y, logarithms[:-1].exp(), logarithms[-1].exp()).backward()
        optimizer.step()
        schedule.step()
        path.append(logarithms.detach().exp())
    return torch.stack(path)


def main(size: int, plot: Path) -> dict[str, float]:
    torch.manual_seed(0)
    # The first feature matters most, and the third not at all.
    x = 4 * torch.rand(size, 3) - 2
    y = torch.sin(4 * x[:, 0]) + 0.7 * torch.cos(1.5 * x[:, 1]) + NOISE * torch.randn(size)
    path, exact_path = learn(lazy_loss, x, y), learn(exact_loss, x, y)
    lengths, noise = path[-1, :-1], path[-1, -1]

    queries = torch.zeros(200, 3)
    queries[:, 0] = torch.linspace(-3.5, 3.5, 200)
    kernel = tp.lazy(x, metric="rbf", length_scale=lengths)
    covariance = kernel + noise**2 * tp.eye_like(kernel)
    cross = tp.lazy(queries, x, "rbf", length_scale=lengths)
    mean = cross @ tp.linalg.solve(covariance, y).solution
    cache = tp.linalg.love_cache(covariance, min(size, 200), initial=y)
    variance = tp.linalg.predictive_variance(cache, cross, 1.0)

    exact_cross = dense_kernel(x, queries, lengths)
    weights = torch.cholesky_solve(exact_cross, exact_factor(x, lengths, noise))
    exact_mean, exact_variance = y.double() @ weights, 1 - (weights * exact_cross).sum(0)

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(path, label=["length 1", "length 2", "length 3", "noise"])
    left.semilogy(exact_path, "k:", linewidth=1)
    left.set(title="Learning (dotted: exact)", xlabel="step")
    left.legend()
    spread, exact_spread = 2 * variance.sqrt(), 2 * exact_variance.sqrt()
    right.fill_between(queries[:, 0], mean - spread, mean + spread, alpha=0.3)
    right.plot(queries[:, 0], mean)
    right.plot(queries[:, 0], exact_mean[:, None] + exact_spread[:, None] * torch.tensor([-1, 0, 1]), "k:")
    right.set(title="Mean and two deviations (dotted: exact)", xlabel="feature 1")
    figure.savefig(plot)

    return {
        **{f"length {place}": length for place, length in enumerate(lengths.tolist(), 1)},
        "noise": noise.item(),
        "relative difference from the exact parameters": (path[-1] / exact_path[-1] - 1).abs().max().item(),
        "difference from the exact mean": (mean - exact_mean).abs().max().item(),
        "difference from the exact variance": (variance - exact_variance).abs().max().item(),
        "least variance": variance.min().item(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000, help="the number of points")
    parser.add_argument("--plot", type=Path, default="gaussian_process.png")
    for name, value in main(**vars(parser.parse_args())).items():
        print(f"{name}: {value:.4g}")
