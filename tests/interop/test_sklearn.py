import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from torchpairwise.interop.sklearn import NeighborsTransformer

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.random((80, 5)), RANDOM.random((17, 5))

# An inefficiency that scikit-learn notices in our graphs is a fault.
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")


@parametrize_with_checks([NeighborsTransformer(), NeighborsTransformer(radius=1.0)])
def test_estimator_checks(estimator, check):
    check(estimator)


def assert_same_graph(ours, theirs):
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, atol=1e-12)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize(
    ("original", "options"),
    [
        (KNeighborsTransformer, {}),
        (KNeighborsTransformer, {"n_neighbors": 3, "p": 1, "n_jobs": 1, "algorithm": "kd_tree"}),
        (KNeighborsTransformer, {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 6)}}),
        (RadiusNeighborsTransformer, {"radius": 0.45}),
    ],
)
def test_is_a_drop_in(original, options, mode):
    ours, theirs = NeighborsTransformer(mode=mode, **options), original(mode=mode, **options)
    pairs = [
        (ours.fit_transform(X), theirs.fit_transform(X)),
        (ours.transform(QUERIES), theirs.transform(QUERIES)),
    ]
    for found, expected in pairs:
        if mode == "connectivity":
            found, expected = found.sorted_indices(), expected.sorted_indices()
        assert_same_graph(found, expected)
    assert ours.get_feature_names_out()[-1] == "neighborstransformer79"


@pytest.mark.parametrize("queries", [None, QUERIES])
def test_queries_match_nearest_neighbors(queries):
    ours, theirs = NeighborsTransformer().fit(X), NearestNeighbors().fit(X)
    assert_allclose(ours.kneighbors(queries, 7), theirs.kneighbors(queries, 7))
    found, expected = (index.radius_neighbors(queries, 0.4, sort_results=True) for index in (ours, theirs))
    for part, reference in zip(found, expected, strict=True):
        assert list(map(len, part)) == list(map(len, reference))
        assert_allclose(np.concatenate(part), np.concatenate(reference))


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_sparse_samples_give_the_graph_of_the_dense_ones(metric):
    fitted, queries = (np.where(points > 0.3, points, 0) for points in (X, QUERIES))
    for original, options in ((KNeighborsTransformer, {}), (RadiusNeighborsTransformer, {"radius": 0.4})):
        ours = NeighborsTransformer(metric=metric, **options).fit(scipy.sparse.coo_array(fitted))
        expected = original(metric=metric, **options).fit(fitted).transform(queries)
        for given in (queries, scipy.sparse.csr_matrix(queries)):
            assert_allclose(ours.transform(given).toarray(), expected.toarray(), atol=1e-12)


def test_dbscan():
    points = make_blobs(200, 5, centers=4, random_state=0)[0]
    pipeline = make_pipeline(NeighborsTransformer(radius=1.8), DBSCAN(1.8, metric="precomputed"))
    expected = DBSCAN(1.8).fit_predict(points)
    assert set(expected) >= {-1, 0, 1, 2, 3}
    assert_array_equal(pipeline.fit_predict(points), expected)


def test_a_radius_query_needs_a_radius():
    with pytest.raises(ValueError, match="radius is required"):
        NeighborsTransformer().fit(X).radius_neighbors(QUERIES)


def test_tsne():
    settings = {"perplexity": 5, "max_iter": 250, "init": "random", "random_state": 0}
    pipeline = make_pipeline(NeighborsTransformer(n_neighbors=16), TSNE(metric="precomputed", **settings))
    assert_allclose(pipeline.fit_transform(X), TSNE(**settings).fit_transform(X), rtol=1e-5)


def test_isomap():
    pipeline = make_pipeline(NeighborsTransformer(n_neighbors=8), Isomap(n_neighbors=8, metric="precomputed"))
    plain = Isomap(n_neighbors=8)
    assert_allclose(pipeline.fit_transform(X), plain.fit_transform(X), atol=1e-9)
    assert_allclose(pipeline.transform(QUERIES), plain.transform(QUERIES), atol=1e-9)


@pytest.mark.parametrize("dtype", [bool, np.float32])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_ratio_of_counts_on_the_radius_is_within_it(dtype, store):
    bits = X < 0.5
    graph = NeighborsTransformer(radius=0.2, metric="hamming").fit_transform(store(bits.astype(dtype)))
    assert graph.data.max() == 0.2
    assert graph.nnz == (cdist(bits, bits, "hamming") <= 0.2).sum()


def test_nearest_by_a_similarity_is_largest():
    expected = np.sort(QUERIES @ X.T)[:, ::-1]
    graph = NeighborsTransformer(n_neighbors=2, metric="linear").fit(X).transform(QUERIES)
    assert_allclose(graph.data, expected[:, :3].ravel())
    graph = NeighborsTransformer(radius=1.5, metric="linear").fit(X).transform(QUERIES)
    assert_allclose(graph.data, expected[expected >= 1.5])


def test_own_function_and_missing_values():
    found = NeighborsTransformer(metric=lambda a, b: (a - b).abs().sum()).fit(X).kneighbors(QUERIES)[0]
    assert_allclose(found, np.sort(cdist(QUERIES, X, "cityblock"))[:, :5])
    holed = np.where(X < 0.1, np.nan, X)
    found = NeighborsTransformer(metric="nan_euclidean").fit(holed).kneighbors(QUERIES)[0]
    assert_allclose(found, np.sort(nan_euclidean_distances(QUERIES, holed))[:, :5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 3, "radius": 1.0}, "not both"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 80}, "81 neighbours are needed"),
        ({"radius": -1.0}, "radius"),
        ({"mode": "distances"}, "mode"),
        ({"metric": "precomputed"}, "nothing to compute"),
        ({"metric": "euclidian"}, "Did you mean"),
        ({"metric": "mahalanobis"}, "VI is required"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        NeighborsTransformer(**options).fit_transform(X)
