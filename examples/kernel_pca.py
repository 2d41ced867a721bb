"""Kernel PCA separates two rings, and places new points among the old."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import torchpairwise as tp

GAMMA = 5.0


def rings(size: int) -> tuple[Tensor, Tensor]:
    """Points, and whether each is on the outer ring."""
    is_outer = torch.arange(size) % 2 == 1
    directions = torch.nn.functional.normalize(torch.randn(size, 2))
    return directions * torch.where(is_outer, 1.0, 0.25)[:, None] + 0.04 * torch.randn(size, 2), is_outer


def main(size: int, plot: Path) -> dict[str, float]:
    torch.manual_seed(0)
    (x, is_outer), (new, is_new_outer) = rings(size), rings(200)

    kernel = tp.lazy(x, metric="rbf", gamma=GAMMA)
    found = tp.linalg.eigh(kernel.centered(), k=2)
    components = found.eigenvectors * found.eigenvalues.sqrt()
    cross = tp.lazy(new, x, "rbf", gamma=GAMMA).centered(reference_mean=kernel.mean(-2))
    new_components = cross @ (found.eigenvectors / found.eigenvalues.sqrt())

    figure = Figure(figsize=(9, 4.3), layout="constrained")
    panels = ("Points", x, new), ("Principal components (crosses: new points)", components, new_components)
    for axes, (title, old, added) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.scatter(*old[:4000].T, c=is_outer[:4000], s=4, cmap="coolwarm")
        axes.scatter(*added.T, c="black", marker="x", s=12, linewidths=0.6)
        axes.set_title(title)
    figure.savefig(plot)

    looks_outer = new_components[:, 0] * components[is_outer, 0].mean() > 0
    return {
        "iterations": found.iterations.item(),
        "largest eigenvalue": found.eigenvalues[0].item(),
        "share of new points on the right side": (looks_outer == is_new_outer).float().mean().item(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=20_000, help="the number of points")
    parser.add_argument("--plot", type=Path, default="kernel_pca.png")
    for name, value in main(**vars(parser.parse_args())).items():
        print(f"{name}: {value:.4g}")
