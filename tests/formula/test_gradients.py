"""Random formulas and their derivatives, through every consumer, against float64 autograd."""

import random

import pytest
import torch

from engine_jobs import COMPILED, SMOOTH, TOLERANCE, WITH_DOT_FORM, Shape, assert_near, job_for, relaid
from torchpairwise.dispatch import evaluate

F32, F64 = torch.float32, torch.float64

# Values stay near 1 and slopes moderate, so that one tolerance fits every formula.
UNARY = (
    "({}).abs()",
    "(-{})",
    "({}).tanh()",
    "({}).sin()",
    "({}).cos()",
    "({}).sigmoid()",
    "({}).atan()",
    "({}).sin().square()",
    "({}).tanh() ** 3",
    "(-({}).square()).exp()",
    "({}).cos().expm1()",
    "({}).abs().log1p()",
    "(1 + ({}).square()).log()",
    "(1 + ({}).abs()).sqrt()",
    "(1 + ({}).abs()) ** -0.7",
    "({}).clamp(-0.4, 0.9)",
    "(0.3 * {})",
    "({} / 1.7)",
)
BINARY = (
    "({} + {})",
    "({} - {})",
    "({} * ({}).tanh())",
    "({} / (1 + ({}).square()))",
    "torch.maximum({}, {})",
    "torch.minimum({}, {})",
    "torch.atan2({}, 2 + ({}).sin())",
    "({} + 0.123) % (2 + ({}).sin())",
    "(2 + ({}).cos()) ** ({}).sin()",
)
FOLDS = (
    "({}).mean()",
    "({}).mean()",
    "({}).amax()",
    "({}).amin()",
    "({}).abs().amax()",
    "({}).logsumexp(0)",
    "((1.5 + ({}).sin()).norm() / len(x))",
    "((1.5 + ({}).sin()).norm(3) / len(x))",
)
VECTORS = (
    "x",
    "y",
    "w",
    "(x - y)",
    "(x * y)",
    "(x + y)",
    "torch.where(x < y, x, w)",
    "(y / y.norm().add(1))",
)
NUMBERS = ("pair", "x[0]", "y[-1]", "(w * (x - y).square()).mean()", "(x - y).square().sum().add(1).log()")


def random_source(rng, depth, is_vector):
    if depth == 0:
        return rng.choice(VECTORS if is_vector else NUMBERS)
    kind = rng.choice((UNARY, BINARY) if is_vector else (UNARY, BINARY, FOLDS, FOLDS))
    first = random_source(rng, depth - 1, is_vector or kind is FOLDS)
    return rng.choice(kind).format(first, random_source(rng, depth - 1, is_vector and rng.random() < 0.6))


def random_job(seed, dtype, sides=(1, 5, 9, 17, 33, 49), features=(1, 2, 3, 5, 9, 16, 21)):
    rng, consumer = random.Random(seed), SMOOTH[seed % len(SMOOTH)]
    source = f"({random_source(rng, 2, True)}).mean() * {random_source(rng, rng.choice((1, 2, 3)), False)}"
    formula = written = eval(f"lambda x, y, w, pair: {source}")
    if consumer == "symmetric":
        formula = lambda x, y, w, pair: written(x, y, w, pair) + written(y, x, w, pair)  # noqa: E731
    batches = rng.choice([((), (), (), ()), ((2, 1), (3,), (), ()), ((), (), (2,), (1, 1))])
    shape = Shape(
        rng.choice(sides), rng.choice(sides), rng.choice(features), rng.choice((1, 3, 9)), 40, batches
    )
    job = job_for(consumer, shape, dtype, seed, formula)
    return job._replace(tensors=[relaid(t, rng) for t in job.tensors]), f"{consumer} {shape} {source}"


def derivatives(function, tensors, order):
    """The results, then each order's gradients of a curved function of the order before."""
    tensors = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
    inputs = [t for t in tensors if t.requires_grad]
    found = last = list(function(*tensors))
    for _ in range(order):
        curved = sum((t + 0.1 * t.square()).sum() for t in last if t.requires_grad)
        total = curved + 0 * sum(t.square().sum() for t in inputs)
        last = torch.autograd.grad(total, inputs, create_graph=True)
        found = [*found, *last]
    return found


def check(job, dtype, backend, order, context=""):
    def ours(*tensors):
        return evaluate(job.text, tensors, job.numbers, job.settings(dtype, backend))

    wide = [t.double() if t.is_floating_point() else t for t in job.tensors]
    expected = derivatives(job.oracle, wide, order)
    for got, wanted in zip(derivatives(ours, job.tensors, order), expected, strict=True):
        assert_near(got, wanted, TOLERANCE[dtype] * 10**order, context)


@pytest.mark.parametrize("seed", range(100, 172))
def test_random_formulas_compile_to_the_right_values(seed):
    dtype = (F32, F32, F64)[seed // len(SMOOTH) % 3]
    job, context = random_job(seed, dtype)
    job.check(dtype, COMPILED[seed % 5 % len(COMPILED)], context)


@pytest.mark.parametrize("seed", range(200, 224))
def test_random_formulas_compile_to_the_right_gradients(seed):
    dtype = (F32, F64)[seed // len(SMOOTH) % 2]
    job, context = random_job(seed, dtype)
    check(job, dtype, COMPILED[seed % 5 % len(COMPILED)], 1, context)


@pytest.mark.parametrize("seed", range(500, 512))
def test_random_formulas_have_the_right_gradients_in_strips(seed):
    dtype = (F32, F64)[seed // len(SMOOTH) % 2]
    job, context = random_job(seed, dtype, sides=(1, 2, 4, 11, 11, 150), features=(1, 3, 45, 45))
    check(job, dtype, COMPILED[seed % 5 % len(COMPILED)], 1, context)


@pytest.mark.parametrize("seed", range(300, 348))
def test_random_formulas_have_the_right_second_derivatives(seed):
    job, context = random_job(seed, F64)
    check(job, F64, "reference", 2, context)


@pytest.mark.parametrize("seed", range(400, 448))
def test_random_formulas_have_the_right_tangents(seed):
    job, context = random_job(seed, F64)
    fixed = [t for t in job.tensors if not t.is_floating_point()]
    moving = tuple(t.contiguous() for t in job.tensors[len(fixed) :])
    directions = tuple(t.flip(-1).cos() for t in moving)
    settings = job.settings(F64, "reference" if seed % 5 else "native")
    got = torch.func.jvp(
        lambda *t: evaluate(job.text, [*fixed, *t], job.numbers, settings), moving, directions
    )
    expected = torch.func.jvp(lambda *t: job.oracle(*fixed, *t), moving, directions)
    for tangent, wanted in zip(got[1], expected[1], strict=True):
        assert_near(tangent, wanted, 1e-11, context)


@pytest.mark.parametrize("consumer", SMOOTH)
def test_gradients_of_the_dot_form_across_tile_edges(consumer):
    for seed, sides in enumerate([(97, 49), (17, 200), (0, 20), (20, 0)]):
        check(job_for(consumer, Shape(*sides, 17), F32, seed), F32, WITH_DOT_FORM, 1, sides)


@pytest.mark.parametrize("consumer", ["dense", "condensed", "product", "listed"])
def test_second_derivatives_compile(consumer):
    def formula(x, y, w, pair):
        return (w * (x - y).square()).sum().sqrt() * pair

    check(job_for(consumer, Shape(19, 21, 5), F64, formula=formula), F64, "native", 2)
