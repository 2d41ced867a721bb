"""Trains a network to bend a square of points into a torus, with Chamfer loss under bfloat16 autocast."""

import math

import torch
from torch import Tensor, nn

import torchpairwise as tp


def torus(points: int) -> Tensor:
    around, across = 2 * math.pi * torch.rand(2, points)
    radius = 1 + 0.35 * across.cos()
    return torch.stack([radius * around.cos(), radius * around.sin(), 0.35 * across.sin()], -1)


def fit(points: int = 2048, steps: int = 400) -> list[Tensor]:
    """The loss at each step."""
    torch.manual_seed(0)
    target, square = torus(points), 4 * torch.rand(points, 2) - 2
    network = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 3))
    optimizer, losses = torch.optim.Adam(network.parameters(), 1e-2), []
    for _ in range(steps):
        with torch.autocast("cpu", torch.bfloat16):
            # The network gives bfloat16 points. Their distances are computed and returned in float32.
            loss = tp.single_comparison(network(square), target, "chamfer")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return losses


if __name__ == "__main__":
    for step, loss in list(enumerate(fit(), 1))[49::50]:
        print(f"step {step:3}: Chamfer distance {loss:.3f}")
