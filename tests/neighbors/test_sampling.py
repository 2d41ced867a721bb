"""Farthest-point sampling and k-means++, against their definitions."""

import math

import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import chisquare
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.neighbors import farthest_point_sampling, kmeans_plusplus


def greedy(points, k, start):
    distances, chosen = cdist(points, points), [start]
    while len(chosen) < k:
        chosen.append(int(distances[chosen].min(0).argmax()))
    return chosen


@pytest.mark.parametrize("stored", [False, True])
def test_farthest_points_follow_the_greedy_rule(stored):
    torch.manual_seed(0)
    points = torch.randn(2, 40, 3, requires_grad=True)
    exact = (points[:, :, None] - points[:, None]).norm(dim=-1)
    indices, distances = farthest_point_sampling(exact if stored else tp.lazy(points), 6, start=5)
    assert indices.tolist() == [greedy(item.detach(), 6, 5) for item in points]
    expected = [[exact[b, at[:n], at[n]].min() for n in range(1, 6)] for b, at in enumerate(indices)]
    expected = torch.stack([torch.stack(row) for row in expected])
    assert distances[:, 0].isinf().all()
    assert_close(distances[:, 1:], expected)
    assert_close(
        *(torch.autograd.grad(d.sum(), points, retain_graph=True) for d in (distances[:, 1:], expected))
    )


def test_no_sample_is_picked_twice():
    copies = tp.lazy(torch.ones(4, 2))
    assert farthest_point_sampling(copies, 4, start=1).indices.tolist() == [1, 0, 2, 3]
    assert sorted(kmeans_plusplus(copies, 4).tolist()) == [0, 1, 2, 3]


def test_nan_comes_last_and_padding_never():
    points = torch.tensor([[0.0], [math.nan], [1], [5], [9]])
    matrix = tp.lazy(points, x1_lengths=4)
    assert farthest_point_sampling(matrix, 5).indices.tolist() == [0, 3, 2, 1, -1]
    drawn = kmeans_plusplus(matrix, 5).tolist()
    assert (sorted(drawn[:4]), drawn[4]) == ([0, 1, 2, 3], -1)


def test_kmeans_plusplus_draws_in_proportion_to_squared_distance():
    points, draws = torch.tensor([[0.0], [1], [3]]), 6000
    matrix = tp.lazy(points.expand(draws, 3, 1), metric="sqeuclidean")
    indices = kmeans_plusplus(matrix, 2, generator=torch.Generator().manual_seed(0))
    assert torch.equal(indices, kmeans_plusplus(matrix, 2, generator=torch.Generator().manual_seed(0)))
    counts = (indices[:, 0] * 3 + indices[:, 1]).bincount(minlength=9)
    squares = (points - points.T).double().square()
    shares = (squares / squares.sum(-1, keepdim=True) / 3).flatten()
    assert chisquare(counts[shares > 0], draws * shares[shares > 0]).pvalue > 0.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: farthest_point_sampling(torch.ones(3, 2), 1), "square"),
        (lambda: farthest_point_sampling(torch.ones(3, 3), 1, start=3), "start"),
        (lambda: kmeans_plusplus(torch.ones(3, 3), 4), "k must be"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
