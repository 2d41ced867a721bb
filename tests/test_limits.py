"""Formulas and lazy expressions work up to their stated sizes, and are refused past them."""

import functools

import pytest
import torch

import torchpairwise as tp

X = torch.linspace(0, 1, 24, dtype=torch.float64).view(6, 4)


def repeated(step, times, start):
    return functools.reduce(lambda value, _: step(value), range(times), start)


def many_sums(count):
    return lambda a, b: sum((a - b * (i + 0.25)).abs().sum() for i in range(count))


def test_a_formula_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="more than 20000 operations"):
        tp.compare(X, None, many_sums(3400))


def test_the_limit_holds_for_formulas_together():
    parts = [tp.lazy(x, metric=many_sums(2000)) for x in (X, X + 1)]
    with pytest.raises(ValueError, match=r"has 2\d{4} operations, and the limit is 20000"):
        parts[0] + parts[1]


def test_a_huge_formula_is_right():
    formula = many_sums(84)
    expected = torch.vmap(torch.vmap(formula, (None, 0)), (0, None))(X, X)
    torch.testing.assert_close(tp.compare(X, X, formula), expected)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda K: (K * 1).mT, "more than 4096 successive steps"),
        (lambda K: K.centered(), "nests 201 deep"),
        (lambda K: K @ K, "has 16384 terms"),
    ],
)
def test_endless_algebra_is_refused(step, message):
    with pytest.raises(ValueError, match=message):
        repeated(step, 10**6, tp.lazy(X, metric="rbf"))


def test_the_deepest_linear_map_does_not_exhaust_the_stack():
    x = X.clone().requires_grad_()
    K = tp.lazy(x, metric="rbf")
    found = tp.linalg.cg(repeated(lambda A: A * 1, 197, K @ K + tp.eye_like(K)), X[:, 0], rtol=1e-12).solution
    dense = torch.exp(-(x[:, None] - x).square().mean(-1))
    expected = torch.linalg.solve(dense @ dense + torch.eye(6), X[:, 0])
    torch.testing.assert_close(*([y, *torch.autograd.grad(y.sum(), x)] for y in (found, expected)))
