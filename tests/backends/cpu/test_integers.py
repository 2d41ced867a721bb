"""The bounds from integer dot products enclose every entry, are tight, and agree between processors."""

import ctypes
import functools
import math
from dataclasses import replace
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchpairwise as tp
from engine_jobs import both_precisions, threads
from torchpairwise.backends.cpu import filters, integers, launch, plan, target, variants
from torchpairwise.backends.cpu.builder import Function
from torchpairwise.backends.cpu.frame import Variant
from torchpairwise.backends.cpu.values import Value, larger, smaller
from torchpairwise.formula.graph import COLUMN, PAIR, ROW, Space, fold, operand
from torchpairwise.formula.program import Output, Program, measure, serialize

F32, F64 = torch.float32, torch.float64
SPACES = (Space(ROW, 0), Space(COLUMN, 0), Space(PAIR))
X, Y, EXACT = (operand(*pair) for pair in enumerate(SPACES))
ENTRIES = {"difference": fold("sum", (X - Y) ** 2, 0), "product": fold("sum", X * Y, 0)}
BOLDNESS = {"shorts": 1, "bytes": 2}
# Only its shape counts: `emitted` supplies the outputs.
PROGRAM = Program(SPACES, (Output(EXACT),) * 2, keep=ROW)
HOST = target.host()

needs_bytes = pytest.mark.skipif(not HOST.multiplies_bytes, reason="needs products of bytes")
needs_x86 = pytest.mark.skipif(not (HOST.is_x86 and HOST.multiplies_bytes), reason="needs AVX2")
each_entry = pytest.mark.parametrize("entry", ENTRIES)
each_width = pytest.mark.parametrize(
    "width", [pytest.param("shorts", marks=needs_x86), pytest.param("bytes", marks=needs_bytes)]
)


def emitted(entry, width, dtype, processor, deep=False):
    """For each row: how many entries are outside their bounds, and the summed width of those."""

    def outputs(kernel):
        low, high, *_ = filters.bounds(ENTRIES[entry], kernel, BOLDNESS[width])
        return [[Output((low > EXACT) | (high < EXACT))], [Output(high - low)]]

    variant = Variant(processor, dtype, (dtype,) * 3, coarse=width == "bytes", deep=deep)
    with mock.patch.object(plan, "lowered", outputs):
        return plan.emit(serialize(PROGRAM), variant).ir


def loaded(ir, processor):
    code = plan.link(ir, processor, "plan_workspace", "plan_run")

    def run(x, y, exact):
        layouts = [(t.shape, t.stride(), t.dtype) for t in (x, y, exact)]
        sizes = measure(PROGRAM, [shape for shape, *_ in layouts])
        table = torch.tensor(launch.size_table(PROGRAM, sizes, layouts, 0, 1))
        results = x.new_empty(2, len(x))
        data = torch.tensor([t.data_ptr() for t in (x, y, exact, *results)])
        count = plan._WORKSPACE(code["plan_workspace"])(table.data_ptr())
        workspace = torch.full((count,), 255, dtype=torch.uint8)
        arguments = table.data_ptr(), data.data_ptr(), None, workspace.data_ptr(), ctypes.c_void_p()
        assert plan._RUN(code["plan_run"])(*arguments, 2**62, 0) == 0
        return results

    return run


@functools.cache
def checker(entry, width, dtype, deep=False):
    return loaded(emitted(entry, width, dtype, HOST, deep), HOST)


def exact(entry, x, y):
    a, b = x.double()[:, None], y.double()
    return ((a - b) ** 2 if entry == "difference" else a * b).sum(-1).to(x.dtype)


