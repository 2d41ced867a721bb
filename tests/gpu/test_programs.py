"""Every pair pattern and reduction against float64 PyTorch, over shapes, layouts and dtypes."""

import math
import random

import pytest
import torch

from engine_jobs import BATCHES, CONSUMERS, TOLERANCE, Shape, both_precisions, job_for, relaid
from gpu_jobs import check, run
from torchpairwise.backends.gpu import launch
from torchpairwise.formula.graph import COLUMN, PAIR, ROW, Space, apply, constant, fold, operand
from torchpairwise.formula.program import Output, Program, serialize

pytestmark = pytest.mark.usefixtures("launches")
F32, F64 = torch.float32, torch.float64
ENTRY = operand(0, Space(PAIR))

# Between them: every tile, unrolled and looped features, the matrix units, splits and batches.
SHAPES = {
    "unrolled": (Shape(70, 67, 3, extra=2, listed=70), F32),
    "matrices": (Shape(67, 70, 17, extra=35, listed=70), F32),
    "few rows": (Shape(3, 300, 6, listed=70), F64),
    "batches": (Shape(5, 7, 5, listed=20, batches=BATCHES[1]), F32),
}


def reduce(reduction, nodes, tensors, k=0):
    outputs = tuple(Output(node, node.feature) for node in nodes)
    text = serialize(Program((Space(PAIR),), outputs, keep=ROW, reduction=reduction))
    return run(text, tensors, dtype=tensors[0].dtype, k=k)


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("consumer", CONSUMERS)
def test_every_consumer(consumer, kind):
    shape, dtype = SHAPES[kind]
    job, rng = job_for(consumer, shape, dtype), random.Random(consumer)
    if kind != "unrolled":
        job = job._replace(tensors=[relaid(tensor, rng) for tensor in job.tensors])
    check(job, dtype)


@pytest.mark.parametrize("consumer", ["dense", "product", "transposed_product"])
def test_matrix_units_in_float64(consumer):
    check(job_for(consumer, Shape(20, 33, 17, extra=17), F64), F64)


@pytest.mark.parametrize("consumer", ["dense", "condensed", "row_sums", "smallest"])
def test_more_rows_than_a_tile_or_a_band(consumer):
    check(
        job_for(
            consumer, Shape(*{"dense": (150, 270), "condensed": (140, 1)}.get(consumer, (270, 18)), 2), F32
        )
    )


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_no_pairs(consumer):
    for shape in (Shape(0, 4, 2, listed=0), Shape(4, 0, 2, listed=0), Shape(2, 2, 2, listed=4)):
        check(job_for(consumer, shape, F32), context=shape)


@pytest.mark.parametrize("consumer", ["column_sums", "product", "exponential", "count", "largest", "collect"])
def test_a_reduction_is_split_when_rows_are_few(consumer, monkeypatch):
    monkeypatch.setattr(launch, "SHORTEST_SPAN", 1)
    splits, split = [], launch._Run.split
    monkeypatch.setattr(launch._Run, "split", lambda *a, **k: splits.append(split(*a, **k)) or splits[-1])
    check(job_for(consumer, Shape(60, 60, 2, extra=1, batches=BATCHES[0]), F32))
    assert splits[0][0] > 1


@pytest.mark.parametrize("k", [1, 2, 7, 40, 41])
def test_any_length_of_a_selection(k):
    check(job_for("smallest", Shape(5, 40, 2, extra=k), F32))


@both_precisions
@pytest.mark.parametrize("reduction", ["smallest", "largest"])
def test_selection_orders_special_values_like_a_stable_sort(reduction, dtype):
    special = torch.tensor([0.0, -0.0, math.nan, -math.nan, math.inf, -math.inf, 1e-40, -1, 2], dtype=dtype)
    entries = special[torch.randint(9, (16, 20), generator=torch.Generator().manual_seed(0))]
    values, indices = reduce(reduction, [ENTRY, constant(1)], [entries], k=9)
    expected = entries.sort(stable=True, descending=reduction == "largest")
    assert torch.equal(indices, expected.indices[:, :9])
    torch.testing.assert_close(1 / values, 1 / expected.values[:, :9], rtol=0, atol=0, equal_nan=True)


