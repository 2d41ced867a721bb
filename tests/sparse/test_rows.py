import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.backends.cpu.sparse import sweep
from torchpairwise.sparse import portable

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS. tensor support|invariant checks)")

WITHOUT_SPARSE_FORM = {
    "chebyshev_distances",
    "haversine_distances",
    "mahalanobis_distances",
    "wasserstein_1d_distances",
}
NEED_MORE = {"aitchison_distances", "itakura_saito_divergences", "seuclidean_distances"}
VECTOR_METRICS = {info.name for info in tp.list_comparisons(family="vector")}


@pytest.fixture(params=["native", "reference"])
def backend(request):
    with tp.backend(request.param):
        yield


def scattered(*shape, share=0.25, dtype=torch.float64):
    return torch.rand(shape, dtype=dtype) * (torch.rand(shape) < share)


def histograms():
    """With an equal pair, a nearly equal pair and a full row."""
    x, y = scattered(7, 30), scattered(19, 30)
    x[:, 0] += x.sum(1) == 0
    y[:, 1] += y.sum(1) == 0
    y[3], y[4], y[5] = x[2], x[1] * (1 + 1e-3 * torch.rand(30)), 1 + torch.rand(30)
    return x, y


def densely(x, y, metric, **options):
    with tp.backend("reference"):
        return tp.compare(x, y, metric, **options)


def assert_agree(found, expected):
    tolerance = 1e-10 if expected.dtype == torch.float64 else 1e-5
    assert_close(found, expected, rtol=tolerance, atol=tolerance * 1e-3, equal_nan=True)


@pytest.mark.parametrize("metric", sorted(VECTOR_METRICS - WITHOUT_SPARSE_FORM - NEED_MORE))
def test_every_metric_matches_its_dense_form(metric, backend):
    x, y = histograms()
    assert_agree(tp.compare(x.to_sparse(), y.to_sparse_csr(), metric), densely(x, y, metric))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "correlation", "canberra", "jaccard"])
def test_scipy_matrices_against_scipy(metric):
    x, y = (x.numpy() * np.resize([1, -1], 30) for x in histograms())
    found = tp.cdist(scipy.sparse.csr_matrix(x), scipy.sparse.coo_array(y), metric)
    assert_agree(found, torch.from_numpy(cdist(x, y, metric)).to(found.dtype))


def lorentzian(x, y, scale):
    return ((x - y).abs() / scale).log1p().sum()


WEIGHTS = torch.linspace(0, 2, 30, dtype=torch.float64)
OPTIONS = [
    ("euclidean", {"w": WEIGHTS}),
    ("cosine", {"w": WEIGHTS}),
    ("seuclidean", {"V": WEIGHTS + 1}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 0}),
    ("minkowski", {"p": torch.tensor(1.5, dtype=torch.float64)}),
    ("rbf", {"length_scale": WEIGHTS + 1}),
    ("polynomial", {"gamma": 0.3, "degree": 2}),
    (lorentzian, {"scale": 3.0}),
]


@pytest.mark.parametrize(("metric", "options"), OPTIONS, ids=lambda x: getattr(x, "__name__", str(x)[:12]))
def test_options_and_empty_rows(metric, options, backend):
    x, y = histograms()
    x[0] = y[0] = 0
    assert_agree(tp.compare(x.to_sparse(), y, metric, **options), densely(x, y, metric, **options))


@pytest.mark.parametrize("metric", ["yule", "jaccard", "hamming"])
def test_weighted_truths(metric, backend):
    x, y = (x != 0 for x in histograms())
    assert_agree(
        tp.compare(x.to_sparse(), y.to_sparse(), metric, w=WEIGHTS), densely(x, y, metric, w=WEIGHTS)
    )