def _runs(rows, d):
    """All of a sample's length in the features that share one accumulator."""
    places = torch.arange(d)
    chosen = (places // 128 == 0) & (places % 4 // 2 == torch.arange(rows)[:, None] % 2)
    return chosen * (1 + torch.rand(rows, d) / 50)


def _halfway(rows, d):
    """Every residual is nearly half a step, in the direction of the sample."""
    return torch.cat([torch.full((rows, 1), 90.0), torch.randint(0, 2, (rows, d - 1)) + 0.499], 1)


SHAPES = {
    "normal": torch.randn,
    "heavy tails": lambda rows, d: torch.randn(rows, d) / torch.randn(rows, d),
    "one huge": lambda rows, d: torch.randn(rows, d) + 1e4 * (torch.arange(d) == torch.randint(d, (rows, 1))),
    "two huge": lambda rows, d: torch.randn(rows, d) + 1e4 * (torch.arange(d) < 2),
    "constant": lambda rows, d: torch.rand(rows, 1).expand(rows, d),
    "positive": lambda rows, d: 1 + torch.rand(rows, d) / 20,
    "one direction": lambda rows, d: torch.rand(rows, 1) * torch.randn(d),
    "signs": lambda rows, d: torch.randn(d).sign().expand(rows, d),
    "sparse": lambda rows, d: torch.randn(rows, d) * (torch.rand(rows, d) < 0.05),
    "runs": _runs,
    "halfway": _halfway,
}


def samples(shape, rows, d, dtype):
    """Some rows, their negatives, and enough zeros to keep the centre there."""
    drawn = SHAPES[shape](rows, d).to(dtype)
    spaced = drawn.new_zeros(rows, 6, d)
    spaced[:, 0], spaced[:, 3] = drawn, -drawn
    return spaced.flatten(0, 1)


@both_precisions
@each_width
@each_entry
@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    shapes=st.tuples(*[st.sampled_from(list(SHAPES))] * 2),
    is_self=st.booleans(),
    d=st.sampled_from([7, 16, 30, 64, 127, 128, 129, 257, 386]),
    exponents=st.sampled_from(
        [(0, 0)] * 6 + [(n, n) for n in (-1.1, -0.55, -0.4, 0.4, 0.48)] + [(-0.6, 0.4)]
    ),
    offset=st.sampled_from([0, 0, 1, 1000]),
    seed=st.integers(0, 1000),
)
def test_bounds_enclose_every_entry(entry, width, dtype, shapes, is_self, d, exponents, offset, seed):
    torch.manual_seed(seed)
    x, y = (
        (samples(shape, rows, d, dtype) + offset) * torch.finfo(dtype).max ** exponent
        for shape, rows, exponent in zip(shapes, (4, 17), exponents, strict=True)
    )
    x = y[:30] if is_self else x
    violations, _ = checker(entry, width, dtype)(x, y, exact(entry, x, y))
    assert not violations.any()


@each_width
@pytest.mark.parametrize("shape", ["normal", "constant", "signs"])
def test_the_longest_samples_do_not_overflow(shape, width):
    torch.manual_seed(0)
    x = samples(shape, 1, integers.MOST_FEATURES, F32)[[0, 1, 3]]
    violations, widths = checker("product", width, F32, deep=True)(x, x, exact("product", x, x))
    assert not violations.any()
    assert widths.isfinite().all()


@both_precisions
@each_width
@each_entry
def test_bounds_are_as_tight_as_the_rounding(entry, width, dtype):
    torch.manual_seed(0)
    x, y = (torch.randn(rows, 384, dtype=dtype) + 3 for rows in (100, 200))
    _, widths = checker(entry, width, dtype)(x, y, exact(entry, x, y))
    # Both sides' residuals, both ways. A difference has twice its product's.
    share = widths.mean() / len(y) / 384 / (2 if entry == "difference" else 1)
    assert 0 < share < {"bytes": 0.065, "shorts": 0.003}[width]


@each_width
@each_entry
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e30])
def test_a_special_value_voids_its_own_bounds_only(value, entry, width):
    torch.manual_seed(0)
    x, y = torch.randn(20, 131), torch.randn(50, 131)
    x[::7, -1] = value
    _, widths = checker(entry, width, F32)(x, y, exact(entry, x, y))
    assert torch.equal(widths.isnan(), torch.arange(20) % 7 == 0)


