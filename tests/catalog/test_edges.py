"""The documented value of each entry at the edge of its domain, and the error beyond it."""

import math
from math import inf, nan

import pytest
import torch
from scipy.spatial import distance as sp
from torch import tensor
from torch.func import hessian
from torch.testing import assert_close

import torchpairwise as tp

ZERO, LEFT, RIGHT, BOTH = [0.0, 0], [2.0, 0], [0.0, 3], [1.0, 1]
ALL_FALSE = {"hamming": 0, "jaccard": 0, "dice": nan, "yule": 0, "rogerstanimoto": 0, "russellrao": 1}
ALL_FALSE |= {"sokalsneath": nan, "sokalmichener": 0, "kulczynski1": nan, "kulsinski": 1}
DISJOINT = {"hellinger": 1, "bhattacharyya": inf, "total_variation": 1, "fisher_rao": math.pi, "kl": inf}
DISJOINT |= {
    "triangular_discrimination": 2,
    "jensenshannon": math.sqrt(math.log(2)),
    "bhattacharyya_kernel": 0,
}
BOTH_ZERO = {"canberra": 0, "braycurtis": nan, "clark": 0, "soergel": 0, "ruzicka": 0, "additive_chi2": 0}
BOTH_ZERO |= {"chi2": 1, "tanimoto": 1, "cosine": 1, "cosine_similarity": 0, "snr": nan}
EDGES = [
    *((metric, ZERO, ZERO, {}, value) for metric, value in (ALL_FALSE | BOTH_ZERO).items()),
    *((metric, LEFT, RIGHT, {}, value) for metric, value in DISJOINT.items()),
    *(
        (metric, LEFT, BOTH, {"w": torch.zeros(2)}, 0)
        for metric in "l1 l2 linf lp sqeuclidean canberra".split()
    ),
    ("cosine", ZERO, BOTH, {}, 1),
    ("correlation", [0.1, 0.1, 0.1], [1.0, 2, 4], {}, nan),
    ("correlation", [0.1, 0.1, 5], [1.0, 2, 4], {"w": tensor([0.3, 0.7, 0])}, nan),
    ("snr", BOTH, LEFT, {}, inf),
    ("braycurtis", BOTH, [-1.0, -1], {}, inf),
    ("nan_euclidean", [nan, 1], [1, nan], {}, nan),
    ("chebyshev", [1.0, 9], ZERO, {"w": tensor([5.0, 0])}, 1),
    ("kl", BOTH, LEFT, {}, inf),
    ("kl", LEFT, BOTH, {}, math.log(2)),
    ("symmetric_kl", LEFT, BOTH, {}, inf),
    ("pearson_chi2", BOTH, LEFT, {}, inf),
    ("neyman_chi2", LEFT, BOTH, {}, inf),
    ("wasserstein_1d", [3.0], [5.0], {"bin_positions": tensor([2.0])}, 0),
    *(
        ("renyi", x, y, {"alpha": kind(alpha)}, value)
        for kind in (float, tensor)
        for x, y, alpha, value in [
            (LEFT, RIGHT, 0.5, inf),
            (BOTH, LEFT, 0.5, math.log(2)),
            (BOTH, LEFT, 1.0, inf),
            (BOTH, LEFT, 1.5, inf),
            (BOTH, [1.0, 3], 1.0001, 0.143856),
            (BOTH, [1e-20, 1], 50.0, math.log(0.5e20) - math.log(2) / 49),
        ]
    ),
]


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


@pytest.mark.parametrize(("metric", "x", "y", "options", "expected"), EDGES)
def test_edge_values_and_their_gradients(metric, x, y, options, expected):
    x, y = tensor([x], requires_grad=True), tensor([y], requires_grad=True)
    found = tp.compare(x, y, metric, **options)
    assert found.item() == pytest.approx(expected, rel=1e-5, nan_ok=True)
    if found.requires_grad and not math.isnan(expected):
        gradients = torch.cat(torch.autograd.grad(found, (x, y)))
        assert not gradients.any() if expected == inf else gradients.isfinite().all()


def test_zero_vectors_are_apart_except_from_themselves():
    x = torch.zeros(2, 3)
    for backend in ("native", "reference"):
        with tp.backend(backend):
            assert tp.cosine_distances(x).tolist() == tp.cosine_distances(x, x).tolist() == [[0, 1], [1, 0]]
            assert tp.cosine_distances(x, x.clone()).tolist() == [[1, 1], [1, 1]]
            assert tp.pdist(x, "cosine").tolist() == [1]
            assert tp.paired_distances(x, x, "cosine").tolist() == [0, 0]


@pytest.mark.parametrize(
    ("metric", "options", "factor"),
    [("kl", {}, 1), ("symmetric_kl", {}, 2), ("renyi", {"alpha": 0.3}, 0.3), ("bhattacharyya", {}, 0.25)],
)
def test_curvature_at_equal_distributions_is_the_fisher_information(metric, options, factor):
    p = tensor([0.2, 0.3, 0.5], dtype=torch.float64)
    found = hessian(lambda x: tp.single_comparison(x, p, metric, **options))(p.clone())
    assert_close(found, factor * ((1 / p).diag() - 1))


@pytest.mark.parametrize(
    ("metric", "options", "factor"), [("renyi", {"alpha": 0.5}, 2), ("bhattacharyya", {}, 1)]
)
def test_gradient_where_histograms_barely_overlap(metric, options, factor):
    x, y = tensor([1, 0.3, 1e-14], requires_grad=True), tensor([1e-14, 2e-14, 1])
    exact = -factor * (x.double() / x.double().sum() * y).sqrt().sum().log()
    found = tp.single_comparison(x, y, metric, **options)
    assert_close(*(torch.autograd.grad(value, x) for value in (found, exact)), rtol=1e-4, atol=0)


