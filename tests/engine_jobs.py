"""Programs for every pair pattern and reduction, each with its value in plain float64 PyTorch.

A formula here takes two samples, a weight for each feature and one number for the pair.
"""

import math
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

import torchpairwise
from torchpairwise import backends
from torchpairwise.backends import Settings
from torchpairwise.backends.cpu import target
from torchpairwise.formula.graph import COLUMN, PAIR, ROW, UNIFORM, Space, constant, offset, operand, where
from torchpairwise.formula.program import Output, Program, parse, serialize
from torchpairwise.formula.tracer import Tape

TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-12}


def _can_run(name):
    try:
        return bool(target.runnable(name))
    except ValueError:
        return False


# The host's own kernels, and those of each instruction set that it has.
COMPILED = ["native", *(f"native:{name}" for name in target.PORTABLE if _can_run(name))]
# Some hosts have no use for the dot form, but portable code always takes it.
WITH_DOT_FORM = COMPILED[:2][-1]
every_compiled = pytest.mark.parametrize("backend", COMPILED)
every_backend = pytest.mark.parametrize("backend", [*COMPILED, "reference"])
both_backends = pytest.mark.parametrize("backend", ["native", "reference"])
both_precisions = pytest.mark.parametrize("dtype", TOLERANCE, ids=["float32", "float64"])


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def python_command(source, *arguments):
    """Keywords for `subprocess` that run `source` in a fresh interpreter, on the code under test."""
    paths = [Path(torchpairwise.__file__).parents[1], Path(__file__).parent]
    return {
        "args": [sys.executable, "-X", "faulthandler", "-c", source, *arguments],
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
        "text": True,
    }


def run_python(source, *arguments):
    finished = subprocess.run(**python_command(source, *arguments), capture_output=True, timeout=600)
    assert finished.returncode == 0, finished.stdout[-1000:] + finished.stderr[-3000:]
    return finished.stdout


def assert_near(got, expected, tolerance, context=""):
    """Within `tolerance` of the largest expected value or of 1, with the same NaNs and infinities."""
    finite = expected.detach().nan_to_num(0, 0, 0).abs()
    scale = max(finite.max().item(), 1) if finite.numel() else 1
    torch.testing.assert_close(
        got.double(),
        expected.double(),
        rtol=0,
        atol=tolerance * scale,
        equal_nan=True,
        msg=lambda message: f"{message}\n{context}",
    )


def blended(x, y, w, pair):
    """Symmetric, with a norm that may take the dot form, hoisted work, a second fold and a pair tensor."""
    distance = (w * (x - y)).norm()
    return torch.exp(-distance / (1 + x.norm() + y.norm())) * pair + 0.3 * (x - y).abs().max()


def euclidean(x, y, w, pair):
    """On small whole numbers this is correctly rounded and full of ties."""
    return (x - y).norm()


class Shape(NamedTuple):
    rows: int
    columns: int
    features: int
    extra: int = 6  # the columns of a right-hand side, or k
    listed: int = 300
    batches: tuple = ((), (), (), ())  # of x, y, w and the pair tensor


class Job(NamedTuple):
    text: str
    tensors: list
    numbers: tuple
    k: int
    oracle: Callable  # from the tensors in float64 to the results

    def settings(self, dtype, backend):
        return Settings(dtype, self.k, backend)

    def run(self, dtype, backend):
        return backends.run(self.text, self.tensors, self.numbers, self.settings(dtype, backend))

    def check(self, dtype, backend, context=""):
        wide = [t if t.dtype == torch.int64 else t.double() for t in self.tensors]
        exact = not parse(self.text).is_differentiable
        for got, expected in zip(self.run(dtype, backend), self.oracle(*wide), strict=True):
            expected_dtype = dtype if expected.is_floating_point() else torch.int64
            assert got.dtype == expected_dtype, context
            if exact:
                assert_near(got, expected, 2 * torch.finfo(dtype).eps * got.is_floating_point(), context)
            else:
                assert_near(got, expected, TOLERANCE[dtype], context)


