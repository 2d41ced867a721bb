"""Every pair pattern and reduction against float64 PyTorch, over shapes, layouts, dtypes and threads."""

import math
import random

import pytest
import torch

from engine_jobs import (
    COMPILED,
    CONSUMERS,
    FEATURE_EDGES,
    WITH_DOT_FORM,
    Shape,
    both_backends,
    edge_shapes,
    every_backend,
    job_for,
    relaid,
    threads,
)
from torchpairwise import backends
from torchpairwise.backends import Settings
from torchpairwise.formula.graph import COLUMN, ROW, Space, apply, fold, operand
from torchpairwise.formula.program import Output, Program, serialize

F32, F64 = torch.float32, torch.float64
every_consumer = pytest.mark.parametrize("consumer", CONSUMERS)


def sweeps():
    """The whole product would compile thousands of kernels, so consumers take turns at the rarer variants."""
    for place, consumer in enumerate(CONSUMERS):
        groups = list(FEATURE_EDGES)
        yield consumer, WITH_DOT_FORM, "dot", F32
        yield consumer, "native", groups[place % 5], (F32, F64)[place % 2]
        yield consumer, "native", ("deep", "direct")[place % 2], F32
        yield consumer, "reference", groups[place % 6], (F64, F32)[place % 2]
        for turn, backend in enumerate(COMPILED[1:]):
            yield consumer, backend, groups[(place + 3 * turn) % 7], (F64, F32)[(place + turn) % 2]


@pytest.mark.parametrize(("consumer", "backend", "group", "dtype"), list(sweeps()), ids=str)
def test_shapes_and_layouts_around_the_tile_edges(consumer, backend, group, dtype):
    rng = random.Random(f"{consumer} {backend} {group}")
    for seed, shape in enumerate(edge_shapes(group, rng)):
        job = job_for(consumer, shape, dtype, seed)
        if seed % 2:
            job = job._replace(tensors=[relaid(tensor, rng) for tensor in job.tensors])
        job.check(dtype, backend, shape)


@every_consumer
def test_expanded_operands(consumer):
    job = job_for(consumer, Shape(50, 50, 17), F32)
    first = 2 * consumer.startswith("listed")
    for place in range(first, first + 3 + (consumer not in ("symmetric", "collect"))):
        for axis in range(job.tensors[place].ndim):
            tensors = list(job.tensors)
            tensors[place] = tensors[place].narrow(axis, 0, 1).expand_as(tensors[place])
            if consumer == "symmetric" and place < 2:
                tensors[1 - place] = tensors[place]
            job._replace(tensors=tensors).check(F32, "native", (place, axis))


@every_consumer
@pytest.mark.parametrize("chunk_size", [1, 7])
def test_the_reference_does_not_depend_on_its_tiles(consumer, chunk_size):
    job = job_for(consumer, Shape(9, 16, 3, listed=60), F64)
    tiled = backends.run(job.text, job.tensors, job.numbers, Settings(F64, job.k, "reference", chunk_size))
    torch.testing.assert_close(tiled, job.run(F64, "reference"), rtol=1e-13, atol=1e-13)


@every_consumer
def test_any_number_of_threads_gives_the_same_bits(consumer):
    shapes = [Shape(450, 1000, 17, listed=9000), Shape(3, 20_000, 17, listed=9000), Shape(1000, 3, 17)]
    shapes.append(Shape(100, 900, 17, listed=9000, batches=((3,), (), (), ())))
    if consumer == "paired":
        shapes = [Shape(20_000, 1, 17)]
    for shape in shapes:
        job = job_for(consumer, shape, F32)
        with threads(1):
            alone = job.run(F32, "native")
        for count in (2, 3, 8):
            with threads(count):
                torch.testing.assert_close(job.run(F32, "native"), alone, rtol=0, atol=0)


@pytest.mark.parametrize("consumer", ["row_sums", "product", "exponential", "count", "smallest", "collect"])
def test_a_long_row_split_between_threads(consumer):
    with threads(4):
        job_for(consumer, Shape(3, 20_000, 17, extra=40), F32).check(F32, "native")


@pytest.mark.parametrize("consumer", ["dense", "paired", "row_sums", "transposed_product"])
def test_long_strips_of_a_few_features(consumer):
    sides = (33_003, 1) if consumer == "paired" else (2, 33_003)
    job_for(consumer, Shape(*sides, 7, extra=5), F32).check(F32, "native")


