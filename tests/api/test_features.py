import copy

import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp

X, Y = torch.rand(2, 2, 5, 3, 2, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


class Encoder(torch.nn.Linear):
    def __init__(self):
        super().__init__(6, 4)
        self.calls = []

    def forward(self, samples):
        self.calls.append(len(samples))
        return self.direct(samples)

    def direct(self, samples):
        return super().forward(samples.flatten(-2))


@pytest.mark.parametrize("mode", ["all_pairs", "paired", "condensed", "single"])
@pytest.mark.parametrize(
    "how",
    [
        {"metric": "l1"},
        {"head": lambda a, b: torch.cdist(a, b, 1)},
        {"head": tp.make_pairwise(lambda a, b: a.dist(b, 1), symmetric=True)},
    ],
    ids=["metric", "head", "custom"],
)
def test_each_sample_is_encoded_once_in_every_mode(how, mode):
    encoder, y = Encoder(), None if mode == "condensed" else Y
    found = tp.make_feature_pairwise(encoder, mode=mode, sample_ndim=2, encode_chunk_size=4, **how)(X, y)
    assert encoder.calls == [4, 4, 2] * (1 if y is None else 2)
    expected = tp.compare(encoder.direct(X), None if y is None else encoder.direct(y), "l1", mode=mode)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(result.sum(), encoder.weight) for result in (found, expected)))


def test_two_towers():
    query, reference = Encoder(), Encoder()
    comparison = tp.make_feature_pairwise((query, reference), "linear", sample_ndim=2)
    assert len(list(comparison.parameters())) == 4
    assert_close(comparison(X), query.direct(X) @ reference.direct(X).mT)
    assert_close(comparison.encode(X[0, 0], single=True, tower="reference"), reference.direct(X[0, 0]))
    with pytest.raises(ValueError, match="tower must be one of"):
        comparison.encode(X)
    with pytest.raises(ValueError, match="a pair of encoders"):
        comparison.prepare(X, mode="condensed")


def test_prepared_features_serve_lazy_work_and_searches():
    encoder = Encoder()
    comparison = tp.make_feature_pairwise(encoder, "cosine_similarity", sample_ndim=2)
    prepared = comparison.prepare(X, Y)
    dense = prepared()
    assert_close(tp.lazy(prepared).sum(-1), dense.sum(-1))
    assert torch.equal(tp.knn(prepared).indices[..., 0], dense.argmax(-1))
    assert encoder.calls == [10, 10]
    assert torch.equal(tp.knn(X, Y, metric=comparison).indices[..., 0], dense.argmax(-1))


def test_nested_features_reach_the_head():
    def encoder(x):
        return {"points": (x, x.sum(-1)), "label": (x[:, 0, 0] > 0.5) + 2**40}

    def head(a, b):
        assert a["label"].dtype == torch.int64
        return (a["label"][:, None] == b["label"]) * (a["points"][1] @ b["points"][0][..., 0].T)

    comparison = tp.make_feature_pairwise(encoder, head=head, sample_ndim=2, encode_chunk_size=3)
    expected = torch.stack([head(encoder(x), encoder(y)) for x, y in zip(X, Y, strict=True)])
    assert_close(comparison(X, Y), expected)
    assert_close(tp.lazy(X, Y, comparison, chunk_size=2).sum(-2), expected.sum(-2))


def test_a_metric_option_is_learnt_with_the_encoder():
    gamma = torch.nn.Parameter(torch.tensor(0.5))
    comparison = tp.make_feature_pairwise(torch.nn.Flatten(), "rbf", sample_ndim=2, gamma=gamma)
    assert list(comparison.parameters()) == [gamma]
    comparison(X).sum().backward()
    squares = torch.cdist(X.flatten(-2), X.flatten(-2)).square()
    assert_close(gamma.grad, -(squares * torch.exp(-0.5 * squares)).sum())
    assert_close(copy.deepcopy(comparison)(X), comparison(X))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tp.make_feature_pairwise(torch.relu), ValueError, "exactly one of"),
        (lambda: tp.make_feature_pairwise(torch.relu, "l2", head=torch.cdist), ValueError, "exactly one of"),
        (lambda: tp.make_feature_pairwise(torch.relu, "rbf", gama=1), TypeError, "Did you mean 'gamma'"),
        (lambda: tp.make_feature_pairwise(torch.relu, head=torch.cdist, p=1), TypeError, "no metric options"),
        (lambda: tp.make_feature_pairwise(torch.relu, "l2")(X[:0]), ValueError, "not empty"),
        (lambda: tp.make_feature_pairwise(torch.sum, "l2")(X), ValueError, "a row per sample"),
        (lambda: tp.make_feature_pairwise(torch.relu, "l2", sample_ndim=2)(X), ValueError, "flatten"),
        (lambda: tp.make_feature_pairwise(torch.relu, head=torch.dist)(X), ValueError, "make_pairwise"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("encoder", "metric"), [(torch.exp, "kl"), ((torch.exp, torch.cos), "euclidean")])
def test_pairs_within_a_radius_come_in_both_directions_if_those_differ(encoder, metric):
    x, comparison = X[0].flatten(1), tp.make_feature_pairwise(encoder, metric)
    radius = comparison(x).median().item() + 1e-5
    expected = (comparison(x) <= radius).fill_diagonal_(False).nonzero()
    for given in ({"x1": x, "metric": comparison}, {"x1": comparison.prepare(x)}):
        ((rows, columns, _),) = tp.radius_pairs(**given, radius=radius)
        assert_close(torch.stack([rows, columns], -1), expected)
