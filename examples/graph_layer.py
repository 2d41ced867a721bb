"""Trains a graph layer on the radius graphs of point clouds, to tell each point's class from noisy features.

One point's features say little. Its neighbours mostly share its class, so the layer learns to pool them.
"""

import argparse
import sys

import torch
from torch import Tensor

import torchpairwise as tp

CLOUDS, CLASSES, NOISE = 8, 4, 2.0
NEIGHBOURS = 40
STEPS = 60


def clouds(count: int) -> tuple[tp.sparse.SparseBatch, Tensor, Tensor]:
    """The distances within a radius, the features and the labels. A point's class is its quadrant."""
    points = torch.rand(CLOUDS, count, 2)
    labels = (points[..., 0] > 0.5) + 2 * (points[..., 1] > 0.5)
    features = torch.eye(CLASSES)[labels] + NOISE * torch.randn(CLOUDS, count, CLASSES)
    radius = (NEIGHBOURS / (torch.pi * count)) ** 0.5
    graphs = tp.sparse.stack([tp.radius_graph(cloud, radius=radius, exclude_self=False) for cloud in points])
    return graphs.with_values(graphs.values / radius), features, labels


class GraphLayer(torch.nn.Module):
    """A mean over the neighbours, weighted by a learned function of their distance."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(CLASSES, CLASSES)
        self.decay = torch.nn.Parameter(torch.tensor(6.0))

    def forward(self, distances: tp.sparse.SparseBatch, features: Tensor) -> Tensor:
        weights = distances.with_values(torch.exp(-self.decay * distances.values))
        totals = tp.sparse.bmm(weights, torch.ones(features.shape[-2], 1))
        return tp.sparse.bmm(weights, self.linear(features)) / totals


def main(count: int) -> dict[str, float]:
    torch.manual_seed(0)
    layer, (distances, features, labels) = GraphLayer(), clouds(count)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.15)
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(layer(distances, features).mT, labels).backward()
        optimizer.step()

    distances, features, labels = clouds(count)
    return {
        "accuracy": (layer(distances, features).argmax(-1) == labels).float().mean().item(),
        "accuracy without the graph": (features.argmax(-1) == labels).float().mean().item(),
        "learned decay": layer.decay.item(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=5000, help="how many points in each cloud")
    figures = main(parser.parse_args().size)
    print("\n".join(f"{name}: {value:.2f}" for name, value in figures.items()))
    sys.exit(figures["accuracy"] <= figures["accuracy without the graph"])