@both_backends
@pytest.mark.parametrize("k", [1, 2, 3, 4, 5, 64, 65, 300, 301])
def test_every_length_of_a_selection(k, backend):
    job_for("smallest", Shape(20, 300, 17, extra=k), F32).check(F32, backend)


def extremes(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        return torch.tensor([limits.min, limits.max, limits.max // 2 + 1, 0, 1, 100], dtype=dtype)
    limits = torch.finfo(dtype)
    values = [limits.min, limits.max, limits.tiny, limits.tiny / 4, -0.0, 0.3, math.inf, -math.inf, math.nan]
    return torch.tensor(values, dtype=dtype)


STORAGE = [F64, F32, torch.float16, torch.bfloat16, torch.bool]
STORAGE += [getattr(torch, f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)]


@every_backend
@pytest.mark.parametrize(("dtype", "features"), [(F32, 19), (F64, 1)])
def test_every_storage_dtype_is_read_as_torch_converts_it(dtype, features, backend):
    spaces = (Space(ROW, 0),) * len(STORAGE)
    outputs = tuple(Output(operand(index, space), 0) for index, space in enumerate(spaces))
    tensors = [torch.cat([extremes(storage)] * 171)[: 18 * features].view(18, -1) for storage in STORAGE]
    text = serialize(Program(spaces, outputs, "rows", ROW))
    got = backends.run(text, tensors, (), Settings(dtype, 0, backend))
    torch.testing.assert_close(got, [t.to(dtype) for t in tensors], rtol=0, atol=0, equal_nan=True)


@every_backend
@pytest.mark.parametrize(
    "storage",
    [(torch.float16, torch.bfloat16, F64, torch.bool), (torch.uint8, torch.int16, torch.bool, torch.float16)],
    ids=["halves", "integers"],
)
def test_mixed_storage_in_a_grid(storage, backend):
    job = job_for("dense", Shape(50, 37, 21), F32)
    tensors = [(4 * t).abs().round().to(dtype) for t, dtype in zip(job.tensors, storage, strict=True)]
    job._replace(tensors=tensors).check(F32, backend)


@every_backend
@pytest.mark.parametrize("lengths", [(3,), (8, 13), (16, 33, 64, 200)], ids=str)
def test_common_bits(lengths, backend):
    spaces = (Space(ROW, 0), Space(COLUMN, 0))
    shared = fold("sum", apply("common_bits", *(operand(*pair) for pair in enumerate(spaces))), 0)
    text, generator = serialize(Program(spaces, (Output(shared),))), torch.Generator().manual_seed(0)
    for length in lengths:
        x, y = (torch.randint(0, 256, (n, length), generator=generator).byte() for n in (50, 37))
        x[0] = y[0] = 255
        x_bits, y_bits = (((v[..., None] >> torch.arange(8)) & 1).flatten(1).float() for v in (x, y))
        (got,) = backends.run(text, [x, y], (), Settings(F32, 0, backend))
        assert torch.equal(got, x_bits @ y_bits.T)


@both_backends
@pytest.mark.parametrize("consumer", ["listed", "listed_by_row", "listed_by_column"])
@pytest.mark.parametrize(("side", "index"), [(0, 20), (1, 30), (1, 2**62)])
def test_a_listed_index_out_of_range_raises(consumer, side, index, backend):
    job = job_for(consumer, Shape(20, 30, 17), F32)
    job.tensors[side][-1] = index
    with pytest.raises(ValueError, match="beyond the last row or column"):
        job.run(F32, backend)


@both_backends
@pytest.mark.parametrize(
    ("place", "shape", "message"),
    [
        (1, (30, 16), "features"),
        (2, (18,), "features"),
        (3, (21, 30), "rows"),
        (3, (20, 29), "columns"),
        (0, (17,), "expected a tensor of shape"),
        (2, (3, 17), "do not broadcast"),
    ],
)
def test_operands_that_disagree_raise(place, shape, message, backend):
    job = job_for("dense", Shape(20, 30, 17, batches=((2,), (), (), ())), F32)
    job.tensors[place] = torch.ones(shape)
    with pytest.raises(ValueError, match=message):
        job.run(F32, backend)


@pytest.mark.parametrize("name", ["fast", "native:avx3", "reference:avx2", None])
def test_an_unknown_backend_is_refused(name):
    with pytest.raises(ValueError, match="backend must be"), backends.backend(name):
        pass


def test_an_instruction_set_of_another_processor_is_refused():
    foreign = "native:avx2" if "native:neon" in COMPILED else "native:neon"
    with pytest.raises(ValueError, match="cannot run"):
        job_for("dense", Shape(2, 2, 2), F32).run(F32, foreign)
