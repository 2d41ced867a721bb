import math

import pytest
import torch

from torchpairwise.backends import Settings, run
from torchpairwise.formula.graph import ROW, Space, apply, operand, where
from torchpairwise.formula.intervals import Interval, enclose, possible
from torchpairwise.formula.program import Output, Program, serialize

A, B, A_LOW, A_HIGH, B_LOW, B_HIGH = (operand(index, Space(ROW)) for index in range(6))
LEAVES = {A: Interval(A_LOW, A_HIGH), B: Interval(B_LOW, B_HIGH)}

FORMULAS = {
    "sums": A + B - (-A),
    "products": A * B * -3 + A * A * 2,
    "quotient": A / B,
    "magnitudes": apply("maximum", abs(A), B * B),
    "sine": apply("sin", A * 3 - B),
    "angle": apply("atan2", A, B),
    "power": abs(A) ** 2.5,
    "monotone": apply("exp", A) + apply("tanh", B) + apply("log1p", abs(A)),
    "branch": where(A > B, A, 1 - B),
}


def evaluate(*nodes):
    """On intervals of every scale, some of which end in zero or infinity, and on points inside them."""
    generator = torch.Generator().manual_seed(0)
    draws = torch.randn(2, 3, 20_000, generator=generator) * 10 ** torch.linspace(-3, 2, 20_000)
    draws[:, 0, ::50], draws[0, 1, ::70], draws[1, 2, ::90] = 0, math.inf, -math.inf
    (a_low, a, a_high), (b_low, b, b_high) = draws.sort(1).values
    program = Program((Space(ROW),) * 6, tuple(map(Output, nodes)), "rows", ROW)
    return run(serialize(program), [a, b, a_low, a_high, b_low, b_high], [], Settings(torch.float32))


@pytest.mark.parametrize("name", FORMULAS)
def test_the_ends_enclose_what_the_kernel_computes(name):
    value, low, high = evaluate(FORMULAS[name], *enclose(FORMULAS[name], LEAVES))
    assert not ((low > value) | (high < value)).any()
    assert low.isfinite().float().mean() > 0.01


def test_a_condition_that_holds_somewhere_is_possible():
    condition = ((A <= B) | A.eq(0)) & (abs(B) < 2) & A.ne(B)
    holds, may_hold = evaluate(condition, possible(condition, LEAVES))
    assert (may_hold >= holds).all()
    assert 0 < holds.sum() < may_hold.sum() < len(may_hold)
