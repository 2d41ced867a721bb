"""A kernel matrix times a vector or a matrix, without the matrix."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.accuracy import Judge
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race, compiled
from benchmarks.rows import broadcast, dot_form, keops
from benchmarks.rows.prepared import Prepared, with_columns

# Around exp(-100) float32 is subnormal, which slows many implementations.
NARROW = 100.0
# Pairs this far from the diagonal are in the band.
BAND = 256


def _chunked_torch(problem: Problem) -> Tensor:
    left, right = dot_form.factors(problem.x, problem.y, -problem.gamma)
    chunks = left.split(dot_form.chunk_rows(problem), dim=-2)
    return torch.cat([(chunk @ right).exp_() @ problem.values for chunk in chunks], dim=-2)


def _chunked_numpy(problem: Problem) -> np.ndarray:
    left, right = dot_form.numpy_factors(problem, -problem.gamma)
    values, step = problem.values.numpy(), dot_form.chunk_rows(problem)
    products = []
    for start in range(0, len(left), step):
        exponents = left[start : start + step] @ right
        products.append(np.exp(exponents, out=exponents) @ values)
    return np.concatenate(products)


def _keops(problem: Problem) -> Tensor:
    return (-problem.gamma * keops.differences(problem.x, problem.y).sqnorm2()).exp() @ problem.values


PEERS = (
    Contestant("chunked torch", _chunked_torch),
    Contestant("chunked NumPy", _chunked_numpy, batches=False),
    Contestant(
        "torch.compile", lambda p: compiled(broadcast.rbf_product)(p.x, p.y, p.values, p.gamma), slow=True
    ),
    Contestant("KeOps", _keops, slow=True),
)

FEW_FEATURES = Race(
    "product rbf D=3",
    Size(19200, 19200, 3),
    ours=lambda p: tp.lazy(p.x, p.y, "rbf", gamma=p.gamma) @ p.values,
    peers=PEERS,
    oracle=accuracy.rbf_product,
    target=2.5,
)
MANY_FEATURES = replace(
    FEW_FEATURES,
    name="product rbf D=32",
    size=Size(12288, 12288, 32),
    target=3,
    flops_per_pair=lambda p: dot_form.guarded_flops(p) + 2,
)
MOST_FEATURES = replace(MANY_FEATURES, name="product rbf D=128", size=Size(6144, 6144, 128), target=1.7)


def _with_columns(race: Race, count: int) -> Prepared:
    def flops(problem: Problem) -> float:
        return dot_form.guarded_flops(problem) + 2 * count

    wider = replace(race, name=f"{race.name}, {count} columns", flops_per_pair=flops)
    return Prepared(wider, with_columns(count))


def _band_by_windows(problem: Problem) -> Tensor:
    """Each chunk of rows meets only the columns that its band reaches."""
    left, right = dot_form.factors(problem.x, problem.y, -problem.gamma)
    products = []
    for start in range(0, left.shape[-2], BAND):
        first, window = max(start - BAND, 0), slice(max(start - BAND, 0), start + 2 * BAND)
        kernel = (left[..., start : start + BAND, :] @ right[..., window]).exp_()
        kernel.triu_(start - first - BAND).tril_(start - first + BAND)
        products.append(kernel @ problem.values[..., window, :])
    return torch.cat(products, -2)


def _band_oracle(problem: Problem) -> Judge:
    rows, values = accuracy.sampled_rows(problem.x), problem.values.double()
    exponents = problem.gamma * accuracy.exact_rows(problem, "sqeuclidean")
    kernel = torch.exp(-exponents) * ((torch.arange(len(problem.y)) - rows[:, None]).abs() <= BAND)
    allowed = accuracy.BOUND[problem.x.dtype] * (exponents.clamp(min=1) * kernel) @ values.abs()
    return lambda result: ((result[rows] - kernel @ values).abs() / (allowed + 1e-300)).max().item()


ROWS = [
    FEW_FEATURES,
    replace(FEW_FEATURES, name="product rbf D=3 narrow", exponent=NARROW),
    MANY_FEATURES,
    replace(MANY_FEATURES, name="product rbf D=32 narrow", exponent=NARROW),
    MOST_FEATURES,
    *(
        _with_columns(race, count)
        for race in (FEW_FEATURES, MANY_FEATURES, MOST_FEATURES)
        for count in (16, 256)
    ),
    Race(
        "product rbf D=3 band",
        Size(200_000, 200_000, 3),
        ours=lambda p: tp.lazy(p.x, p.y, "rbf", gamma=p.gamma).masked(tp.masks.band(BAND, BAND)) @ p.values,
        peers=(Contestant("torch on the band's windows", _band_by_windows),),
        oracle=_band_oracle,
        target=2.5,
    ),
]
