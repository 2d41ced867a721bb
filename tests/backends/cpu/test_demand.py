"""Tiles skip the folds and spreads that none of their pairs needs, which no result may show."""

import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.backends.cpu.demand import demand
from torchpairwise.formula.graph import PAIR, Space, operand, where

A, B, TARGET = (operand(index, Space(PAIR)) for index in range(3))


@pytest.mark.parametrize(
    ("root", "is_always"),
    [
        (where(A, TARGET, 0), False),
        (where(A, B, where(B, TARGET, 1)) * 2, False),
        (where(A, TARGET, 0) + where(B, 0, TARGET), False),
        (where(A, TARGET, 0) + TARGET, True),
        (where(TARGET, A, B), True),
    ],
)
def test_only_branches_narrow_the_demand(root, is_always):
    assert (demand([root], TARGET, lambda condition: condition is not TARGET).literal == 1) == is_always


def with_gradients(function, *tensors):
    inputs = [tensor.clone().requires_grad_() for tensor in tensors]
    result = function(*inputs)
    return result, *torch.autograd.grad(result, inputs, result.detach().cos())


def branching(a, b):
    """Nearby pairs take one sum and distant pairs another."""
    squares = (a - b).square().sum()
    return torch.where(squares < 200, squares.sqrt(), (a * b).sum() / 100)


@pytest.mark.parametrize("features", [20, 70])
def test_tiles_that_take_one_branch_the_other_or_both(features):
    x, y = (torch.randn(n, features, dtype=torch.float64) / 2 for n in (200, 330))
    y[130:] += 5
    by_torch = torch.vmap(torch.vmap(branching, (None, 0)), (0, None))
    assert_close(
        with_gradients(lambda *sides: tp.compare(*sides, branching), x, y), with_gradients(by_torch, x, y)
    )


def test_a_group_is_not_reached_by_the_nan_of_another():
    x, values, labels = torch.randn(400, 24), torch.randn(400, 8), torch.arange(400) // 130
    x[-1, 3] = torch.nan

    def masked(x, values):
        return tp.lazy(x, x + 1, "rbf").masked(tp.masks.same_group(labels)) @ values

    def by_group(x, values):
        pieces = zip(x.split(130), values.split(130), strict=True)
        return torch.cat([(torch.cdist(a, a + 1).square() / -24).exp() @ v for a, v in pieces])

    found, expected = (with_gradients(function, x, values) for function in (masked, by_group))
    assert_close([t[:390] for t in found], [t[:390] for t in expected], rtol=1e-4, atol=1e-4)
    assert found[0][390:].isnan().all()
