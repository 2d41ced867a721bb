"""A blob of points flows onto a spiral, down the gradient of the Sinkhorn divergence."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import torchpairwise as tp

EPSILON, STEPS, RATE = 0.01, 16, 0.25
SHOWN = (0, 2, 5, STEPS)


def divergence(x: Tensor, y: Tensor) -> Tensor:
    costs = (tp.lazy(*pair, "sqeuclidean") for pair in ((x, y), (x, x), (y, y)))
    return tp.optimize.sinkhorn_divergence(*costs, epsilon=EPSILON, rtol=1e-3)


def main(size: int, plot: Path) -> dict[str, float]:
    torch.manual_seed(0)
    angles = 10 * torch.rand(size, 1).sqrt()
    y = angles / 10 * torch.cat([angles.cos(), angles.sin()], 1) + 0.02 * torch.randn(size, 2)
    x = 0.15 * torch.randn(size, 2) + torch.tensor([-1.2, 0.8])

    history = []
    for _ in range(STEPS + 1):
        loss = divergence(x.requires_grad_(), y)
        history.append((x.detach(), loss.item()))
        # Each point has a mass of 1/size, which scales its gradient.
        x = x.detach() - RATE * size * torch.autograd.grad(loss, x)[0]

    figure = Figure(figsize=(13, 3.3), layout="constrained")
    for axes, step in zip(figure.subplots(1, len(SHOWN), sharex=True, sharey=True), SHOWN, strict=True):
        axes.scatter(*y.T, s=2, c="lightgrey")
        axes.scatter(*history[step][0].T, s=2, c=history[0][0][:, 1])
        axes.set(title=f"Step {step}: {history[step][1]:.1e}", aspect="equal")
    figure.savefig(plot)
    return {"first divergence": history[0][1], "last divergence": history[-1][1]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=3000, help="the number of points")
    parser.add_argument("--plot", type=Path, default="sinkhorn_flow.png")
    for name, value in main(**vars(parser.parse_args())).items():
        print(f"{name}: {value:.4g}")
