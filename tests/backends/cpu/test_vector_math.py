"""The compiled elementary functions, in units in the last place, against mpmath."""

import functools
import itertools
import math

import mpmath
import numpy as np
import pytest
import torch

from engine_jobs import both_precisions, every_compiled
from torchpairwise import backends
from torchpairwise.backends import Settings
from torchpairwise.formula.graph import PAIR, ROW, Space, apply, operand
from torchpairwise.formula.program import Output, Program, serialize

# For each primitive: its exact value, and the error allowed in ULPs.
UNARY = {
    "sqrt": (mpmath.sqrt, 0.5),
    "exp": (mpmath.exp, 2),
    "expm1": (mpmath.expm1, 3),
    "log": (mpmath.log, 2),
    "log1p": (mpmath.log1p, 2),
    "sin": (mpmath.sin, 3),
    "cos": (mpmath.cos, 3),
    "tanh": (mpmath.tanh, 4),
    "sigmoid": (lambda x: 1 / (1 + mpmath.exp(-x)), 4),
    "floor": (mpmath.floor, 0),
    "round": (mpmath.nint, 0),
}
BINARY = ("atan2", "pow", "fmod", "maximum", "minimum")
NAMES = [*UNARY, *BINARY]


def compute(a, b, backend, vectors=True):
    """Every primitive on `a`, or on `a` and `b`, in vectors or one number at a time."""
    space = Space(ROW, 0 if vectors else None)
    args = operand(0, space), operand(1, space)
    outputs = tuple(Output(apply(name, *args[: 1 + (name in BINARY)]), space.feature) for name in NAMES)
    text = serialize(Program((space, space), outputs, "rows", ROW))
    found = backends.run(text, [a[None], b[None]], (), Settings(a.dtype, 0, backend))
    return {name: values[0] for name, values in zip(NAMES, found, strict=True)}


@functools.cache
def arguments(dtype):
    """Every magnitude, the working range, and the places where a reduction changes branch or cancels."""
    rng, limits = np.random.default_rng(0), torch.finfo(dtype)
    top, wobble = math.log(limits.max), 1 + limits.eps * np.arange(-2, 3)
    edges = [
        1,
        0.5,
        1.5,
        2**0.5,
        0.5**0.5,
        2**0.5 - 1,
        1 - 0.5**0.5,
        math.log(2) / 2,
        20,
        1e6,
        1 / limits.eps,
    ]
    edges += [top, math.log(limits.tiny), *(n * math.pi / 2 for n in (1, 2, 3, 4, 29, 1001, 600_001))]
    sizes = [
        np.exp(rng.uniform(math.log(limits.tiny * limits.eps), top, 150)),
        np.exp(rng.uniform(-20, 15, 200)),
        rng.uniform(0, top + 2, 150),
        rng.uniform(0, 2, 400),
        np.outer(edges, wobble).ravel(),
    ]
    a = torch.tensor(np.concatenate([*sizes, *map(np.negative, sizes)])).to(dtype)
    return a, a[rng.permutation(len(a))]


def exactly(function, *tensors):
    """Complex results are NaN. Far beyond the range of floats, mpmath would take too long."""
    with mpmath.workprec(120):
        values = [function(*map(mpmath.mpf, row)) for row in zip(*(t.tolist() for t in tensors), strict=True)]
    return [value if isinstance(value, mpmath.mpf) else mpmath.nan for value in values]


@functools.cache
def exact_unary(name, dtype):
    a = arguments(dtype)[0]
    return exactly(UNARY[name][0], a.clamp(-1e4, 1e4) if name in ("exp", "expm1", "tanh", "sigmoid") else a)


def ulps(got, exact):
    """The error of each value. Results at the very bottom of the range may be flushed to zero."""
    limits, errors = torch.finfo(got.dtype), []
    rounded = torch.tensor([float(value) for value in exact], dtype=torch.float64).to(got.dtype)
    for ours, truth, near in zip(got.tolist(), exact, rounded.tolist(), strict=True):
        if not (math.isfinite(near) and math.isfinite(ours)):
            errors.append(0 if str(ours) == str(near) else math.inf)
        elif ours == 0 and abs(near) < 2 * limits.tiny:
            errors.append(0)
        else:
            unit = max(2.0 ** (math.frexp(near)[1] - 1), limits.tiny) * limits.eps
            errors.append(float(abs(truth - ours) / unit))
    return torch.tensor(errors, dtype=torch.float64)


def assert_within(errors, allowed, name, *inputs):
    worst = (errors - allowed).argmax()
    assert (errors <= allowed).all(), f"{name}{[t[worst].item() for t in inputs]} is {errors[worst]} ULPs off"


@every_compiled
@both_precisions
def test_errors_in_ulps(dtype, backend):
    a, b = arguments(dtype)
    found = compute(a, b, backend)
    for name, (_, allowed) in UNARY.items():
        assert_within(ulps(found[name], exact_unary(name, dtype)), allowed, name, a)
    a, b = a[(a != 0) & (b != 0)], b[(a != 0) & (b != 0)]
    assert_within(ulps(compute(a, b, backend)["atan2"], exactly(mpmath.atan2, a, b)), 3, "atan2", a, b)

    exact = torch.from_numpy(np.fmod(a.numpy(), b.numpy()))
    assert torch.equal(compute(a, b, backend)["fmod"], exact)

    base, exponent = a.abs(), b.fmod(8)
    errors = ulps(compute(base, exponent, backend)["pow"], exactly(mpmath.power, base, exponent))
    assert_within(errors, 2 + 3 * (exponent * base.log()).abs(), "pow", base, exponent)


@every_compiled
@both_precisions
@pytest.mark.parametrize("vectors", [True, False], ids=["vectors", "scalars"])
def test_special_values(vectors, dtype, backend):
    limits = torch.finfo(dtype)
    sizes = [0.0, limits.tiny / 8, 0.5, 1, 2, 2.5, 3, 1e30, limits.max * 0.9, math.inf, math.nan]
    a, b = torch.tensor(list(itertools.product([*sizes, *(-s for s in sizes)], repeat=2)), dtype=dtype).T
    for name, got in compute(a, b, backend, vectors).items():
        expected = getattr(torch, name)(*(a, b)[: 1 + (name in BINARY)])
        if name == "fmod":
            # PyTorch's gives NaN where the quotient overflows.
            with np.errstate(invalid="ignore"):
                expected = torch.from_numpy(np.fmod(a.numpy(), b.numpy()))
        wrong = ~torch.isclose(got, expected, rtol=1000 * limits.eps, atol=limits.tiny, equal_nan=True)
        assert not wrong.any(), (name, a[wrong], b[wrong], got[wrong], expected[wrong])


@every_compiled
@both_precisions
def test_the_exponential_of_a_pair_keeps_the_promised_accuracy(dtype, backend):
    """Pairs get a cheaper exponential, whose error may grow with its argument."""
    special = torch.tensor([0, math.inf, -math.inf, math.nan, 1e30, -1e30], dtype=dtype)
    t = arguments(dtype)[0]
    t = t[t.abs() < -math.log(torch.finfo(dtype).tiny) - 1]
    text = serialize(Program((Space(PAIR),), (Output(apply("exp", operand(0, Space(PAIR)))),)))
    (got,) = backends.run(text, [torch.cat([special, t])[None]], (), Settings(dtype, 0, backend))
    torch.testing.assert_close(got[0, :6], special.exp(), rtol=0, atol=0, equal_nan=True)
    assert_within(ulps(got[0, 6:], exactly(mpmath.exp, t)), 4 + 2 * t.abs(), "exp", t)
