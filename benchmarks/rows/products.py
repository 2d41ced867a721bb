"""A kernel matrix times a vector, without the matrix."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race, compiled
from benchmarks.rows import broadcast, dot_form, keops

# Around exp(-100) float32 is subnormal, which slows many implementations.
NARROW = 100.0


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
ROWS = [
    FEW_FEATURES,
    replace(FEW_FEATURES, name="product rbf D=3 narrow", exponent=NARROW),
    MANY_FEATURES,
    replace(MANY_FEATURES, name="product rbf D=32 narrow", exponent=NARROW),
    replace(MANY_FEATURES, name="product rbf D=128", size=Size(6144, 6144, 128), target=1.7),
]
