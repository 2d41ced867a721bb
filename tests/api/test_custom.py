import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.streaming.tiles import TileFunction

X, Y = torch.rand(2, 2, 5, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


def traceable(a, b, w):
    return (w * (a - b) ** 2).sum(-1)


def untraceable(a, b, w):
    return (w * (a - b) ** 2).cumsum(-1)[..., -1]


def slopes(gradient, a, b, w):
    return 2 * gradient * w * (a - b), 2 * gradient * w * (b - a), gradient * (a - b) ** 2


@pytest.mark.parametrize("mode", ["all_pairs", "paired", "condensed", "single"])
@pytest.mark.parametrize(
    ("fn", "options", "is_tiled"),
    [
        (traceable, {}, False),
        (traceable, {"form": "broadcast"}, False),
        (traceable, {"backward": slopes}, True),
        (untraceable, {"chunk_size": 7}, True),
        (untraceable, {"form": "broadcast", "chunk_size": 18}, True),
    ],
)
def test_values_and_gradients_in_every_mode(fn, options, is_tiled, mode):
    x, w = X.clone().requires_grad_(), Y[0, 0].clone().requires_grad_()
    y = None if mode == "condensed" else Y
    comparison = tp.make_pairwise(fn, parameters=(w,), symmetric=True, mode=mode, **options)
    assert isinstance(comparison.bind(x, y).operands[0], TileFunction) == is_tiled
    found, expected = comparison(x, y), tp.compare(x, y, "sqeuclidean", mode=mode, w=w)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(result.square().sum(), (x, w)) for result in (found, expected)))
    assert comparison(x[:, :0], Y, mode="all_pairs").shape == (2, 0, 5)


def test_the_given_backward_replaces_the_derivative():
    x = X[0].clone().requires_grad_()
    tp.make_pairwise(lambda a, b: a @ b, backward=lambda g, a, b: (g * torch.ones_like(a), None))(
        x, Y[0]
    ).sum().backward()
    assert (x.grad == 5).all()


@pytest.mark.parametrize("form", ["scalar", "broadcast"])
def test_an_asymmetric_function_keeps_its_order_in_lazy_work(form):
    comparison = tp.make_pairwise(lambda a, b: (a - 2 * b).cumsum(-1)[..., 2], form=form)
    expected = X[..., :3].sum(-1)[..., None] - 2 * Y[..., :3].sum(-1)[..., None, :]
    assert_close(tp.compare(X, Y, comparison), expected)
    assert_close(tp.lazy(X, Y, comparison).mT.to_dense(), expected.mT)
    assert_close(tp.knn(X, Y, 2, comparison).distances, expected.sort().values[..., :2])


def test_chunk_size_bounds_a_tile():
    seen = []

    def fn(a, b):
        if torch.is_tensor(a):
            seen.append(len(a) * b.shape[1])
        return (a * b).cumsum(-1)[..., -1]

    assert_close(tp.make_pairwise(fn, form="broadcast", chunk_size=6)(X[0], Y[0]), X[0] @ Y[0].T)
    assert (max(seen), sum(seen)) == (6, 25)


def test_samples_of_other_ranks():
    matrices = tp.make_pairwise(lambda a, b: (a @ b.T).trace(), sample_ndim=2)
    assert_close(matrices(X, Y), X.flatten(1) @ Y.flatten(1).T)
    assert_close(matrices(X[0], Y[1], mode="single"), (X[0] * Y[1]).sum())
    numbers = tp.make_pairwise(lambda a, b: a - b, sample_ndim=0)
    assert_close(numbers(X[0, 0], Y[0, 0]), X[0, 0, :, None] - Y[0, 0])


def test_integers_stay_integers():
    x = torch.tensor([[2**40 + 1, 6], [3, 3]])
    found = tp.make_pairwise(lambda a, b: (a & b).sum(), output_dtype=torch.int64)(x)
    assert found.tolist() == [[2**40 + 7, 3], [3, 6]]
    assert tp.make_pairwise(lambda a, b: a[0] < b[0], output_dtype=torch.bool)(X[0]).dtype == torch.bool


def test_it_is_a_module():
    scale = torch.nn.Parameter(torch.ones(6))
    comparison = tp.make_pairwise(traceable, parameters=(scale,)).double()
    assert list(comparison.parameters()) == [scale]
    for twin in (copy.deepcopy(comparison), pickle.loads(pickle.dumps(comparison))):
        assert_close(twin(X, Y), torch.cdist(X, Y).square())

    class Head(torch.nn.Linear):
        def forward(self, a, b):
            return super().forward(a * b)

    head = Head(6, 1, dtype=torch.float64)
    learnt = tp.make_pairwise(head)
    assert_close(learnt(X, Y), head(X[:, :, None], Y[:, None])[..., 0])
    learnt(X, Y).sum().backward()
    assert [parameter.grad is not None for parameter in learnt.parameters()] == [True, True]


def test_tiles_may_be_compiled(monkeypatch):
    graphs, real_compile = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda fn: real_compile(fn, backend=lambda g, _: graphs.append(g) or g)
    )
    comparison = tp.make_pairwise(untraceable, parameters=(torch.ones(6),), compile=True)
    assert_close(comparison(X, Y), torch.cdist(X, Y).square())
    assert graphs


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tp.make_pairwise("l2"), TypeError, "fn must be callable"),
        (lambda: tp.make_pairwise(torch.dot, mode="condensed"), ValueError, "symmetric=True"),
        (lambda: tp.make_pairwise(torch.dot, form="vector"), ValueError, "form must be one of"),
        (lambda: tp.make_pairwise(torch.dot, chunk_size=0), ValueError, "chunk_size must be at least 1"),
        (lambda: tp.make_pairwise(torch.dot, parameters=X), TypeError, "sequence of tensors"),
        (lambda: tp.make_pairwise(torch.dot, sample_ndim=3)(X), ValueError, "sample_ndim"),
        (lambda: tp.make_pairwise(torch.sub)(X), ValueError, "one number"),
        (lambda: tp.make_pairwise(lambda a, b: a.cumsum(0), form="broadcast")(X), ValueError, r"\[n, m\]"),
        (lambda: tp.compare(X, Y, tp.make_pairwise(torch.dot), p=2), TypeError, "when it is made"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_bool_samples_add_as_in_pytorch():
    x = X[0] > 0.5
    assert_close(tp.compare(x, metric=lambda a, b: (a + b).sum()), (x[:, None] | x).sum(-1).float())


def test_backward_repeats_the_random_draws_of_forward():
    def dropped(a, b):
        return torch.nn.functional.dropout((a * b).cumsum(-1)[..., -1])

    torch.manual_seed(0)
    x = X[0].clone().requires_grad_()
    entries = tp.make_pairwise(dropped, form="broadcast", chunk_size=9)(x, Y[0])
    entries.sum().backward()
    assert_close(x.grad, 2 * (entries != 0).double() @ Y[0])
