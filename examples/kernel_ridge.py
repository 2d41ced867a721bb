"""Kernel ridge regression on 100,000 points, whose kernel matrix would take 40 GB."""

import argparse
import resource
import sys
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import torchpairwise as tp

GAMMA, RIDGE, NOISE = 20.0, 0.5, 0.3


def surface(points: Tensor) -> Tensor:
    return torch.sin(7 * points.norm(dim=-1)) * torch.cos(3 * points[:, 0])


def main(size: int, plot: Path) -> dict[str, float]:
    torch.manual_seed(0)
    x = 2 * torch.rand(size, 2) - 1
    y = surface(x) + NOISE * torch.randn(size)

    started = time.perf_counter()
    kernel = tp.lazy(x, metric="rbf", gamma=GAMMA)
    fit = tp.linalg.solve(kernel + RIDGE * tp.eye_like(kernel), y)
    seconds = time.perf_counter() - started

    side = torch.linspace(-1, 1, 100)
    grid = torch.cartesian_prod(side, side)
    predicted = tp.lazy(grid, x, "rbf", gamma=GAMMA) @ fit.solution

    figure = Figure(figsize=(9, 4.3), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    colours = {"cmap": "RdBu", "vmin": -1.2, "vmax": 1.2}
    left.scatter(*x[:5000].T, c=y[:5000], s=6, **colours)
    left.set_title(f"{min(size, 5000):,} of {size:,} noisy samples")
    figure.colorbar(right.pcolormesh(side, side, predicted.view(100, 100).T, **colours))
    right.set_title("Prediction")
    figure.savefig(plot)

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "seconds": seconds,
        "iterations": fit.iterations.item(),
        "relative residual": (fit.residual_norm / y.norm()).item(),
        "prediction error": (predicted - surface(grid)).square().mean().sqrt().item(),
        "peak memory of the process, MB": peak / 1e6,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="the number of points")
    parser.add_argument("--plot", type=Path, default="kernel_ridge.png")
    for name, value in main(**vars(parser.parse_args())).items():
        print(f"{name}: {value:.4g}")
