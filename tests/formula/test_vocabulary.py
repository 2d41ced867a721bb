"""Each spelling that a formula may use, and its derivatives, against the same code run by PyTorch."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import torchpairwise as tp
from engine_jobs import assert_near
from torchpairwise.formula.graph import COLUMN, ROW
from torchpairwise.formula.tracer import VOCABULARY, Tape, UntraceableError
from torchpairwise.formula.vocabulary import require, with_derivative

D = 5
W = torch.linspace(0.5, 1.5, D, dtype=torch.float64)
C = torch.tensor(0.3, dtype=torch.float64)
KEPT = torch.tensor([True, False, True, True, False])

# Samples are in (0.1, 0.9), so that the first of these is within every domain but acosh's.
ON_PRODUCTS = ("sqrt rsqrt log log2 log10 log1p asin arcsin acos arccos reciprocal").split()
ON_DIFFERENCES = (
    "neg negative abs absolute sign sgn square exp exp2 expm1 sin cos tan atan arctan sinh cosh tanh sigmoid "
    "floor ceil round relu isnan isinf isfinite logical_not"
).split()
BINARY = (
    "add sub subtract mul multiply div divide true_divide pow atan2 arctan2 maximum minimum max min lt le gt "
    "fmod remainder "
    "ge eq ne logical_and logical_or logical_xor xlogy clamp_min clamp_max"
).split()
FOLDS = "sum mean amax amin max min var std norm count_nonzero".split()

ELEMENTWISE = [
    *(form for name in ON_PRODUCTS for form in (f"torch.{name}(x * y)", f"(x * y).{name}()")),
    *(form for name in ON_DIFFERENCES for form in (f"torch.{name}(2 * (x - y))", f"(x - y).{name}()")),
    *(form for name in BINARY for form in (f"torch.{name}(x, y)", f"x.{name}(y)", f"W.{name}(x * y)")),
    *(f"{a} {op} {b}" for op in "+ - * / ** < <= > >= == !=".split() for a, b in ("xy", "Wx", "Cy", "xC")),
    *(f"0.7 {op} x * y" for op in "+ - * / ** < >=".split()),
    *(f"(x * y) ** {p}" for p in (0, 1, 2, 3, 7, 0.5, 1.5, 2.5, -0.5, -1, -2, 1.7, 17)),
    *(f"(x < y) {op} (x < 0.5)" for op in "& | ^ + *".split()),
    "(x - y) ** 3",
    "-x + abs(x - y)",
    "~(x < y)",
    "KEPT & (x < y)",
    "KEPT + (x < y)",
    "(x < y).double() + (x < 0.5).float()",
    "(x < y).to(torch.float64) + (x < 0.5)",
    "(x - y).round().bool()",
    "torch.acosh(1 + x * y) + (1 + x).arccosh()",
    "torch.special.expit(x - y) + torch.special.xlogy(x, y) + torch.special.expm1(x)",
    "F.relu(x - y) + F.tanh(x) * F.sigmoid(y)",
    "x * y.detach()",
    "np.float64(0.3) * x + np.float32(0.25) * y",
    "torch.where(x < y, x, 2 * y)",
    "torch.where(x < y, 0.0, y)",
    "torch.where(KEPT, x, y)",
    "x.where(x < y, 2 * y)",
    "x.where(x < y, other=0.25)",
    "W.where(x < y, y)",
    "(x - y).clamp(-0.2, 0.3) + (x - y).clip(min=0.1) + torch.clamp(x, max=y)",
    "torch.clamp(W, min=C, max=1 + x)",
    "x.clamp(0.7, 0.2)",
    "(x - y).softmax(0) + F.softmax(x, dim=-1) + torch.softmax(y, -1)",
    "F.normalize(x - y, dim=0) + F.normalize(x, p=1, dim=-1)",
]
REDUCING = [
    *(form for name in FOLDS for form in (f"torch.{name}(x - y)", f"(x * y).{name}()")),
    *(f"(x - y).{name}(dim={dim})" for name in ("sum", "amax", "logsumexp", "var") for dim in (0, -1)),
    *(f"(x - y).norm({p})" for p in (0, 0.5, 1, 2, 3, 2.5, "math.inf")),
    *(
        f"(x - y).{name}({options})"
        for name in ("var", "std")
        for options in ("False", "0, False", "0, True")
    ),
    "(x - y).var(correction=2) + x.std(unbiased=False)",
    "(x - y).sum(-1, keepdim=True) + x.mean(axis=0)",
    "(x < y).any() * 1.0 + (x < y).all()",
    "torch.linalg.norm(x - y) + torch.linalg.vector_norm(x - y, ord=3) + torch.linalg.norm(x, 1)",
    "torch.dist(x, y) + x.dist(y, 1)",
    "x @ y + W @ x + y @ W + x.dot(y) + torch.matmul(x, y) + torch.inner(x, y) + torch.linalg.vecdot(x, y)",
    "F.cosine_similarity(x, y, dim=0) + torch.cosine_similarity(x, W, -1)",
    "x[0] * y[-1] + x[..., 2]",
    "sum(a * b for a, b in zip(x, y))",
    "(x @ y) / len(x) + x.shape[-1] + x.size(0) + x.numel() + x.ndim",
    "(W * (x - y) ** 2).sum().sqrt() + ((x - y) ** 2 / W).sum() ** 0.5",
    "((x - y).abs() ** 3).sum() ** (1 / 3) + ((x - y) ** 4).sum() ** 0.25",
    "((x - y) ** 2).sum() ** 1.5",
    "((x * y) ** 3).sum() ** (1 / 3)",
    "((x - y) / (x - y).abs().max()).square().sum()",
    "C / (x @ y)",
    "x.sum()",
    "2.5",
]
SPELLINGS = [f"(({source}) * W).sum()" for source in ELEMENTWISE] + REDUCING


def formula(source):
    names = {"torch": torch, "F": F, "np": np, "math": math, "W": W, "C": C, "KEPT": KEPT}
    return eval(f"lambda x, y: {source}", names)


def trace(function, features=D):
    tape = Tape(features)
    return tape.program(function(tape.operand(ROW, True), tape.operand(COLUMN, True)), "grid")


def samples():
    generator = torch.Generator().manual_seed(0)
    return [0.1 + 0.8 * torch.rand(n, D, generator=generator, dtype=torch.float64) for n in (2, 3)]


def by_torch(function):
    def compare(x1, x2):
        # The zero keeps both samples in the graph of a formula that is flat in them.
        rows = [[(function(x, y) + 0 * (x * y).square().sum()).reshape(()) for y in x2] for x in x1]
        return torch.stack([torch.stack(row) for row in rows])

    return compare


def by_tracing(function):
    return lambda x1, x2: tp.compare(x1, x2, function)


def two_orders(compare, x1, x2):
    """The values, their gradients, and the gradients of a function of those."""
    inputs = [x1.clone().requires_grad_(), x2.clone().requires_grad_()]
    values = compare(*inputs)
    first = torch.autograd.grad(values.sin().sum(), inputs, create_graph=True)
    total = sum((gradient * x).sum() for gradient, x in zip(first, inputs, strict=True))
    return values, *first, *torch.autograd.grad(total, inputs, materialize_grads=True)


@pytest.mark.parametrize("source", SPELLINGS)
def test_values_and_derivatives_match_torch(source):
    function = formula(source)
    trace(function)
    with tp.backend("reference"):
        found = two_orders(by_tracing(function), *samples())
        _, tangent = torch.func.jvp(by_tracing(function), tuple(samples()), tuple(samples()))
    for got, expected in zip(found, two_orders(by_torch(function), *samples()), strict=True):
        assert_near(got, expected, 1e-11)
    _, expected = torch.autograd.functional.jvp(by_torch(function), tuple(samples()), tuple(samples()))
    assert_near(tangent, expected, 1e-11)


def test_every_spelling_is_tested(monkeypatch):
    unused = set(VOCABULARY)
    for name, function in list(VOCABULARY.items()):

        def noted(*args, name=name, function=function, **options):
            unused.discard(name)
            return function(*args, **options)

        monkeypatch.setitem(VOCABULARY, name, noted)
    for source in SPELLINGS:
        trace(formula(source))
    assert not unused


@pytest.mark.parametrize(
    "source",
    [
        "(x - y).abs().sum()",
        "(x - y).abs().max() + (x * y).amin()",
        "torch.maximum(x, y).sum() + 2 * torch.minimum(x, y).sum()",
        "(x - y).relu().sum()",
        "(x - y).norm() + (x - y).norm(3) + (x - y).norm(1)",
        "torch.xlogy(x, y + 2).sum()",
        "((x - y) ** 3).sum() + ((x - y).abs() ** 1.5).sum()",
    ],
)
@pytest.mark.parametrize("backend", ["native", "reference"])
def test_gradients_at_ties_and_zeros_match_torch(source, backend):
    x1 = torch.tensor([[0.0, 1, 1, 2, 2], [1, 1, 1, 1, 1]], dtype=torch.float64)
    x2 = torch.tensor([[0.0, 1, 1, 2, 2], [0, 0, 1, 0, 0]], dtype=torch.float64)
    with tp.backend(backend):
        got = torch.autograd.functional.vjp(by_tracing(formula(source)), (x1, x2), x1[:, 1:3])
    torch.testing.assert_close(
        got, torch.autograd.functional.vjp(by_torch(formula(source)), (x1, x2), x1[:, 1:3])
    )


def test_a_value_on_the_bound_of_a_clamp_gets_the_whole_gradient():
    """As in PyTorch up to 2.13. Later ones give it none, or half if the bound is a tensor."""
    x1, x2 = (torch.tensor([row], requires_grad=True) for row in ([0.0, 1, 2], [0.0, 0, 3]))
    by_tracing(formula("(x - y).clamp(0, 1).sum() + 2 * x.clamp(min=y).sum()"))(x1, x2).backward()
    assert (x1.grad.tolist(), x2.grad.tolist()) == ([[3, 3, 0]], [[-1, -1, 2]])


def test_a_branch_that_is_not_taken_adds_no_nan_to_the_gradient():
    x = torch.tensor([[-1.0, 0.0, 4.0]], requires_grad=True)
    tp.compare(x, torch.ones(1, 3), lambda x, y: torch.where(x > 0, y * x.log(), 0).sum()).backward()
    assert x.grad.tolist() == [[0, 0, 0.25]]


def augmented(x, y):
    total, difference = torch.zeros((), dtype=torch.float64), x - y
    alias = difference
    difference *= 3
    difference -= 0.25
    total += alias @ x
    total /= 7
    return total


def partly_without_grad(x, y):
    with torch.no_grad():
        scale = (x * y).sum()
    return (x - y).square().sum() / scale


@pytest.mark.parametrize("function", [augmented, partly_without_grad])
def test_statements_mean_what_they_do_in_torch(function):
    trace(function)
    with tp.backend("reference"):
        got = two_orders(by_tracing(function), *samples())
    torch.testing.assert_close(got, two_orders(by_torch(function), *samples()))


def in_place(x, y):
    difference = x - y
    torch.abs_(difference)
    return difference.sum()


def in_place_by_option(x, y):
    difference = x - y
    F.relu(difference, inplace=True)
    return difference.sum()


UNTRACEABLE = [
    "(x - y).sort().values[1]",
    "(x[1:] - y[:-1]).sum()",
    "(x - y).max(0).values + (x - y).min(dim=0)[0]",
    "torch.add(x, y, alpha=2).sum()",
    "torch.div(x, y, rounding_mode='floor').sum()",
    "(x * y).round(decimals=1).sum()",
    "(x - y).norm(-1)",
    "(x * 10).long().sum() + (y * 10).to(torch.int32).sum()",
    "torch.stack([x, y]).var(0).sum()",
    "x @ torch.outer(W, W) @ y",
    "(x // y).sum()",
]


@pytest.mark.parametrize(
    "function",
    [*map(formula, UNTRACEABLE), in_place, in_place_by_option],
    ids=[*UNTRACEABLE, "abs_", "inplace"],
)
def test_what_has_no_graph_form_is_refused_and_still_computed(function):
    with pytest.raises((UntraceableError, TypeError)):
        trace(function)
    assert_near(tp.compare(*samples(), function), by_torch(function)(*samples()), 1e-12)


@pytest.mark.parametrize("source", ["x.sum() if x[0] > y[0] else y.sum()", "((x + y) & (x - y)).sum()"])
def test_branches_and_bit_arithmetic_are_not_traced(source):
    with pytest.raises(UntraceableError):
        trace(formula(source))


def test_bit_operators_take_truth_values_but_never_misread_integers():
    x, y = torch.tensor([[1, 1, 0, 0, 1]]), torch.tensor([[1, 0, 1, 0, 1]])
    function = formula("(x & y).sum() + 10 * (x | y).sum() + 100 * (x ^ y).sum() + 1000 * (~x).sum()")
    assert tp.compare(x.bool(), y.bool(), function).item() == 2242
    with pytest.raises(ValueError, match="truth values"):
        tp.compare(x, 2 * y, function)


def test_with_one_feature_a_captured_number_is_not_mistaken_for_a_vector():
    scale = torch.tensor([3.0])
    got = tp.compare(torch.tensor([[1.0]]), torch.tensor([[5.0]]), lambda x, y: (x - y).abs().sum() * scale)
    assert got.item() == 12


def test_a_formula_must_reduce_its_features():
    with pytest.raises(ValueError, match="reduce it"):
        trace(formula("x - y"))


def test_an_endless_formula_is_refused():
    def endless(x, y):
        while True:
            x = x + y

    with pytest.raises(ValueError, match="limit"):
        trace(endless)


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_declared_derivatives_and_requirements(backend):
    def function(x, y):
        dot = require(x, x >= 0, "x must not be negative") @ y
        return with_derivative(dot.floor(), of=dot, slope=3 * dot)

    x, y = torch.tensor([[1.25, 1.0]], requires_grad=True), torch.tensor([[2.0, 1.0]])
    with tp.backend(backend):
        value = tp.compare(x, y, function)
        assert (value.item(), torch.autograd.grad(value, x)[0].tolist()) == (3, [[21, 10.5]])
        with pytest.raises(ValueError, match="x must not be negative"):
            tp.compare(-x, y, function)
