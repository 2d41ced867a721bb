"""Backward passes that take one side for both, or read what forward kept, against plain autograd."""

import math

import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp
from catalog_cases import MAIN_CASES
from engine_jobs import both_backends
from torchpairwise import backends
from torchpairwise.dispatch import backward, replay
from torchpairwise.formula.graph import COLUMN, PAIR
from torchpairwise.formula.program import parse

F64 = torch.float64
SMOOTH = [case for case in MAIN_CASES if case.entry.differentiable]


@pytest.fixture
def programs(monkeypatch):
    """Those that run."""
    ran, prepare = [], backends.prepare
    monkeypatch.setattr(
        backends, "prepare", lambda text, *rest: ran.append(parse(text)) or prepare(text, *rest)
    )
    replay.forget()
    yield ran
    replay.forget()


@pytest.fixture
def _folds_are_kept(monkeypatch, programs):
    monkeypatch.setattr(backward, "SHORTEST_FOR_FOLDS", 1)
    monkeypatch.setattr(backward, "LEAST_WORK_FOR_FOLDS", 0)


def leaves(*shapes):
    return [torch.rand(shape, dtype=F64, requires_grad=True) for shape in shapes]


def gradients(result, inputs, **options):
    weights = torch.arange(result.numel(), dtype=result.dtype).sin().view(result.shape)
    return torch.autograd.grad(result, inputs, weights, **options)


def by_pairs(function, x, y):
    return torch.stack([torch.stack([function(a, b) for b in y]) for a in x])


def scaled_distances(x, y, scales):
    return ((x[..., None, :] - y[..., None, :, :]) / scales).square().sum(-1)


@both_backends
def test_a_self_comparison_needs_no_pass_over_columns(backend, programs):
    x, scales = leaves((2, 37, 7), 7)
    with tp.backend(backend):
        found = gradients(tp.rbf_kernel(x, length_scale=scales), (x, scales))
    assert_close(found, gradients(torch.exp(-0.5 * scaled_distances(x, x, scales)), (x, scales)))
    assert all(program.keep != COLUMN for program in programs)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, w: torch.where(a < b, a, b).sum() * w.sum(),
        lambda a, b, w: a.clamp(max=b).sum() * w.sum(),
        lambda a, b, w: (torch.minimum(a, b) * w).sum(),
        lambda a, b, w: (w * (-(w * a.detach()) + w * b.detach()).square() + a * b).sum(),
        lambda a, b, w: ((w * a).sin() * (w * b).sin()).sum() * w.sum(),
    ],
)
def test_ties_and_parameters_of_a_symmetric_function(function):
    x, w = leaves((4, 3), 3)
    with tp.backend("reference"):
        found = tp.make_pairwise(function, parameters=(w,), symmetric=True)(x)
    assert_close(*(gradients(t, (x, w)) for t in (found, by_pairs(lambda a, b: function(a, b, w), x, x))))


def test_symmetric_matrices_whose_sides_are_not_twins():
    x, diagonal = leaves((4, 3), 4)
    copy = x.detach().requires_grad_()
    matrix = tp.lazy(x, metric="linear", backend="reference")
    found = (matrix + tp.diag_embed(diagonal)).to_dense()
    assert_close(*(gradients(t, (x, diagonal)) for t in (found, x @ x.T + diagonal.diag())))
    assert_close(*(gradients(t, (x, copy)) for t in (matrix.with_tensors([x, copy]).to_dense(), x @ copy.T)))


@pytest.mark.parametrize("case", SMOOTH, ids=lambda case: case.entry.key)
def test_every_metric_agrees_with_its_plain_backward(case, _folds_are_kept):
    x, _, options = case.draw((4,), (4,), features=19, smooth=True)
    x = x.double().requires_grad_()
    jobs = [lambda matrix: matrix.to_dense(), lambda matrix: matrix.logsumexp(-1, exclude_self=True)]
    for job in jobs:
        found = job(tp.lazy(x, None, case.entry.name, backend="reference", **options))
        twin = x * 1
        expected = job(tp.lazy(x, twin, case.entry.name, backend="reference", **options))
        assert_close(gradients(found, x), gradients(expected, x, create_graph=True))


def polynomial(x, y, gamma):
    return (gamma * x @ y.mT + 1) ** 3


KEEPERS = {
    "dense": (lambda x, y, g: tp.polynomial_kernel(x, y, gamma=g), polynomial),
    "self": (lambda x, y, g: tp.polynomial_kernel(x, gamma=g), lambda x, y, g: polynomial(x, x, g)),
    "condensed": (
        lambda x, y, g: tp.condensed_kernels(x, "poly", gamma=g),
        lambda x, y, g: polynomial(x, x, g)[(..., *torch.triu_indices(37, 37, 1))],
    ),
    "product": (lambda x, y, g: tp.lazy(x, y, "poly", gamma=g) @ y, lambda x, y, g: polynomial(x, y, g) @ y),
    "logsumexp": (
        lambda x, y, g: tp.lazy(x, y, "poly", gamma=g).logsumexp(-1),
        lambda x, y, g: polynomial(x, y, g).logsumexp(-1),
    ),
}


@pytest.mark.parametrize("name", KEEPERS)
def test_long_folds_are_computed_once(name, programs):
    gamma = torch.tensor(0.01, dtype=F64, requires_grad=True)
    for _ in range(3):
        x, y = leaves((2, 37, 200), (41, 200))
        found, expected = (function(x, y, gamma) for function in KEEPERS[name])
        assert_close(found, expected)
        assert_close(*(gradients(t, (x, y, gamma), allow_unused=True) for t in (found, expected)))
    assert programs[0].keep == PAIR and programs[0].roots[0].op == "sum"


def test_kept_folds_take_no_part_in_higher_derivatives(_folds_are_kept):
    def function(x, y):
        return tp.lazy(x, y, "rbf", backend="reference").logsumexp(-1)

    assert torch.autograd.gradcheck(function, leaves((3, 2), (4, 2)), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, leaves((3, 2), (4, 2)), check_fwd_over_rev=True)


@both_backends
def test_a_masked_nan_stays_out_of_the_gradient(backend, _folds_are_kept):
    x, y = leaves((5, 7), (6, 7))
    padded = torch.cat([y, y.new_full((1, 7), math.nan)])
    found = tp.lazy(x, padded, "rbf", gamma=1.0, backend=backend).sum(
        -1, mask=(torch.arange(7) < 6).expand(5, 7)
    )
    assert_close(*(gradients(t, (x, y)) for t in (found, torch.exp(-scaled_distances(x, y, 1)).sum(-1))))


def test_many_pairs_keep_no_folds():
    x, y = leaves((600, 64), (600, 64))
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        tp.lazy(x, y, "rbf", backend="reference").sum(-1)
    assert sizes == [x.numel(), y.numel()]