def test_mahalanobis_takes_a_singular_or_lopsided_matrix():
    x = torch.rand(4, 3, generator=torch.Generator().manual_seed(0))
    direction = tensor([0.3, -1.1, 0.7])
    expected = ((x @ direction)[:, None] - x @ direction).abs()
    assert_close(tp.mahalanobis_distances(x, VI=direction.outer(direction)), expected)
    lopsided = tensor([[2.0, 1, 0], [0, 2, 0], [-1, 0, 2]])
    assert_close(
        tp.pdist(x, "mahalanobis", VI=lopsided), tensor(sp.pdist(x, "mahalanobis", VI=lopsided)).float()
    )


def test_only_the_weights_of_a_boolean_metric_have_a_gradient():
    x, w = (
        tensor([[1.0, 0], [1, 1]], requires_grad=True),
        tensor([1.0, 3], dtype=torch.float64, requires_grad=True),
    )
    assert not tp.jaccard_distances(x).requires_grad
    assert tp.jaccard_distances(x.double()).dtype == torch.float32
    distance = tp.jaccard_distances(x != 0, w=w)[0, 1]
    assert (distance.item(), distance.dtype) == (0.75, torch.float64)
    assert torch.autograd.grad(distance, w)[0].tolist() == [-3 / 16, 1 / 16]


NEGATIVE = [1.0, -1]
HISTOGRAMS = (
    "hellinger bhattacharyya total_variation fisher_rao jensenshannon kl symmetric_kl renyi pearson_chi2 "
    "neyman_chi2 triangular_discrimination wasserstein_1d bhattacharyya_kernel"
).split()
RAW_HISTOGRAMS = "clark soergel ruzicka additive_chi2 chi2 histogram_intersection".split()
REFUSED = [
    *((metric, [2.0, -1], {}, "x2 has a negative value") for metric in HISTOGRAMS + RAW_HISTOGRAMS),
    *((metric, ZERO, {}, "x2 has a row of zeros") for metric in HISTOGRAMS),
    *((metric, LEFT, {}, "x2 has a zero or negative") for metric in ("itakura_saito", "aitchison")),
    *(
        (metric, LEFT, {"w": torch.zeros(2)}, "not all 0")
        for metric in "cosine correlation braycurtis hamming".split()
    ),
    ("angular", ZERO, {}, "x2 has a zero vector"),
    ("nan_euclidean", [inf, 1], {}, "x2 has an infinite value"),
    ("euclidean", LEFT, {"w": tensor(NEGATIVE)}, "w must be finite and at least 0"),
    ("chebyshev", LEFT, {"w": tensor([nan, 1])}, "w must be finite"),
    ("minkowski", LEFT, {"p": -1}, "p must be at least 0, got -1"),
    ("minkowski", LEFT, {"p": 0, "w": torch.ones(2)}, "p must be positive when w"),
    ("minkowski", LEFT, {"p": tensor(inf)}, "a tensor p must be finite"),
    ("wminkowski", LEFT, {"p": 0}, "p must be positive"),
    ("seuclidean", LEFT, {"V": tensor(LEFT)}, "V must be positive"),
    ("mahalanobis", LEFT, {"VI": tensor(NEGATIVE).diag()}, "VI must be finite and positive semi-definite"),
    ("mahalanobis", LEFT, {"VI": torch.eye(3)}, r"VI must be \[..., 2, 2\]"),
    ("jensenshannon", LEFT, {"base": 1}, "base must be finite and greater than 1"),
    ("renyi", LEFT, {"alpha": tensor(0.0)}, "alpha must be finite and positive"),
    ("wasserstein_1d", LEFT, {"bin_positions": tensor(BOTH)}, "bin_positions must be finite and increasing"),
    ("rbf", LEFT, {"gamma": -1}, "gamma must be finite and at least 0"),
    ("matern", LEFT, {"nu": 2}, "nu must be 0.5, 1.5, 2.5 or inf"),
    ("periodic", LEFT, {"period": tensor(LEFT)}, "period must be finite and positive"),
    ("periodic", LEFT, {"period": 0}, "period must be finite and positive"),
]


@pytest.mark.parametrize(("metric", "y", "options", "message"), REFUSED)
def test_values_outside_the_domain_raise(metric, y, options, message):
    with pytest.raises(ValueError, match=message):
        tp.compare(tensor([BOTH]), tensor([y]), metric, **options)


@pytest.mark.parametrize("mode", ["all_pairs", "paired", "condensed"])
def test_compiled_kernels_check_the_domain_too(mode):
    x = tensor([BOTH, [2, -1]])
    with tp.backend("native"), pytest.raises(ValueError, match="has a negative value"):
        tp.compare(x, None if mode == "condensed" else x.flip(0), "wasserstein_1d", mode=mode)


@pytest.mark.parametrize(
    ("metric", "x", "message"),
    [
        ("mahalanobis", [[1.0, 2], [2, 1]], "at least 3 samples, got 2"),
        ("mahalanobis", [[1.0, 0.3], [2, 0.6], [4, 1.2], [7, 2.1]], "dependent features"),
        ("seuclidean", [[1.0, 2], [1, 3]], "constant feature"),
        ("haversine", [[1.0, 2, 3]], "needs samples of 2 features"),
    ],
)
def test_samples_that_do_not_suit_raise(metric, x, message):
    with pytest.raises(ValueError, match=message):
        tp.compare(tensor(x, dtype=torch.float64), metric=metric)