def _grouped_products(a, b, group):
    """In 32 bits, with the first factor unsigned if it is a byte."""
    products = (a.to("i32", signed=a.type.bits > 8) * b.to("i32")).split()
    sums = [sum(x.shuffle(x, range(n, a.type.lanes, group)) for n in range(group)) for x in products]
    return Value(a.function, sums[0].type, *(total.parts[0] for total in sums))


def _plain_pairs(a, b):
    sums = _grouped_products(a, b, 2)
    return larger(smaller(sums, 2**15 - 1), -(2**15)).to("i16") if a.type.bits == 8 else sums


@needs_x86
@pytest.mark.parametrize(("vector_bytes", "dtype"), [(32, F32), (64, F32), (64, F64)])
def test_vnni_gives_the_same_bounds(vector_bytes, dtype, monkeypatch):
    """Plain arithmetic stands in for the instructions, by their definitions, so AVX2 can run any width."""
    monkeypatch.setattr(integers, "_pairs", _plain_pairs)
    monkeypatch.setattr(integers, "_fours", lambda total, a, b: total + _grouped_products(a, b, 4))
    monkeypatch.setattr(Function, "keep_order", lambda *_: None)
    plain = replace(target.runnable("avx2"), vector_bytes=vector_bytes)
    with_vnni = replace(plain, features=plain.features + ",+avxvnni")
    runs = [loaded(emitted("product", "bytes", dtype, each), plain) for each in (plain, with_vnni)]
    torch.manual_seed(0)
    for shape in SHAPES:
        x = samples(shape, 7, 301, dtype)
        by_pairs, by_fours = (run(x, x, exact("product", x, x)) for run in runs)
        assert not by_pairs[0].any()
        assert torch.equal(by_pairs, by_fours)


@pytest.mark.parametrize(
    ("name", "feature", "instruction"),
    [
        ("avx2", "avxvnni", "vpdpbusd"),
        ("avx512", "avx512vnni", "vpdpbusd"),
        ("avx512", "avx2", "vpmaddubsw"),
        ("neon", "dotprod", "sdot"),
    ],
)
def test_each_processor_gets_its_instruction(name, feature, instruction):
    processor = target.PORTABLE[name]
    processor = replace(processor, features=f"{processor.features},+{feature}")
    module = target.load_llvm().parse_assembly(emitted("difference", "bytes", F32, processor))
    assert plan._machine(processor).emit_assembly(module).count(instruction) >= 12


def troubled(kind, rows, dtype):
    points = torch.randn(rows, 130, dtype=dtype)
    if kind == "tight clusters":
        return points / 1000 + torch.eye(130)[torch.arange(rows) % 3]
    if kind == "repeats":
        return points[torch.randint(40, (rows,))]
    if kind == "special":
        points[::50] = 0
        points[1::50, 3], points[2::50, 129] = math.nan, math.inf
        points[3::50] *= 1e-25
        points[4::50] *= 1e18
    return points


@pytest.mark.parametrize(
    ("metric", "dtype"), [("euclidean", F32), ("cosine", F32), ("linear", F64), ("rbf", F32)], ids=str
)
def test_long_searches_agree_with_queries_that_come_alone(metric, dtype, monkeypatch):
    """So few queries take no bold tiles."""
    monkeypatch.setattr(variants, "LEAST_COARSE_WORK", 0)
    torch.manual_seed(0)
    same = functools.partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)
    for kind in ("normal", "tight clusters", "repeats", "special"):
        x, y = troubled(kind, 9040, dtype).split([40, 9000])
        for count in (1, 3):
            with threads(count):
                found = tp.knn(x, y, 3, metric)
            same(tuple(t[:20] for t in found), tuple(tp.knn(x[:20], y, 3, metric)))
        search = {"radius": found[0][15, 2].item(), "metric": metric}
        counts = tp.radius_count(x, y, **search)
        assert counts[15] >= 3
        same(counts[:20], tp.radius_count(x[:20], y, **search))
        if metric == "euclidean":
            same(
                tp.radius_graph(x, y, **search).to_dense()[:20],
                tp.radius_graph(x[:20], y, **search).to_dense(),
            )
