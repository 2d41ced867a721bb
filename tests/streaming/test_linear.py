"""Linear-only maps, and what solvers learn of a matrix's structure."""

import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp

LABELS = torch.tensor([7, -2, 7, 2**50, 7])


@pytest.fixture(autouse=True)
def _on_the_reference():
    with tp.backend("reference"):
        yield


def centring(size):
    return torch.eye(size) - 1 / size


def projection(labels):
    same = (labels[..., None] == labels[..., None, :]).float()
    return same / same.sum(-1, keepdim=True)


# From a [2, 5, 3] matrix, a symmetric [5, 5] one and a vector [3]: the lazy map, and its dense twin.
MAPS = {
    "product": (lambda a, k, m: k @ a, None),
    "sums and scalars": (lambda a, k, m: a - m[0] * (k @ a) / 3 + (-(k @ a)), None),
    "hstack": (lambda a, k, m: torch.hstack([a, k]), lambda a, k, m: torch.cat([a, k.expand(2, 5, 5)], -1)),
    "vstack": (lambda a, k, m: torch.vstack([k, torch.ones(2, 5)]), None),
    "block_diag": (lambda a, k, m: torch.block_diag(k, m[None], k), None),
    "block": (
        lambda a, k, m: tp.block([[k, a], [a.mT, None]]),
        lambda a, k, m: torch.cat(
            [torch.cat([k.expand(2, 5, 5), a], -1), torch.cat([a.mT, torch.zeros(2, 3, 3)], -1)], -2
        ),
    ),
    "groups": (
        lambda a, k, m: tp.group_projection(LABELS, like=k) @ a,
        lambda a, k, m: projection(LABELS) @ a,
    ),
    "batched groups": (
        lambda a, k, m: tp.group_projection(torch.stack([LABELS, LABELS % 2]), like=m) @ k,
        lambda a, k, m: projection(torch.stack([LABELS, LABELS % 2])) @ k,
    ),
    "softmax": (lambda a, k, m: a.softmax(-1), None),
    "masked softmax": (
        lambda a, k, m: a.softmax(mask=tp.masks.causal()),
        lambda a, k, m: a.where(torch.ones(5, 3).tril() > 0, -torch.inf).softmax(-1),
    ),
    "centered": (lambda a, k, m: a.centered(), lambda a, k, m: centring(5) @ a @ centring(3)),
    "centered as in training": (lambda a, k, m: a.centered(m), lambda a, k, m: (a - m) @ centring(3)),
    "diagonal": (lambda a, k, m: a @ tp.diag_embed(m), lambda a, k, m: a * m),
}


@pytest.mark.parametrize("name", MAPS)
def test_maps_match_their_dense_twins(name):
    x, y, z, m = leaves = [
        torch.randn(*shape, requires_grad=True) for shape in ((2, 5, 2), (3, 2), (5, 2), (3,))
    ]
    build, twin = MAPS[name]
    lazy = build(tp.lazy(x, y), tp.lazy(z, metric="linear"), m)
    expected = (twin or build)(torch.cdist(x, y), z @ z.T, m)
    assert not lazy.entrywise
    assert (lazy.shape, lazy.dtype) == (expected.shape, torch.float32)
    assert_close(lazy.to_dense(), expected)
    assert_close(lazy.mT.to_dense(), expected.mT)
    assert_close(lazy.sum(-2), expected.sum(-2))
    assert_close(lazy.mean(keepdim=True), expected.mean((-2, -1), keepdim=True))
    assert_close(lazy.double().to_dense(), expected.double(), atol=1e-5, rtol=1e-5)
    assert_close(lazy.with_tensors([tensor.clone() for tensor in lazy.tensors]).to_dense(), expected)
    assert lazy.requires_grad
    assert not lazy.detach().to_dense().requires_grad
    right = torch.randn(expected.shape[-1])
    losses = [(matrix @ right).square().sum() for matrix in (lazy, expected)]
    gradients = [torch.autograd.grad(loss, leaves, materialize_grads=True) for loss in losses]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_symmetry_is_known_from_structure():
    x, noise = torch.randn(4, 2), torch.rand(4)
    kernel = tp.lazy(x, metric="rbf")
    ridge = 2 * kernel + 0.1 * tp.eye_like(kernel) + tp.diag_embed(noise)
    assert ridge.is_symmetric
    assert (kernel.centered() + ridge * tp.lazy(x).exp()).is_symmetric
    for matrix in (
        tp.lazy(x, x + 1),
        kernel.add_rows(noise),
        kernel.masked(tp.masks.causal()),
        kernel @ ridge,
    ):
        assert not matrix.is_symmetric


def test_a_diagonal_term_can_be_split_off():
    x, noise = torch.randn(4, 2), torch.rand(2, 4)
    kernel, identity = tp.lazy(x), tp.eye_like(tp.lazy(x))
    rest, diagonal = ((tp.diag_embed(noise) - kernel) * 3 + identity / torch.tensor(4.0)).split_diagonal()
    assert_close(rest.to_dense(), (-3 * torch.cdist(x, x)).expand(2, 4, 4))
    assert_close(diagonal, 3 * noise + 0.25)
    assert (2 * identity).split_diagonal()[0] is None
    assert (kernel + identity).exp().split_diagonal()[1] is None
    assert_close((kernel.centered() * 2 + identity).split_diagonal()[1], torch.ones(4))


def test_a_shared_term_is_split_once():
    matrix = tp.eye_like(torch.ones(2, 2))
    for _ in range(60):
        matrix = matrix + matrix
    assert_close(matrix.split_diagonal()[1], torch.full((2,), 2.0**60))


def test_a_diagonal_matrix_multiplies_without_visiting_pairs():
    values = torch.randn(3_000_000)
    assert_close((2 * tp.diag_embed(values)) @ values, 2 * values.square())


def test_detach_reaches_what_a_function_closes_over():
    layer = torch.nn.Linear(2, 3)
    matrix = tp.lazy(torch.randn(4, 2), metric=lambda a, b: layer(a - b).erf().sum())
    assert matrix.requires_grad
    assert not matrix.detach().requires_grad
    assert not matrix.detach().mT.topk(1).values.requires_grad
    assert_close(matrix.detach().mT.to_dense(), matrix.to_dense().mT)


A = tp.as_lazy(torch.ones(3, 4))
MISTAKES = [
    (lambda: A @ A, ValueError, "cannot multiply"),
    (lambda: A @ torch.ones(3), ValueError, r"values must be \[4\]"),
    (lambda: A.centered() + 1, TypeError, "linear-only"),
    (lambda: A * A.centered(), TypeError, "linear-only"),
    (lambda: torch.exp(A.centered()), TypeError, "linear-only"),
    (lambda: A.centered().topk(1), AttributeError, "topk"),
    (lambda: tp.block([[A, A.T]]), ValueError, "number of rows"),
    (lambda: A.softmax(-2), ValueError, "only dim=-1"),
    (lambda: tp.group_projection(torch.ones(3), like=A), TypeError, "int64"),
]


@pytest.mark.parametrize(("call", "kind", "message"), MISTAKES)
def test_mistakes_are_explained(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