def entries(formula, x, y, w, pair):
    """`formula` on arguments whose leading axes broadcast."""
    shape = torch.broadcast_shapes(x.shape[:-1], y.shape[:-1], w.shape[:-1], pair.shape)
    if 0 in shape:
        return x.sum(-1) + y.sum(-1) + w.sum(-1) + pair
    vectors = [v.expand(*shape, -1).flatten(0, -2) for v in (x, y, w)]
    return torch.vmap(formula)(*vectors, pair.expand(shape).flatten()).double().view(shape)


def matrix(formula, x, y, w, pair):
    return entries(formula, x[..., :, None, :], y[..., None, :, :], w[..., None, None, :], pair)


class Builder:
    """Each public method gives the job of one consumer."""

    def __init__(self, formula, shape, dtype, seed=0, whole=False):
        self._formula, self._shape, self._dtype, self._whole = formula, shape, dtype, whole
        self._generator = torch.Generator().manual_seed(seed)
        x, y, w, _ = shape.batches
        self._x = self._draw(*x, shape.rows, shape.features)
        self._y = self._draw(*y, shape.columns, shape.features)
        self._w = self._draw(*w, shape.features).abs() + 0.5

    def _draw(self, *shape):
        if self._whole:
            return torch.randint(-2, 3, shape, generator=self._generator).to(self._dtype)
        return torch.randn(shape, generator=self._generator, dtype=self._dtype)

    def _pairs(self, *shape):
        return self._draw(*self._shape.batches[3], *shape)

    def _job(self, tensors, oracle, outputs=None, more=(), k=0, axes=(ROW, COLUMN, PAIR), **fields):
        """`outputs` takes the entry, the pair operand and the operands in the `more` spaces."""
        tape = Tape(self._shape.features)
        for _ in range(2 * (fields.get("pairs") == "listed")):
            tape.operand(PAIR, False)
        samples = [tape.operand(side, True) for side in (*axes[:2], UNIFORM)]
        traced = parse(tape.program(self._formula(*samples, tape.operand(axes[2], False)), "grid"))
        spaces = (*traced.operands, *more)
        leaves = [operand(index, space) for index, space in enumerate(spaces)][len(traced.operands) - 1 :]
        nodes = outputs(*traced.roots, *leaves) if outputs else traced.roots
        program = Program(spaces, tuple(Output(node, node.feature) for node in nodes))
        return Job(serialize(replace(program, **fields)), tensors, tuple(tape.numbers), k, oracle)

    def _grid(self, consume, outputs=None, more=(), values=(), **fields):
        tensors = [self._x, self._y, self._w, self._pairs(*self._shape[:2]), *values]

        def oracle(x, y, w, pair, *rest):
            return consume(matrix(self._formula, x, y, w, pair), pair, *rest)

        return self._job(tensors, oracle, outputs, more, **fields)

    def dense(self):
        return self._grid(lambda e, _: [e, 2 * e], lambda e, _: [e, 2 * e])

    def row_sums(self):
        def off_diagonal(e, _):
            return [e.sum(-1), e.triu(1).sum(-1)]

        return self._grid(off_diagonal, lambda e, _: [e, where(offset() > 0, e, 0)], keep=ROW)

    def column_sums(self):
        return self._grid(
            lambda e, _: [e.tril(-1).sum(-2)], lambda e, _: [where(offset() < 0, e, 0)], keep=COLUMN
        )

    def product(self):
        values = [self._draw(self._shape.columns, self._shape.extra)]
        return self._grid(
            lambda e, _, v: [e @ v], lambda e, _, v: [e * v], [Space(COLUMN, 1)], values, keep=ROW
        )

    def transposed_product(self):
        values = [self._draw(self._shape.rows, self._shape.extra)]
        return self._grid(
            lambda e, _, v: [e.mT @ v, e.sum(-2)],
            lambda e, _, v: [e * v, e],
            [Space(ROW, 1)],
            values,
            keep=COLUMN,
        )

    def exponential(self):
        def shifted_sums(e, pair, v):
            logits = torch.where(pair > -0.5, e, -math.inf)
            shift = torch.nn.functional.pad(logits, (0, 1), value=-math.inf).amax(-1).nan_to_num(0, 0, 0)
            weights = (logits - shift.detach()[..., None]).exp()
            return [shift.detach(), weights.sum(-1), weights @ v]

        return self._grid(
            shifted_sums,
            lambda e, pair, v: [where(pair > -0.5, e, -math.inf), constant(1), v],
            [Space(COLUMN, 1)],
            [self._draw(self._shape.columns, self._shape.extra)],
            keep=ROW,
            reduction="exponential",
        )

    def _self(self, pairs, pair, oracle):
        return self._job([self._x, self._x, self._w, pair], oracle, pairs=pairs)

    def symmetric(self):
        pair = self._pairs(self._shape.rows, self._shape.rows)
        return self._self("symmetric", pair + pair.mT, lambda *tensors: [matrix(self._formula, *tensors)])

    def condensed(self):
        rows, columns = torch.triu_indices(self._shape.rows, self._shape.rows, 1)

        def oracle(x, y, w, pair):
            return [entries(self._formula, x[..., rows, :], y[..., columns, :], w[..., None, :], pair)]

        return self._self("condensed", self._pairs(len(rows)), oracle)

    def paired(self):
        def oracle(x, y, w, pair):
            found = entries(self._formula, x, y, w[..., None, :], pair)
            return [found, found[..., None] * x]

        rows, _, features, *_ = self._shape
        tensors = [self._x, self._draw(*self._shape.batches[1], rows, features), self._w, self._pairs(rows)]
        x = operand(0, Space(ROW, 0))
        return self._job(tensors, oracle, lambda e, _: [e, e * x], axes=(ROW,) * 3, pairs="rows", keep=ROW)

    def _listed(self, keep):
        count = self._shape.listed
        indices = [torch.randint(-1, n, (count,), generator=self._generator) for n in self._shape[:2]]

        def oracle(rows, columns, x, y, w, pair):
            present = ((rows >= 0) & (columns >= 0)).nonzero()[:, 0]
            x_at, y_at = x[..., rows[present], :], y[..., columns[present], :]
            found = entries(self._formula, x_at, y_at, w[..., None, :], pair[..., present])
            places, length = {
                PAIR: (present, count),
                ROW: (rows[present], x.shape[-2]),
                COLUMN: (columns[present], y.shape[-2]),
            }[keep]
            spread = torch.eye(length, dtype=torch.float64)[places]
            return [found @ spread, spread.T @ (found[..., None] * y_at)][: 1 + (keep != PAIR)]

        def outputs(e, _):
            return [e] if keep == PAIR else [e, e * operand(3, Space(COLUMN, 0))]

        tensors = [*indices, self._x, self._y, self._w, self._pairs(count)]
        return self._job(tensors, oracle, outputs, pairs="listed", keep=keep)

    def listed(self):
        return self._listed(PAIR)

    def listed_by_row(self):
        return self._listed(ROW)

    def listed_by_column(self):
        return self._listed(COLUMN)

    def count(self):
        radius = math.isqrt(4 * self._shape.features)
        return self._grid(
            lambda e, _, r: [(e <= r).sum(-1)],
            lambda e, _, r: [e <= r],
            [Space(UNIFORM)],
            [torch.tensor(radius, dtype=self._dtype)],
            keep=ROW,
            reduction="count",
        )

    def _best(self, reduction):
        k, sign = self._shape.extra, 1 if reduction == "smallest" else -1

        def best(e, pair):
            keys = torch.nn.functional.pad(torch.where(pair >= 0, sign * e, math.inf), (0, k), value=math.inf)
            values, indices = (found[..., :k] for found in keys.sort(stable=True))
            return [sign * values, torch.where(values.isinf(), -1, indices)]

        return self._grid(best, lambda e, pair: [e, pair >= 0], k=k, keep=ROW, reduction=reduction)

    def smallest(self):
        return self._best("smallest")

    def largest(self):
        return self._best("largest")

    def collect(self):
        def chosen(e, pair, _):
            eligible = (pair > 0).expand_as(e)
            return [e[eligible], eligible.nonzero()[:, -1]]

        job = self._grid(
            chosen, lambda e, pair, _: [e, pair > 0], [Space(ROW)], keep=ROW, reduction="collect"
        )
        batch = torch.broadcast_shapes(*self._shape.batches)
        counts = (job.tensors[3] > 0).sum(-1).expand(*batch, -1)
        starts = counts.flatten().cumsum(0).view(counts.shape) - counts
        return job._replace(tensors=[*job.tensors, starts], k=int(counts.sum()))


