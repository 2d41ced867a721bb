"""The inputs of a row: its nominal size, varied by the command line, and the data drawn at that size."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from benchmarks import embeddings

CLUSTERS = 16
FEW_ROWS = 13
BATCH = 16
# Trading rows for columns at the same number of pairs would otherwise ask for gigabytes of input.
MOST_INPUT_VALUES = 2**24


@dataclass(frozen=True)
class Size:
    """`n` rows against `m` rows of `d` features. Without `m`, the rows are compared with themselves."""

    n: int
    m: int | None
    d: int
    batch: tuple[int, ...] = ()

    @property
    def columns(self) -> int:
        return self.n if self.m is None else self.m

    @property
    def pairs(self) -> int:
        """Distinct pairs: a self-comparison has one triangle."""
        per_item = self.n * (self.n + 1) // 2 if self.m is None else self.n * self.m
        return math.prod(self.batch) * per_item

    def resized(self, resize: Callable[[int], int]) -> "Size":
        return replace(self, n=resize(self.n), m=None if self.m is None else resize(self.m))

    def __str__(self) -> str:
        sides = f"{self.n} self" if self.m is None else f"{self.n}×{self.m}"
        return "".join(f"{count} of " for count in self.batch) + f"{sides}, D={self.d}"


def _few_against_many(size: Size) -> Size:
    if size.m is None:
        return size
    return replace(size, n=FEW_ROWS, m=min(size.pairs // FEW_ROWS, MOST_INPUT_VALUES // size.d))


def _batched(size: Size) -> Size:
    return replace(size.resized(lambda rows: max(1, rows // math.isqrt(BATCH))), batch=(BATCH,))


SHAPES: dict[str, Callable[[Size], Size]] = {
    "square": lambda size: size,
    "few-rows": _few_against_many,
    "batched": _batched,
}


def _clustered(rows: int, d: int) -> Tensor:
    centres = torch.randn(CLUSTERS, d, dtype=torch.float64)
    return centres[torch.randint(CLUSTERS, (rows,))] + 0.05 * torch.randn(rows, d, dtype=torch.float64)


DATA: dict[str, Callable[[int, int], Tensor]] = {
    "normal": lambda rows, d: torch.randn(rows, d, dtype=torch.float64),
    "uniform": lambda rows, d: torch.rand(rows, d, dtype=torch.float64),
    "clustered": _clustered,
    "duplicated": lambda rows, d: torch.randn(rows // 16 + 2, d, dtype=torch.float64)[
        torch.randint(rows // 16 + 2, (rows,))
    ],
    "offset": lambda rows, d: 1000 + torch.randn(rows, d, dtype=torch.float64),
    "embeddings": embeddings.draw,
}


@dataclass(frozen=True)
class Problem:
    """What a contestant is given. Tensors share their leading batch axis, if there is one."""

    x: Tensor  # [..., N, D]
    y: Tensor  # [..., M, D]; the same object as x in a self-comparison
    values: Tensor  # [..., M, 1], the right-hand side of a product
    upstream: Tensor | None  # [..., N, M], the incoming gradient of a dense result
    gamma: float

    @property
    def is_self(self) -> bool:
        return self.x is self.y

    @property
    def is_batched(self) -> bool:
        return self.x.ndim > 2

    @cached_property
    def items(self) -> list["Problem"]:
        """The members of the batch, or this problem alone."""
        return [self._item(index) for index in range(len(self.x))] if self.is_batched else [self]

    def _item(self, index: int) -> "Problem":
        x = self.x[index]
        upstream = None if self.upstream is None else self.upstream[index]
        return Problem(x, x if self.is_self else self.y[index], self.values[index], upstream, self.gamma)


@dataclass(frozen=True)
class Settings:
    """The corner of each row's neighbourhood that one run visits."""

    dtype: torch.dtype = torch.float32
    data: str = "normal"
    shape: str = "square"
    seed: int | None = None
    scale: float = 1.0
    quick: bool = False

    def size_near(self, nominal: Size) -> Size:
        size = nominal.resized(lambda rows: max(min(rows, 64), round(rows * self.scale)))
        if self.seed is not None:
            generator = random.Random(f"{self.seed} {nominal}")
            # An odd count fits no tile and no vector.
            size = size.resized(lambda rows: round(rows * generator.uniform(0.8, 1.2)) | 1)
            size = replace(size, d=round(size.d * generator.uniform(0.85, 1.15)))
        return SHAPES[self.shape](size)

    def draw(self, size: Size, *, exponent: float = 1.0, upstream: bool = False) -> Problem:
        """Draw the data. `gamma` is set so that `gamma * d²` averages `exponent` over the pairs."""
        torch.manual_seed(self.seed or 0)
        items = math.prod(size.batch)
        points = DATA[self.data](items * (size.n + size.columns), size.d)
        gamma = exponent / (2 * points.var(dim=0).sum().item())
        x, y = (
            side.to(self.dtype, copy=True).view(*size.batch, -1, size.d)
            for side in points.split([items * size.n, items * size.columns])
        )
        return Problem(
            x=x,
            y=x if size.m is None else y,
            values=torch.randn(*size.batch, size.columns, 1, dtype=self.dtype),
            upstream=torch.randn(*size.batch, size.n, size.columns, dtype=self.dtype) if upstream else None,
            gamma=gamma,
        )
