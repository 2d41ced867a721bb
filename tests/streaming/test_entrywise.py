"""The algebra and the masks, against the same operations on dense tensors."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.formula.graph import FOLDS, walk
from torchpairwise.formula.program import parse

SCALAR = torch.tensor(0.7, dtype=torch.float64)

# Each runs on two lazy matrices and on their dense twins.
OPERATIONS = [
    *"a+b 2.5-a a*b a/b 3/a a**1.5 2**a a**b -a abs(a-b)".split(),
    *"SCALAR-a a/SCALAR SCALAR*a SCALAR**a".split(),
    *"a<b a<=0.9 a>b SCALAR>=a (a<b)&(b>0.5) (a<b)|(b>0.5) ~(a<b) (a<b)*b a.eq(a) a.ne(b) a.T+b".split(),
    *(f"torch.{name}(a - 2 * b)" for name in "neg abs square exp sin cos tanh sigmoid relu isnan".split()),
    *(f"a.{name}()" for name in "sqrt log log1p expm1 rsqrt reciprocal".split()),
    *(f"torch.{name}(a, b)" for name in "minimum maximum min max sub div logical_and logical_or lt".split()),
    "torch.add(a, b, alpha=3)",
    "torch.ones(()).numpy()[()] * a",
    "torch.where(a > b, a, 0.25)",
    "torch.where(torch.eye(5, dtype=torch.bool), 2.0, b)",
    "a.where(a > 1, b)",
    "a.clamp(0.8, 1.9)",
    "torch.clamp(a, max=SCALAR)",
    "torch.logical_not(a > 1)",
    "torch.transpose(a, -1, -2)",
    "torch.sum(a, -1, True)",
    "torch.logsumexp(a, dim=0)",
    "torch.var(a, 1, correction=0)",
    "torch.trace(a)",
    "torch.diagonal(a)",
    "torch.median(a)",
    "torch.quantile(a, 0.3)",
    "torch.nn.functional.softmax(a, dim=-1)",
    "torch.topk(a, 2).indices",
    "torch.max(a, 0).values",
    "torch.matmul(a, torch.ones(5, dtype=torch.float64))",
]


def pair():
    x, y = torch.randn(2, 5, 2, dtype=torch.float64, requires_grad=True)
    u = torch.randn(5, 4, dtype=torch.float64, requires_grad=True)
    lazy = tp.lazy(x, y, backend="reference"), tp.lazy(u, metric="rbf", gamma=0.1)
    return (x, y, u), lazy, (torch.cdist(x, y), torch.exp(-0.1 * (u[:, None] - u).square().sum(-1)))


def dense(result):
    return result.to_dense() if isinstance(result, tp.LinearMap) else result


@pytest.mark.parametrize("operation", OPERATIONS)
def test_operations_match_pytorch(operation):
    leaves, *twins = pair()
    found, expected = (dense(eval(operation, globals(), {"a": a, "b": b})) for a, b in twins)
    assert_close(found, expected)
    if expected.requires_grad:
        gradients = [
            torch.autograd.grad(r.square().sum(), leaves, materialize_grads=True) for r in (found, expected)
        ]
        assert_close(*gradients)


BINARY = [torch.add, torch.sub, torch.mul, torch.minimum, lambda a, b: a.where(a > b + 0.123, b.T)]
UNARY = [torch.tanh, torch.neg, lambda a: a.mT, lambda a: 0.3 * a, lambda a: 0.3 - a]
TREES = st.recursive(
    st.integers(0, 3),
    lambda tree: st.tuples(st.sampled_from(UNARY), tree) | st.tuples(st.sampled_from(BINARY), tree, tree),
    max_leaves=8,
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(TREES)
def test_any_composition_matches_pytorch(tree):
    (x, y, u), (a, b), twins = pair()
    stored = torch.randn(5, 5, dtype=torch.float64)
    lazies = a, b, tp.lazy(y, x, "manhattan"), tp.as_lazy(stored)

    def built(node, leaves):
        return leaves[node] if isinstance(node, int) else node[0](*(built(arg, leaves) for arg in node[1:]))

    with tp.backend("reference"):
        assert_close(built(tree, lazies) @ u, built(tree, (*twins, torch.cdist(y, x, 1), stored)) @ u)


def test_terms_on_the_same_samples_share_their_fold():
    x, y = torch.randn(2, 6, 3)
    mixture = 0.7 * tp.lazy(x, y, "rbf", gamma=0.2) + 0.3 * tp.lazy(x, y, "rbf", gamma=4.0)
    program = parse(mixture.expression.text)
    assert len(program.operands) == 2
    assert sum(node.op in FOLDS for node in walk(program.roots)) == 1


def test_numbers_do_not_change_the_program():
    matrix = tp.lazy(torch.randn(4, 2))
    assert (matrix * 0.3 + 7).expression.text == (matrix * 0.4 + 9).expression.text


def test_values_for_rows_and_columns():
    x, y, r, c = torch.randn(4, 2), torch.randn(6, 2), torch.randn(3, 4), torch.randn(6)
    matrix, expected = tp.lazy(x, y, backend="reference"), torch.cdist(x, y)
    assert_close(matrix.add_rows(r).weight_columns(c).to_dense(), (expected + r[..., None]) * c)
    assert_close(matrix.add_columns(c).weight_rows(r).to_dense(), (expected + c) * r[..., None])
    assert_close((matrix.row_values(r) - matrix.column_values(c)).to_dense(), r[..., None] - c)
    assert_close((matrix.row_index() * 6 + matrix.column_index()).to_dense(), torch.arange(24).view(4, 6))


def test_dtypes_promote_as_in_pytorch():
    half, single = tp.lazy(torch.randn(3, 2).half()), tp.lazy(torch.randn(3, 2))
    assert (half * SCALAR + 1.5).dtype == torch.float16
    assert (
        (half + single).dtype == ((single > 1) * 2.5).dtype == (single.row_index() / 2).dtype == torch.float32
    )
    assert single.add_rows(torch.ones(3, dtype=torch.float64)).dtype == torch.float64
    assert (single > 1).sum().dtype == torch.int64


def test_comparisons_of_float64_and_sums_of_integers_stay_exact():
    close = tp.as_lazy(torch.tensor([[1, 1 + 1e-12]], dtype=torch.float64))
    assert (close > 1).to_dense().tolist() == [[False, True]]
    assert tp.as_lazy(torch.tensor([[2**40 + 1, 2]])).sum().item() == 2**40 + 3
    grid = tp.lazy(torch.zeros(5001, 1))
    assert (grid.row_index() * 5001 + grid.column_index()).diagonal()[-2] == 4999 * 5002
    assert (grid.row_index() - (2**30 + 1)).diagonal()[0] == -(2**30 + 1)


def test_a_lazy_matrix_sees_changes_to_its_inputs():
    x = torch.zeros(2, 1)
    matrix = tp.lazy(x) + 1
    x[0] = 3
    assert matrix.to_dense().tolist() == [[1, 4], [4, 1]]


OFFSETS = torch.arange(6) - torch.arange(4)[:, None]
BIG = torch.tensor([2**60, 2**60 + 1, -(2**60), 2**24 + 1, 2**24, 2**60])
CLOSE = torch.tensor([1, 1 + 1e-12, 0.0, math.nan, -0.0, 1], dtype=torch.float64)
COLUMNS = torch.tensor([True, False, True, True, False, False])
MASKS = {
    "causal": (tp.masks.causal(1), OFFSETS <= 1),
    "band": (tp.masks.band(1, 2), (OFFSETS >= -1) & (OFFSETS <= 2)),
    "combined": (~tp.masks.causal() | tp.masks.diagonal(), OFFSETS >= 0),
    "large labels": (tp.masks.same_group(BIG[:4], BIG), BIG[:4, None] == BIG),
    "float labels": (tp.masks.different_group(CLOSE[:4], CLOSE), CLOSE[:4, None] != CLOSE),
    "batched labels": (
        tp.masks.same_group(OFFSETS[:2, :4].int(), OFFSETS[0]),
        OFFSETS[:2, :4, None] == OFFSETS[0],
    ),
    "columns": (COLUMNS, COLUMNS.expand(4, 6)),
    "rows": (COLUMNS[:4, None], COLUMNS[:4, None].expand(4, 6)),
    "tensor and rule": (COLUMNS & tp.masks.causal(2), COLUMNS & (OFFSETS <= 2)),
    "lazy and rule": (tp.as_lazy(OFFSETS > 0) & tp.masks.causal(2), (OFFSETS > 0) & (OFFSETS <= 2)),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks(name):
    (mask, expected), ones = MASKS[name], tp.as_lazy(torch.ones(4, 6))
    with tp.backend("reference"):
        assert_close(ones.masked(mask, -1).to_dense(), expected * 2.0 - 1)
        assert_close(ones.masked(mask).mT.to_dense(), expected.mT.float())
        assert_close(ones.count_nonzero(-2, mask=mask), expected.sum(-2))


def test_the_diagonal_of_a_block_is_exact_beyond_float32():
    count = 2**24 + 8
    identity = tp.eye_like(torch.zeros(()).expand(count, count))
    places = torch.arange(count - 4, count)
    assert_close(identity.block(places, places), torch.eye(4))


A = tp.as_lazy(torch.ones(3, 4))
MISTAKES = [
    (lambda: A + A.T, ValueError, "one size"),
    (lambda: A + torch.ones(4), TypeError, "add_rows"),
    (lambda: A.add_rows(torch.ones(4)), ValueError, r"values must be \[..., 3\]"),
    (lambda: bool(A > 1), TypeError, "truth value"),
    (lambda: torch.linalg.inv(A), TypeError, "does not take a lazy matrix"),
    (lambda: torch.div(A, 2, rounding_mode="floor"), TypeError, "rounding_mode"),
    (lambda: torch.exp(A, out=torch.ones(3, 4)), TypeError, "out"),
    (lambda: A.sum(mask=torch.ones(3, 4)), TypeError, "mask must hold bools"),
    (lambda: A.sum(mask=torch.ones(3, dtype=torch.bool)), ValueError, "broadcast"),
    (lambda: A.sum(mask=tp.masks.same_group(torch.arange(3))), ValueError, "other must be"),
    (lambda: tp.masks.band(1.5), TypeError, "lower must be an integer"),
    (lambda: tp.as_lazy(torch.ones(3)), ValueError, "matrix must be"),
]


@pytest.mark.parametrize(("call", "kind", "message"), MISTAKES)
def test_mistakes_are_explained(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