def test_hamming_tells_large_labels_apart():
    labels = torch.tensor([[2**60, 0, 5, 0], [2**60 + 1, 0, 5, 1]]).to_sparse()
    assert tp.hamming_distances(labels)[0].tolist() == [0, 0.5]


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "cosine", "correlation", "tanimoto", "hellinger"]
)
def test_gradients_are_the_dense_ones_on_the_pattern(metric):
    dense = [x.requires_grad_() for x in histograms()]
    sparse = [
        dense[0].detach().to_sparse().requires_grad_(),
        dense[1].detach().to_sparse_csr().requires_grad_(),
    ]
    incoming = torch.randn(7, 19, dtype=torch.float64)
    densely(*dense, metric).backward(incoming)
    with tp.backend("native" if metric == "cosine" else "reference"):
        tp.compare(*sparse, metric).backward(incoming)
    for ours, reference in zip(sparse, dense, strict=True):
        assert ours.grad.layout == ours.layout
        assert_close(ours.grad.to_dense(), reference.grad * (reference != 0), rtol=1e-8, atol=1e-9)


def test_second_derivatives_of_a_lazy_product_and_a_search(monkeypatch):
    monkeypatch.setattr(portable, "MOST_ENTRIES", 40)
    rows, queries = tp.sparse.stack(scattered(6, 9, share=0.5).to_sparse()), scattered(3, 9)

    def consumed(values, queries, gamma):
        x = rows.with_values(values)
        product = tp.lazy(x, None, "rbf", gamma=gamma) @ torch.arange(6.0, dtype=torch.float64)
        return torch.cat([product, tp.knn(queries, x, 2).distances.flatten()])

    inputs = [x.clone().requires_grad_() for x in (rows.values, queries, torch.tensor(0.7).double())]
    with tp.backend("reference"):
        assert torch.autograd.gradcheck(consumed, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(consumed, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_equal_and_nearly_equal_rows_far_from_the_origin(metric, dtype, backend):
    x = torch.zeros(26, 500, dtype=dtype)
    x[:, ::7] = 30000.7 if dtype == torch.float32 else 1.7e9 + 0.7
    x[:, 7] += torch.arange(26)
    found = tp.compare(x.to_sparse(), None, metric)
    assert found.equal((x[:, 7, None] - x[:, 7]).abs())
    assert tp.knn(x.to_sparse(), k=2, metric=metric).indices[5].tolist() == [4, 6]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan"])
def test_a_self_comparison_is_exactly_symmetric(metric, backend):
    found = tp.compare(scattered(40, 50).to_sparse(), None, metric)
    assert found.equal(found.T)
    assert not found.diagonal().any()


def test_extreme_values_reach_only_their_own_rows(backend):
    x = torch.tensor(
        [[3e200, 4e200, 0], [3e-200, 4e-200, 0], [0, 0, torch.nan], [0, 0, torch.inf], [0, 0, 0], [0, 1, 2]],
        dtype=torch.float64,
    )
    for metric in ("euclidean", "cosine", "linear"):
        assert_close(
            tp.compare(x.to_sparse(), None, metric),
            densely(x, None, metric),
            equal_nan=True,
            atol=0,
            rtol=1e-12,
        )
    found = tp.knn(torch.zeros(1, 1).to_sparse(), torch.tensor([[5], [torch.nan], [1]]).to_sparse(), 3)
    assert found.indices.tolist() == [[2, 0, 1]]


def assert_searches_match_all_pairs(x, y, metric, k, **masks):
    """Bit for bit, since a radius is compared with a distance as it is returned."""
    entries, sign = tp.compare(x, y, metric), -1 if metric in ("cosine_similarity", "rbf") else 1
    matrix = tp.as_lazy(sign * entries)
    values, indices = matrix.topk(k, largest=False, exclude_self=y is None, **masks)
    found = tp.knn(x, y, k, metric, **masks)
    assert found.indices.equal(indices)
    assert found.distances.equal(sign * values)
    radius = found.distances[found.indices >= 0].median().nan_to_num(0).item()
    within = (matrix <= sign * radius).masked(masks.get("mask", matrix.eq(matrix))).to_dense()
    within = within.fill_diagonal_(False) if y is None else within
    assert tp.radius_count(x, y, radius=radius, metric=metric, **masks).equal(within.sum(1))
    graph = tp.radius_graph(x, y, radius=radius, metric=metric, **masks)
    assert graph.col_indices().equal(within.nonzero()[:, 1])
    assert graph.values().equal(entries[within])


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard", "cosine_similarity", "rbf"])
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(40, 700), st.sampled_from([0.001, 0.005, 0.02, 0.3]), st.integers(1, 30), st.booleans())
def test_searches_pass_over_nothing(metric, count, share, k, with_ties):
    torch.manual_seed(count)
    x = scattered(count, 400, share=share, dtype=torch.float32) * torch.randn(count, 400)
    x = x.mul(2).round() if with_ties else x
    assert_searches_match_all_pairs(x.to_sparse_csr(), None, metric, k)


@pytest.mark.parametrize("kind", ["groups", "band", "tensor"])
def test_searches_take_masks(kind):
    x, y = (scattered(count, 300, share=0.01).to_sparse() for count in (50, 200))
    mask = {
        "groups": tp.masks.same_group(torch.arange(50) % 40, torch.arange(200) % 50),
        "band": tp.masks.band(1, 2),
        "tensor": torch.rand(50, 200) < 0.02,
    }[kind]
    assert_searches_match_all_pairs(x, y, "euclidean", 5, mask=mask)


def test_rows_that_share_nothing_are_neighbours_in_order(backend):
    x = (torch.eye(200) * torch.rand(200)).to_sparse()
    distances, indices = tp.knn(x, k=3, metric="cosine")
    assert distances.eq(1).all()
    assert indices[[0, 1, 199]].tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 2]]


