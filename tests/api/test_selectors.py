import numpy as np
import pytest
import torch
from scipy.spatial import distance as sp
from sklearn.metrics import pairwise as sk
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.api import neighbor_masks
from torchpairwise.backends.reference import condensed_pairs

X, Y = torch.rand(2, 5, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


def test_each_selector_and_its_default():
    distances, kernel = torch.cdist(X, Y), torch.from_numpy(sk.rbf_kernel(X, Y))
    for function in (tp.compare, tp.cdist, tp.pairwise_distances):
        assert_close(function(X, Y), distances)
    assert_close(tp.paired_distances(X, Y), distances.diagonal())
    assert_close(tp.single_comparison(X[0], Y), distances[0])
    assert_close(tp.pdist(X, p=3), torch.pdist(X, 3))
    assert_close(tp.condensed_distances(X), torch.pdist(X))
    assert_close(tp.pairwise_kernels(X, Y), kernel)
    assert_close(tp.paired_kernels(X, Y), kernel.diagonal())
    assert_close(tp.condensed_kernels(X, gamma=2), torch.exp(-2 * torch.pdist(X).square()))


def test_a_shared_key_is_a_distance_as_metric_and_a_similarity_as_kernel():
    similarity = torch.from_numpy(sk.cosine_similarity(X, Y))
    assert_close(tp.compare(X, Y, "cosine"), 1 - similarity)
    assert_close(tp.pairwise_kernels(X, Y, "cosine"), similarity)
    assert_close(tp.compare(X, Y, "cosine_kernel"), similarity)
    assert_close(tp.compare(X, Y, tp.cosine_similarity), similarity)
    assert_close(tp.compare(X, Y, "bhattacharyya"), -tp.pairwise_kernels(X, Y, "bhattacharyya").log())


def test_options_that_are_none_are_dropped():
    assert_close(tp.cdist(X, Y, "minkowski", p=None, V=None), torch.cdist(X, Y))


def test_list_comparisons():
    listed = tp.list_comparisons(family="vector")
    assert [info.name for info in listed] == sorted(info.name for info in listed)
    assert len(tp.list_comparisons(family="vector", role="kernel")) == 14
    kl = next(info for info in listed if info.name == "kl_divergences")
    assert kl[1:] == (
        "vector",
        ("x",),
        ("all_pairs", "paired", "single"),
        ("base",),
        False,
        True,
        ("kl", "kl_distances"),
        "distance",
        (1,),
    )


def test_compare_at_indexes_like_a_tensor():
    batch, dense = torch.stack([X, Y]), torch.cdist(torch.stack([X, Y]), Y)
    rows, columns = torch.tensor([-1, 0, 3], dtype=torch.int32), np.array([2, -5, 2])
    assert_close(tp.compare_at(batch, Y, rows, columns), dense[:, rows, columns])
    assert_close(tp.compare_at(X, Y, torch.arange(5)[:, None], [[1, 2]]), dense[0, :, 1:3])
    assert_close(tp.compare_at(X, Y, 4, -2), dense[0, 4, -2])
    assert tp.compare_at(X, Y, [], []).shape == (0,)


def test_numpy_arrays_strides_and_dtypes(tmp_path):
    np.save(tmp_path / "x.npy", X.numpy())
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    with tp.backend("native"):
        assert_close(tp.cdist(mapped, Y.numpy()[::-1]), torch.cdist(X, Y.flip(0)))
        assert_close(tp.cdist(X.T.contiguous().T, Y), torch.cdist(X, Y))
    assert tp.cdist(X.float(), Y).dtype == torch.float64
    assert tp.cdist(X.half(), Y.half()).dtype == torch.float16
    assert tp.cdist(X.long(), Y.int()).dtype == torch.get_default_dtype()
    assert tp.rbf_kernel(X.float(), gamma=torch.tensor(1.0, dtype=torch.float64)).dtype == torch.float32


@pytest.mark.parametrize("mode", ["all_pairs", "paired", "condensed", "single"])
@pytest.mark.parametrize(
    "function",
    [lambda a, b, p: (a - b).abs().pow(p).sum(), lambda a, b, p: (a - b).abs().pow(p).cumsum(0)[-1]],
    ids=["traced", "tiled"],
)
def test_a_plain_function_in_every_mode(function, mode):
    x, y = X.clone().requires_grad_(), None if mode == "condensed" else Y
    found, expected = tp.compare(x, y, function, mode=mode, p=2), tp.compare(x, y, "sqeuclidean", mode=mode)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(result.sum(), x) for result in (found, expected)))