DISCRETE = ["count", "smallest", "largest", "collect"]
CONSUMERS = [name for name in vars(Builder) if not name.startswith("_")]
SMOOTH = [name for name in CONSUMERS if name not in DISCRETE]


def job_for(consumer, shape, dtype, seed=0, formula=None):
    """Consumers that compare entries get whole numbers, so that their order is exact."""
    whole = consumer in DISCRETE
    formula = formula or (euclidean if whole else blended)
    return getattr(Builder(formula, shape, dtype, seed, whole), consumer)()


SAMPLE_EDGES = (
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    23,
    24,
    25,
    31,
    32,
    33,
    47,
    48,
    49,
    63,
    64,
    65,
    95,
    96,
    97,
)
# Each group shares its kernels.
FEATURE_EDGES = {
    "1": (1,),
    "2": (2,),
    "3": (3,),
    "4": (4,),
    "direct": (5, 7, 8, 9, 15),
    "dot": (16, 17, 31, 33, 127, 128, 129, 257, 2048),
    "deep": (2049, 2177),
}
BATCHES = (
    ((2,), (2,), (2,), (2,)),
    ((2, 1), (3,), (), ()),
    ((), (), (2,), (1, 1)),
    ((), (1,), (), (3,)),
    ((0,), (1,), (), ()),
)