@pytest.mark.parametrize("features", [10**6, 2**50])
def test_cost_does_not_follow_the_features(features, backend):
    x = scattered(300, 40)
    rows, columns = x.nonzero().T
    wide = torch.sparse_coo_tensor(
        torch.stack([rows, columns * (features // 40)]), x[x != 0], (300, features)
    )
    assert_agree(
        tp.knn(wide, k=3).distances, densely(x, None, "euclidean").topk(4, largest=False).values[:, 1:]
    )
    assert_agree(tp.hamming_distances(wide) * features, densely(x, None, "hamming") * 40)


def test_a_search_of_more_than_two_billion_pairs():
    count = 50_000
    x = torch.sparse_coo_tensor(
        torch.stack([torch.arange(count), torch.arange(count) // 2]), torch.ones(count)
    )
    assert tp.knn(x, k=2, metric="cosine").indices[-2:].tolist() == [[count - 1, 0], [count - 2, 0]]


def test_back_ends_take_their_own_paths(monkeypatch):
    x = scattered(5, 8).to_sparse()
    with monkeypatch.context() as patch:
        patch.delattr(portable, "block")
        native = tp.knn(x)
    monkeypatch.delattr(sweep, "sweep_kernel")
    with tp.backend("reference"):
        assert_close(tp.knn(x), native)


@pytest.mark.parametrize("chunk_size", [None, 4])
def test_lazy_consumers(chunk_size, backend):
    x, y = histograms()
    matrix, dense = tp.lazy(x.to_sparse(), y.to_sparse(), "snr", chunk_size=chunk_size), densely(x, y, "snr")
    values, picked = torch.randn(19, 6, dtype=torch.float64), torch.tensor([5, 0, 5])
    assert_agree(matrix @ values, dense @ values)
    assert_agree(matrix.mT.to_dense(), dense.T)
    assert_agree((matrix * matrix).sum(-2), dense.square().sum(0))
    assert_agree(matrix.topk(2).values, dense.topk(2).values)
    assert_agree(matrix.block(picked, picked), dense[picked][:, picked])
    assert_agree(matrix.diagonal(), dense.diagonal())


def test_a_lazy_matrix_sees_its_values_change():
    x = torch.eye(2).to_sparse_csr()
    matrix = tp.lazy(x, None, "linear")
    assert matrix.sum() == 2
    x.values().mul_(3)
    assert matrix.sum() == 18


def test_kernel_ridge_on_sparse_rows():
    x, targets = scattered(30, 50), torch.randn(30, dtype=torch.float64)
    matrix = tp.lazy(x.to_sparse(), None, "rbf", gamma=0.5)
    with tp.backend("reference"):
        found = tp.linalg.cg(matrix + tp.eye_like(matrix), targets, rtol=1e-10).solution
    assert_close(found, torch.linalg.solve(densely(x, None, "rbf", gamma=0.5) + torch.eye(30), targets))


def test_modes_and_batches(backend):
    x, y = scattered(2, 5, 12), scattered(5, 12)
    x[1, 2] = 0
    for mode, other in (("all_pairs", y), ("all_pairs", None), ("paired", y), ("condensed", None)):
        found = tp.compare(x.to_sparse(), other if other is None else other.to_sparse(), "cosine", mode=mode)
        assert_agree(found, densely(x, other, "cosine", mode=mode))
    assert_agree(
        tp.knn(x.to_sparse(), y, 2).distances, densely(x, y, "euclidean").topk(2, largest=False).values
    )


def test_batched_searches_match_each_item():
    x, y = scattered(3, 20, 90, share=0.03), scattered(3, 70, 90, share=0.03)
    x[1] += 5
    for other in (y, y[0]):
        sides = x.to_sparse(), other.to_sparse()
        entries = tp.euclidean_distances(*sides)
        assert_agree(entries, densely(x, other, "euclidean"))
        assert tp.knn(*sides, 4).indices.equal(entries.argsort(stable=True)[..., :4])
        graph = tp.radius_graph(*sides, radius=0.9)
        assert graph.to_dense().equal(torch.block_diag(*entries.where(entries <= 0.9, 0)))


def test_long_flat_rows_keep_float64_accuracy():
    count = 400_000
    x = torch.tensor([[0.1], [0.17]], dtype=torch.float64).expand(2, count).to_sparse()
    found = tp.linear_kernel(x)[0, 1], tp.sqeuclidean_distances(x)[0, 1]
    assert found == pytest.approx((0.1 * 0.17 * count, (0.17 - 0.1) ** 2 * count), rel=1e-12)


@pytest.mark.parametrize("shapes", [(0, 3), (3, 0), (3, 3)], ids=str)
def test_no_rows_or_no_entries(shapes, backend):
    x, y = (torch.zeros(count, 5).to_sparse() for count in shapes)
    assert tp.euclidean_distances(x, y).equal(torch.zeros(shapes))
    assert tp.radius_count(x, y, radius=1).tolist() == [shapes[1]] * shapes[0]


@pytest.mark.parametrize("metric", [*sorted(WITHOUT_SPARSE_FORM), lambda x, y: x.sort().values @ y])
def test_other_metrics_list_those_that_work(metric):
    with pytest.raises(ValueError, match=r"takes no sparse rows.* cosine, .* jaccard, .* manhattan"):
        tp.compare(torch.sparse_coo_tensor([[0], [0]], [1.0], (2, 10**6)), None, metric)


def test_bad_input_raises(backend):
    x = torch.tensor([[1.0, -1, 0], [0, 1, 0]]).to_sparse()
    outside = torch.sparse_coo_tensor([[0], [3]], [1.0], (2, 3), check_invariants=False)
    for message, call in [
        ("x2 has the index 3", lambda: tp.knn(x, outside)),
        ("as many features", lambda: tp.knn(x, torch.eye(4))),
        ("negative value", lambda: tp.hellinger_distances(x)),
        ("zero or negative", lambda: tp.aitchison_distances(x.abs())),
        ("values of w", lambda: tp.euclidean_distances(x, w=torch.tensor([1.0, 1, -1]))),
        ("V is not estimated", lambda: tp.seuclidean_distances(x)),
        ("with these options", lambda: tp.minkowski_distances(x, p=torch.inf)),
        ("no batch axes", lambda: tp.rbf_kernel(x, gamma=torch.ones(2))),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