@both_precisions
def test_exponential_sums_over_any_range(dtype, monkeypatch):
    monkeypatch.setattr(launch, "PROGRAMS", 2)
    logits = torch.linspace(0, 1, 900, dtype=dtype) * torch.tensor([1e-3, 1, -1, 3e4, -3e4, 1, 1, 1])[:, None]
    logits[5], logits[6, 3], logits[7, :800] = -math.inf, math.nan, -math.inf
    shift, total = reduce("exponential", [ENTRY, constant(1)], [logits])
    assert torch.equal(shift, logits.amax(-1).nan_to_num(0, 0, 0))
    expected = (logits.double() - shift[:, None]).exp().sum(-1)
    torch.testing.assert_close(total.double(), expected, rtol=TOLERANCE[dtype], atol=0, equal_nan=True)


@pytest.mark.parametrize("length", [3, 13, 40])
def test_common_bits(length):
    spaces, generator = (Space(ROW, 0), Space(COLUMN, 0)), torch.Generator().manual_seed(0)
    shared = fold("sum", apply("common_bits", *(operand(*pair) for pair in enumerate(spaces))), 0)
    x, y = (torch.randint(0, 256, (n, length), generator=generator).byte() for n in (20, 37))
    x[0] = y[0] = 255
    x_bits, y_bits = (((v[..., None] >> torch.arange(8)) & 1).flatten(1).float() for v in (x, y))
    assert torch.equal(run(serialize(Program(spaces, (Output(shared),))), [x, y])[0], x_bits @ y_bits.T)


@pytest.mark.parametrize(
    "storage",
    [(torch.float16, torch.bfloat16, F64, torch.bool), (torch.uint8, torch.int16, torch.bool, torch.int8)],
    ids=["halves", "integers"],
)
@pytest.mark.parametrize("rows", [5, 20])
def test_mixed_storage(storage, rows):
    job = job_for("dense", Shape(rows, 18, 16), F32)
    tensors = [(4 * t).abs().round().to(dtype) for t, dtype in zip(job.tensors, storage, strict=True)]
    check(job._replace(tensors=tensors))


@pytest.mark.parametrize("consumer", ["listed_by_row", "listed_by_column"])
@pytest.mark.parametrize(("side", "index"), [(0, 20), (1, 2**62)])
def test_a_sum_over_a_bad_list_is_nan_without_waiting_for_the_device(consumer, side, index):
    job = job_for(consumer, Shape(20, 30, 2, listed=9), F32)
    job.tensors[side][-1] = index
    assert all(result.isnan().all() for result in run(job.text, job.tensors, job.numbers))


@pytest.mark.parametrize(("side", "index"), [(0, 20), (1, 2**62)])
def test_a_listed_index_out_of_range_raises(side, index):
    job = job_for("listed", Shape(20, 30, 2, listed=9), F32)
    job.tensors[side][-1] = index
    with pytest.raises(ValueError, match="beyond the last row or column"):
        check(job)


_UNARY = "sign sigmoid round floor exp expm1 log log1p tanh sin cos sqrt neg".split()
_EDGES = [0.0, 1e-30, 1e-9, 1e-4, 0.3, 0.36, 0.5, 1, 1.5, 2, 2.5, 3, 11.3, 1e9, math.inf, math.nan]


@both_precisions
def test_elementary_functions(dtype):
    edges = torch.tensor(_EDGES + [-edge for edge in _EDGES], dtype=dtype)
    a, b = torch.cartesian_prod(edges, edges).T
    spaces = (Space(ROW),) * 2
    x, y = (operand(*pair) for pair in enumerate(spaces))
    nodes = {name: apply(name, x) for name in _UNARY}
    nodes |= {name: apply(name, x, y) for name in ("pow", "atan2", "fmod", "maximum", "minimum", "div")}
    text = serialize(Program(spaces, tuple(map(Output, nodes.values())), "rows", ROW))
    for name, got in zip(nodes, run(text, [a, b], dtype=dtype), strict=True):
        expected = getattr(torch, name)(*(a.double(), b.double())[: len(nodes[name].args)]).to(dtype)
        expected = torch.where(a.isnan(), a, expected) if name == "sign" else expected
        ulps = (1 + (b * a.abs().log()).abs().nan_to_num(0, 0)) * 4 if name == "pow" else 16
        limits = torch.finfo(dtype)
        is_near = (got - expected).abs() <= ulps * limits.eps * expected.abs().nan_to_num(0, 0) + limits.tiny
        is_right = is_near | (got == expected) | (got.isnan() & expected.isnan())
        assert is_right.all(), (name, a[~is_right], b[~is_right], got[~is_right])