def test_selectors_compile_whole():
    def function(x):
        listed = tp.compare_at(x, None, torch.tensor([0, -1]), torch.tensor([1, 1]), "rbf", gamma=0.3)
        own = tp.pdist(x, lambda a, b: (a - b).abs().sum() * 0.3)
        return (
            tp.pdist(x, p=3),
            tp.single_comparison(x[0], x[1], "cosine"),
            listed,
            own,
            tp.k_neighbors_mask(x),
        )

    assert_close(torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")(X), function(X))


POINTS = torch.tensor([[0.0], [1], [-1], [1], [5]])


def test_k_neighbors_mask():
    assert tp.k_neighbors_mask(POINTS, k=2).nonzero()[:, 1].view(5, 2).tolist() == [
        [1, 2],
        [0, 3],
        [0, 1],
        [0, 1],
        [1, 3],
    ]
    assert tp.k_neighbors_mask(POINTS, POINTS).int().argmax(-1).tolist() == [0, 1, 2, 1, 4]
    assert torch.equal(tp.k_neighbors_mask(POINTS, k=4), ~torch.eye(5, dtype=torch.bool))
    nearest = torch.from_numpy(sp.cdist(X, Y, "cityblock").argmin(-1))
    assert torch.equal(tp.k_neighbors_mask(X[None], Y, metric="l1")[0], nearest[:, None] == torch.arange(5))


@pytest.mark.parametrize("metric", ["euclidean", "snr", "chamfer"])
@pytest.mark.parametrize("is_self", [True, False])
def test_a_large_radius_mask_comes_in_bands(metric, is_self, monkeypatch):
    x, y = torch.rand(2, 2, 11, *[4] * (metric == "chamfer"), 3, generator=torch.Generator().manual_seed(0))
    entries = tp.compare(x, None if is_self else y, metric)
    limit = entries.unique()[100:102].mean().item()
    monkeypatch.setattr(neighbor_masks, "BAND_ENTRIES", 70)
    assert torch.equal(tp.radius_neighbors_mask(x, x if is_self else y, limit, metric), entries <= limit)


def test_radius_neighbors_mask():
    within = (POINTS - POINTS.T).abs() <= 1
    assert torch.equal(tp.radius_neighbors_mask(POINTS, POINTS, 1), within)
    assert torch.equal(tp.radius_neighbors_mask(POINTS, None, 1, exclude_self=False), within)
    assert torch.equal(tp.radius_neighbors_mask(POINTS, epsilon=1), within.fill_diagonal_(False))
    assert tp.radius_neighbors_mask(POINTS).nonzero().tolist() == [[1, 3], [3, 1]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: tp.compare(X, Y, "euclidian"),
            ValueError,
            "unknown metric 'euclidian'. Did you mean 'euclidean'",
        ),
        (lambda: tp.pairwise_kernels(X, Y, "RBF"), ValueError, "unknown kernel 'RBF'. Did you mean 'rbf'"),
        (lambda: tp.compare(X, Y, 2), TypeError, "a name or a function .* write p=2"),
        (lambda: tp.compare(X, "cosine"), TypeError, "metric='cosine'"),
        (lambda: tp.compare(X, Y, "rbf", gama=1), TypeError, "no option 'gama'. Did you mean 'gamma'"),
        (lambda: tp.compare(X, Y, "seuclidean", v=X[0]), TypeError, "Did you mean 'V'"),
        (lambda: tp.compare(X, Y, mode="pared"), ValueError, "Did you mean 'paired'"),
        (lambda: tp.compare(X, mode="paired"), ValueError, "needs x2"),
        (lambda: tp.compare(X, Y, mode="condensed"), ValueError, "takes no x2"),
        (lambda: tp.paired_distances(X, Y[:1]), ValueError, "got 5 and 1"),
        (lambda: tp.cdist(X, Y, "rbf"), ValueError, "must be a distance, but rbf_kernel is a kernel"),
        (lambda: tp.paired_kernels(X, Y, "l1"), ValueError, "must be a kernel"),
        (lambda: tp.cdist(X[0], Y), ValueError, r"use x1\[None\]"),
        (lambda: tp.cdist(X[:, :0]), ValueError, "at least one feature"),
        (lambda: tp.cdist(X, Y[:, :2]), ValueError, r"\[5, 6\] and \[5, 2\]"),
        (lambda: tp.cdist(X.expand(2, 5, 6), Y.expand(3, 5, 6)), ValueError, "do not broadcast"),
        (lambda: tp.periodic_kernel(X.expand(2, 5, 6), period=Y), ValueError, "do not broadcast"),
        (lambda: tp.cdist(X, Y.to("meta")), ValueError, "one device"),
        (lambda: tp.cdist(X.tolist()), TypeError, "x1 must be a tensor"),
        (lambda: tp.cdist(X, w=Y[0, :2]), ValueError, r"w must be \[..., 6\]"),
        (lambda: tp.polynomial_kernel(X, degree=2.5), TypeError, "degree must be an integer"),
        (lambda: tp.rbf_kernel(X, gamma=1, length_scale=1), TypeError, "not both"),
        (lambda: tp.compare_at(X, Y, [5], [0]), ValueError, "beyond"),
        (lambda: tp.compare_at(X, Y, [0], [-6]), ValueError, "beyond"),
        (lambda: tp.compare_at(X, Y, [5], [0], lambda a, b: a.median()), ValueError, "beyond"),
        (lambda: tp.compare_at(X, Y, [0.5], [0]), TypeError, "rows must hold integers"),
        (lambda: tp.compare_at(X, Y, [0, 1], [0, 1, 2]), ValueError, "as many pairs"),
        (lambda: tp.k_neighbors_mask(X, k=5), ValueError, "k must be at most 4"),
        (lambda: tp.k_neighbors_mask(X, metric="linear"), ValueError, "must be a distance"),
        (lambda: tp.radius_neighbors_mask(X, epsilon=-1), ValueError, "epsilon must be at least 0"),
        (lambda: tp.radius_neighbors_mask(X, Y[:2], exclude_self=True), ValueError, "as many rows"),
        (lambda: tp.list_comparisons(role="kernels"), ValueError, "Did you mean 'kernel'"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tp.cdist(np.ma.masked_greater(X.numpy(), 0.5)), TypeError, "x1 is a masked array"),
        (lambda: tp.cdist(X, Y.numpy().astype(object)), TypeError, "x2 must hold numbers"),
        (lambda: tp.masks.same_group(np.array(["a", "b"])), TypeError, "labels must hold numbers"),
        (lambda: tp.knn(X, 3), TypeError, "got 3; without x2, pass the rest by keyword"),
        (lambda: tp.pairwise_kernels(X, metric="linear"), TypeError, "write kernel='linear'"),
        (lambda: tp.cdist(X, Y, mode="paired"), TypeError, "fixed mode 'all_pairs'"),
        (lambda: tp.cdist(X, Y, sp.cosine), TypeError, "must work under torch.vmap"),
        (lambda: tp.cdist(X, Y, lambda a, b: max(a[0], b[0])), TypeError, "must work under torch.vmap"),
        (lambda: tp.lazy(X).take([0.5], None), TypeError, "rows must hold integers"),
        (lambda: tp.rbf_kernel(X, gamma="scale"), TypeError, "gamma must be a number or a tensor"),
        (lambda: tp.compare(X, metric=lambda a, b: None), ValueError, "one number for two samples, got None"),
    ],
)
def test_common_slips_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_last_condensed_pair_is_beyond_32_bits():
    last = torch.tensor([tp.pdist(torch.empty(65537, 1, device="meta")).numel() - 1])
    assert last.item() == 2_147_516_415
    assert [index.item() for index in condensed_pairs(last, 65537)] == [65535, 65536]