def edge_shapes(group, rng):
    """Empty, tiny, batched and long shapes, and others with each side near the edge of some tile."""
    sides = [(0, 20), (20, 0), (1, 1), (1, 200), (200, 1), (193, 97)]
    sides += [(rng.choice(SAMPLE_EDGES), rng.choice(SAMPLE_EDGES)) for _ in range(8)]
    for place, (rows, columns) in enumerate(sides):
        fitting = [d for d in FEATURE_EDGES[group] if max(rows, columns) * rows * d < 3e5]
        if fitting:
            batches = rng.choice(BATCHES) if place % 3 == 0 else ((),) * 4
            extra, listed = rng.choice((5, 8, 13, 16, 17, 33)), rng.choice((0, 1, 255, 256, 257, 600))
            yield Shape(rows, columns, rng.choice(fitting), extra, listed, batches)
    yield Shape(33, rng.choice((32, 35)), FEATURE_EDGES[group][-1])
    if group == "dot":
        yield Shape(49, 97, rng.choice((127, 129)), batches=BATCHES[2])
    yield Shape(17, 1700 if group != "deep" else 97, FEATURE_EDGES[group][0])
    if group != "deep":
        yield Shape(300, 17, FEATURE_EDGES[group][0])


def relaid(tensor, rng):
    """The same values in memory that is transposed, padded, stepped or misaligned. The gaps hold junk."""
    order = rng.sample(range(tensor.ndim), tensor.ndim) if rng.random() < 0.4 else list(range(tensor.ndim))
    steps = [rng.choice((1, 1, 1, 2)) for _ in order]
    starts = [rng.choice((0, 1, 3)) for _ in order]
    turned = tensor.permute(order)
    sizes = [start + length * step for start, length, step in zip(starts, turned.shape, steps, strict=True)]
    room = torch.full(sizes, math.nan if tensor.is_floating_point() else 10**12, dtype=tensor.dtype)
    view = room[tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))]
    return view.copy_(turned).permute([order.index(axis) for axis in range(tensor.ndim)])
