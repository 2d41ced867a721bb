"""Searches against SciPy and brute force."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.neighbors import BallTree
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.neighbors import search
from torchpairwise.neighbors.threshold import largest_within
from torchpairwise.streaming import capacity

INF, NAN = math.inf, math.nan


@pytest.fixture(params=["reference", "native"])
def backend(request):
    torch.manual_seed(0)
    with tp.backend(request.param):
        yield


def untraceable(x, y):
    return (x - y).flip(0).square().sum().sqrt()


def column(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype)[:, None]


def listed(chunks):
    return [pair for rows, columns, _ in chunks for pair in zip(rows.tolist(), columns.tolist(), strict=True)]


@pytest.mark.parametrize("k", [0, 1, 10, 300])
def test_knn_matches_a_tree(k, backend):
    x, y = torch.randn(50, 3, dtype=torch.float64), torch.randn(300, 3, dtype=torch.float64)
    expected = [torch.as_tensor(part)[:, :k] for part in KDTree(y).query(x, 300)]
    assert_close(list(tp.knn(x.numpy(), y, k)), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_large_search_in_three_dimensions_matches_a_tree(dtype):
    """On a lattice, so that both are exact and there are many ties."""
    points = torch.randint(60, (30_000, 3), generator=torch.Generator().manual_seed(0)).to(dtype)
    tree = KDTree(points)
    assert_close(tp.knn(points, k=4).distances, torch.tensor(tree.query(points, 5)[0][:, 1:]).to(dtype))
    expected = tree.query_pairs(2, output_type="ndarray")
    assert (
        tp.radius_count(points, radius=2).tolist()
        == np.bincount(expected.flatten(), minlength=30_000).tolist()
    )
    assert listed(tp.radius_pairs(points, radius=2)) == sorted(map(tuple, expected.tolist()))


def test_ties_go_to_the_lower_index(backend):
    assert tp.knn(column(0), column(*[1, -1] * 20), 3).indices.tolist() == [[0, 1, 2]]


def test_self_is_excluded_among_duplicates(backend):
    points = column(1, 1, 1, 1)
    assert tp.knn(points).indices.flatten().tolist() == [1, 0, 0, 0]
    assert tp.knn(points, points).indices.flatten().tolist() == [0, 0, 0, 0]
    assert tp.knn(points, k=4).indices[0].tolist() == [1, 2, 3, -1]


def test_nan_comes_last_and_is_within_no_radius(backend):
    assert tp.knn(column(0), column(5, NAN, 1), 3).indices.tolist() == [[2, 0, 1]]
    assert tp.knn(column(1), column(5, NAN, 1), 3, "linear").indices.tolist() == [[0, 2, 1]]
    assert tp.radius_count(column(0), column(5, NAN, 1), radius=INF).tolist() == [2]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("metric", ["euclidean", "rbf"])
def test_a_radius_is_compared_with_the_distance_as_returned(dtype, metric, backend):
    x, y = torch.randn(1, 24).to(dtype), torch.randn(200, 24).to(dtype)
    distances = tp.knn(x, y, 200, metric).distances[0]
    for radius in distances[::17]:
        inside = int((distances <= radius if metric == "euclidean" else distances >= radius).sum())
        assert tp.radius_count(x, y, radius=radius, metric=metric).item() == inside
        assert (tp.knn(x, y, 200, metric, max_distance=radius.item()).indices >= 0).sum() == inside


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.floats(-7e4, 7e4, width=32) | st.sampled_from([1.0, -1.0, 2048.0]), st.booleans())
def test_the_threshold_is_the_last_float_that_rounds_to_the_radius(radius, is_half):
    dtype = torch.float16 if is_half else torch.bfloat16
    bound, rounded = (
        torch.tensor(largest_within(radius, dtype, torch.float32)),
        torch.tensor(radius).to(dtype),
    )
    assert bound.to(dtype) <= rounded
    assert rounded.isinf() or bound.nextafter(torch.tensor(INF)).to(dtype) > rounded


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 70), st.integers(0, 70), st.integers(0, 4), st.sampled_from(["reference", "native"]))
def test_searches_on_a_lattice_match_brute_force(rows, columns, radius, backend):
    generator = np.random.default_rng([rows, columns])
    x, y = (generator.integers(0, 6, (count, 2)).astype(np.float32) for count in (rows, columns))
    exact, k = cdist(x, y), min(columns, 5)
    inside = np.nonzero(exact <= radius)
    assert tp.knn(x, y, k, backend=backend).indices.tolist() == exact.argsort(stable=True)[:, :k].tolist()
    assert tp.radius_count(x, y, radius=radius, backend=backend).tolist() == (exact <= radius).sum(1).tolist()
    graph = tp.radius_graph(x, y, radius=radius, backend=backend)
    assert (graph.shape, graph.col_indices().tolist()) == (exact.shape, inside[1].tolist())
    assert_close(graph.values(), torch.tensor(exact[inside]).float())
    assert listed(tp.radius_pairs(x, y, radius=radius, backend=backend)) == list(zip(*inside, strict=True))


@pytest.mark.parametrize("metric", ["euclidean", untraceable])
def test_pairs_come_once_in_bounded_chunks(metric, backend, monkeypatch):
    monkeypatch.setattr(search, "PAIRS_PER_PASS", 1)
    points = torch.rand(60, 2, dtype=torch.float64)
    chunks = list(tp.radius_pairs(points, radius=0.3, metric=metric, max_pairs=7, chunk_size=25))
    assert all(0 < len(chunk.rows) <= 7 for chunk in chunks)
    assert listed(chunks) == sorted(KDTree(points).query_pairs(0.3))
    for rows, columns, distances in chunks:
        assert_close(distances, (points[rows] - points[columns]).norm(dim=-1))


def test_an_asymmetric_metric_gives_pairs_in_both_directions():
    histograms = torch.tensor([[0.5, 0.5], [1.0, 0.0]])
    assert listed(tp.radius_pairs(histograms, radius=1, metric="kl", backend="reference")) == [(1, 0)]


def test_each_query_may_have_its_own_filter(backend):
    x, y, allowed = torch.randn(6, 2), torch.randn(9, 2), torch.rand(6, 9) < 0.3
    distances, indices = torch.cdist(x, y).where(allowed, INF).topk(4, largest=False)
    assert_close(list(tp.knn(x, y, 4, mask=allowed)), [distances, indices.where(distances < INF, -1)])
    assert_close(tp.radius_count(x, y, radius=2, mask=allowed), ((torch.cdist(x, y) <= 2) & allowed).sum(-1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_ragged_batch_is_searched_item_by_item(metric, backend):
    lengths, padded = torch.tensor([7, 0, 4]), torch.full((3, 7, 2), NAN)
    items = [torch.randn(length, 2, requires_grad=True) for length in lengths]
    for place, item in enumerate(items):
        padded[place, : len(item)] = item
    distances, indices = tp.knn(padded, k=2, metric=metric, x1_lengths=lengths)
    graph = tp.radius_graph(padded, radius=1, metric=metric, x1_lengths=lengths)
    blocks = torch.zeros(3, 7, 7)
    for place in (0, 2):
        item, length = items[place], lengths[place]
        assert_close(
            (distances[place, :length], indices[place, :length]), tuple(tp.knn(item, None, 2, metric))
        )
        blocks[place, :length, :length] = tp.radius_graph(item, radius=1, metric=metric).to_dense()
    assert (indices[padded[..., 0].isnan()] == -1).all()
    assert_close(graph.to_dense(), torch.block_diag(*blocks))
    pairs = listed(tp.radius_pairs(padded, radius=1, metric=metric, x1_lengths=lengths))
    assert pairs == [tuple(pair) for pair in torch.block_diag(*blocks).triu().nonzero().tolist()]
    losses = graph.values().square().sum(), blocks.square().sum()
    assert_close(*(torch.autograd.grad(loss, items[::2], retain_graph=True) for loss in losses))


@pytest.mark.parametrize("metric", ["euclidean", untraceable])
def test_distances_are_differentiable(metric, backend):
    x, y = (torch.randn(count, 2, requires_grad=True) for count in (6, 9))
    exact, weights = torch.cdist(x, y), torch.randn(9, 2)
    near = exact * (exact <= 1.2)
    chunks = tp.radius_pairs(x, y, radius=1.2, metric=metric, max_pairs=4)
    for found, expected in (
        (tp.knn(x, y, 3, metric).distances, exact.topk(3, largest=False).values),
        (tp.radius_graph(x, y, radius=1.2, metric=metric).to_dense(), near),
        (torch.sparse.mm(tp.radius_graph(x, y, radius=1.2, metric=metric), weights), near @ weights),
        (torch.cat([chunk.distances for chunk in chunks]), exact[exact <= 1.2]),
    ):
        assert_close(
            *(torch.autograd.grad(r.square().sum(), (x, y), retain_graph=True) for r in (found, expected))
        )


def test_the_gradient_of_a_graph_stays_sparse():
    # The dense gradient would take 160 GB.
    x, y = torch.zeros(200_000, 1, requires_grad=True), torch.ones(200_000, 1)
    starts, columns = torch.arange(200_001), torch.arange(200_000)
    graph = search._Graph.apply((y - x)[:, 0], starts, columns, (200_000, 200_000))
    graph.values().sum().backward()
    assert (x.grad == -1).all()


def test_copies_of_one_row_exhaust_nothing(monkeypatch):
    monkeypatch.setattr(capacity, "memory_bytes", lambda _: 16 * 2**30)
    copies = torch.ones(1, 2).expand(50_000, 2)
    with pytest.raises(MemoryError, match=r"2,499,950,000 pairs .* 27.9 GiB.*radius_pairs"):
        tp.radius_graph(copies, radius=0, metric="manhattan")
    rows, columns, distances = next(tp.radius_pairs(copies, radius=0, metric="manhattan", max_pairs=60_000))
    assert (len(rows), rows[-1], columns[-1], distances.max()) == (60_000, 1, 10_002, 0)


def test_packed_bits_are_searched_as_they_are(backend):
    bits = torch.rand(40, 70) < 0.3
    exact = torch.tensor(cdist(bits[:5], bits, "jaccard")).float()
    packed = tp.pack_bits(bits)
    distances, indices = tp.knn(packed[:5], packed, 6, "jaccard")
    assert_close([distances, indices], [part[:, :6] for part in exact.sort(stable=True)], rtol=0, atol=0)
    assert_close(tp.knn(packed[:5], packed, 6, "tanimoto").indices, indices)
    # A ratio of counts that equals the radius is inside it.
    assert_close(tp.radius_count(packed[:5], packed, radius=0.75, metric="jaccard"), (exact <= 0.75).sum(-1))
    assert tp.knn(packed[:5], packed, 6, "jaccard", x2_lengths=3).indices.max() == 2


def test_haversine_across_the_date_line_and_the_poles(backend):
    angles = (torch.rand(300, 2, dtype=torch.float64) - 0.5) * torch.tensor([math.pi, 2 * math.pi])
    expected = BallTree(angles, metric="haversine").query(angles, 6)
    assert_close(
        list(tp.knn(angles, k=5, metric="haversine")), [torch.tensor(part[:, 1:]) for part in expected]
    )


X = torch.ones(3, 2)
MISTAKES = [
    (lambda: tp.knn(X, metric="seuclidean", x1_lengths=2), ValueError, "V is required with lengths"),
    (lambda: tp.knn(X.expand(2, 3, 2), x1_lengths=[1, 2, 3]), ValueError, "do not broadcast"),
    (lambda: tp.knn(X, k=4), ValueError, "k must be between"),
    (lambda: tp.knn(X, X[:2], exclude_self=True), ValueError, "exclude_self"),
    (lambda: tp.knn(X, max_distance=NAN), ValueError, "max_distance"),
    (lambda: tp.radius_count(X, radius=torch.ones(3)), TypeError, "radius must be one number"),
    (lambda: tp.radius_pairs(X, radius=1, max_pairs=0), ValueError, "max_pairs"),
    (lambda: tp.radius_pairs(X, radius="1"), TypeError, "radius"),
    (lambda: tp.radius_graph(X, radius=1, gamma=2), TypeError, "gamma"),
]


@pytest.mark.parametrize(("call", "kind", "message"), MISTAKES)
def test_mistakes_are_explained(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("metric", ["euclidean", untraceable])
@pytest.mark.parametrize("shape", [(4, 2), (2, 4, 2), (0, 2)])
def test_a_graph_without_edges_has_a_gradient_of_zero(backend, metric, shape):
    x = torch.randn(shape, requires_grad=True)
    tp.radius_graph(x, radius=1e-9, metric=metric).values().sum().backward()
    assert_close(x.grad, torch.zeros(shape))


def test_the_default_device_does_not_concern_samples_on_the_cpu():
    points = np.random.default_rng(0).random((2, 4200, 2), dtype=np.float32)
    with torch.device("meta"):
        indices = tp.knn(points).indices
    assert indices[1, :, 0].tolist() == KDTree(points[1]).query(points[1], 2)[1][:, 1].tolist()


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64], ids=str)
def test_gradients_towards_unsigned_candidates(dtype):
    x, y = torch.rand(2, 2, 5, dtype=torch.float64, requires_grad=True), torch.randint(60_000, (900, 5))
    found, expected = (
        tp.knn(x, y.to(dtype), 3).distances,
        torch.cdist(x, y.double()).topk(3, largest=False)[0],
    )
    assert_close(*(torch.autograd.grad(values.sum(), x) for values in (found, expected)))


@pytest.mark.parametrize("batch", [(), (2,)])
def test_gradients_of_a_few_neighbours_among_many(batch, backend):
    y = torch.rand(700, 3, dtype=torch.float64, requires_grad=True)
    x = (y[:1].detach() + torch.rand(*batch, 3, 3, dtype=torch.float64) / 50).requires_grad_()
    mask = torch.ones(3, 700, dtype=torch.bool)
    mask[1, 2:] = False
    entries = (x[..., None, :] - y).norm(dim=-1)
    expected = entries.masked_fill(~mask, INF).topk(3, largest=False).values
    for _ in range(3):
        found = tp.knn(x, y, 3, mask=mask).distances
        assert_close(found, expected)
        totals = (t.nan_to_num(posinf=0).square().sum() for t in (found, expected))
        assert_close(*(torch.autograd.grad(total, (x, y), retain_graph=True) for total in totals))
