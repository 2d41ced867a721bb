"""A pruned search gives the bits of the search that looks at every pair, and SciPy's answers."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import torchpairwise as tp
from torchpairwise.backends.cpu import ordering, pruning
from torchpairwise.dispatch import replay


@pytest.fixture
def both_ways(monkeypatch):
    """Runs a call pruned, whatever its size, and unpruned. Gives the result if they agree."""
    search, pruned = pruning.search, []

    def spy(*arguments):
        pruned.append(True)
        return search(*arguments)

    monkeypatch.setattr(pruning, "search", spy)
    monkeypatch.setattr(pruning, "FEWEST_SAMPLES", 1)

    def run(call):
        pruned.clear()
        monkeypatch.setattr(pruning, "FEWEST_PAIRS", 0)
        replay.forget()
        fast = call()
        assert any(pruned)
        monkeypatch.setattr(pruning, "FEWEST_PAIRS", math.inf)
        replay.forget()
        torch.testing.assert_close(fast, call(), rtol=0, atol=0, equal_nan=True)
        return fast

    return run


def parts(graph):
    return graph.crow_indices(), graph.col_indices(), graph.values()


def hostile(*shape, seed, dtype=torch.float32):
    """Ties, duplicates, a NaN, an infinity and a far point."""
    points = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed)).round(decimals=1)
    points[..., 10:40, :] = points[..., 9:10, :]
    points[..., 1, 0], points[..., 2, -1], points[..., 3, :] = math.nan, math.inf, 1e30
    return points


@pytest.mark.parametrize(
    ("metric", "features", "radius", "options"),
    [
        ("euclidean", 3, 0.3, {}),
        ("euclidean", 2, 0.2, {"w": torch.tensor([0.5, 2.0])}),
        ("manhattan", 2, 0.2, {}),
        ("chebyshev", 1, 0.0, {}),
        ("minkowski", 4, 0.5, {"p": 3}),
        ("haversine", 2, 0.1, {}),
        ("cosine", 3, 0.01, {}),
        ("rbf", 6, 0.8, {}),
    ],
)
def test_each_search_is_unchanged(both_ways, metric, features, radius, options):
    x, y = hostile(2, 333, features, seed=0), hostile(517, features, seed=1)
    both_ways(lambda: tp.knn(x, y, 7, metric, **options))
    both_ways(lambda: parts(tp.radius_graph(y, radius=radius, metric=metric, **options)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("count", [17, 64, 65, 1000, 9000])
def test_neighbours_and_counts_are_scipys(both_ways, count, dtype):
    points = 1000 + torch.rand(count, 3, dtype=dtype, generator=torch.Generator().manual_seed(count))
    tree = KDTree(points.double().numpy())
    distances, _ = both_ways(lambda: tp.knn(points, k=2))
    np.testing.assert_allclose(distances, tree.query(tree.data, 3)[0][:, 1:], rtol=1e-6)
    counts = both_ways(lambda: tp.radius_count(points, radius=0.05))
    assert counts.tolist() == (tree.query_ball_point(tree.data, 0.05, return_length=True) - 1).tolist()


def test_copies_of_one_point_find_the_lowest_indices(both_ways):
    _, indices = both_ways(lambda: tp.knn(torch.ones(700, 2), k=3))
    assert indices[:4].tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]
    assert (indices[4:] == torch.arange(3)).all()


def test_lengths_masks_and_limits_are_unchanged(both_ways):
    x, labels = hostile(3, 400, 3, seed=2), torch.arange(400) % 5
    lengths, mask = torch.tensor([400, 1, 123]), tp.masks.same_group(labels) & tp.masks.band(150, 90)
    both_ways(lambda: tp.knn(x, k=4, x1_lengths=lengths, mask=mask, max_distance=0.7))


@pytest.mark.parametrize("count", [1, 9, 100, 20_000])
def test_the_order_is_a_permutation_whose_halves_do_not_overlap(count):
    points = torch.randn(2, count, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([1.0, 100])
    order = ordering.spatial_order(points)
    assert (order.sort().values == torch.arange(count)).all()
    if count > ordering.SMALLEST_CELL:
        half, widest = 1 << (count - 1).bit_length() - 1, points[..., 1].gather(1, order)
        assert (widest[:, :half].amax(1) <= widest[:, half:].amin(1)).all()
