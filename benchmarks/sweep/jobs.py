"""What a case does with a metric: our call, and the same result from a peer's matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks.rows.definitions import Definition
from torchpairwise.catalog.entry import Entry

K = 10
# A peer's streamed job holds this many entries at a time, or differences if it forms those.
CHUNK = 2**21


@dataclass(frozen=True)
class Task:
    """A metric and what its jobs need besides the samples."""

    entry: Entry
    options: dict[str, Any]
    values: Tensor  # [M], the right-hand side of a product
    radius: float

    @property
    def sign(self) -> int:
        """Makes the nearest entry the smallest."""
        return 1 if self.entry.role == "distance" else -1

    def lazy(self, x: Tensor, y: Tensor) -> tp.LazyPairwise:
        return tp.lazy(x, y, self.entry.name, **self.options)


@dataclass(frozen=True)
class Job:
    ours: Callable[[Task, Tensor, Tensor], Tensor]
    # From some rows of the matrix; None for a job that the matrix does not give row by row.
    of_rows: Callable[[Task, Tensor], Tensor] | None = lambda _, matrix: matrix
    is_self: bool = False
    differentiable: bool = True


def _operator(task: Task, x: Tensor, y: Tensor) -> Tensor:
    """Tensor options need the other overload, which the function chooses."""
    module = tp if task.options else torch.ops.torchpairwise
    return getattr(module, task.entry.name)(x, y, **task.options)


def _mode(mode: str, task: Task, x: Tensor, y: Tensor) -> Tensor:
    return tp.compare(x, y if mode == "paired" else None, task.entry.name, mode=mode, **task.options)


JOBS = {
    "function": Job(lambda task, x, y: getattr(tp, task.entry.name)(x, y, **task.options)),
    "operator": Job(_operator),
    "lazy dense": Job(lambda task, x, y: task.lazy(x, y).to_dense()),
    "self": Job(partial(_mode, "all_pairs"), is_self=True),
    "condensed": Job(partial(_mode, "condensed"), None, is_self=True),
    "paired": Job(partial(_mode, "paired"), None),
    "product": Job(
        lambda task, x, y: task.lazy(x, y) @ task.values, lambda task, m: m @ task.values.to(m.dtype)
    ),
    "logsumexp": Job(lambda task, x, y: task.lazy(x, y).logsumexp(-1), lambda _, m: m.logsumexp(-1)),
    "nearest": Job(
        lambda task, x, y: tp.knn(x, y, min(K, y.shape[-2]), task.entry.name, **task.options)[0],
        lambda task, m: m.topk(min(K, m.shape[-1]), largest=task.sign < 0).values,
    ),
    "radius count": Job(
        lambda task, x, y: tp.radius_count(x, y, radius=task.radius, metric=task.entry.name, **task.options),
        lambda task, m: (m <= task.radius if task.sign > 0 else m >= task.radius).sum(-1),
        differentiable=False,
    ),
}


def from_matrix(name: str, task: Task, matrix: Definition, cost: int, x: Tensor, y: Tensor) -> Tensor:
    """A job by way of `matrix(x, y)`, which takes batches and holds `cost` numbers for each entry."""
    if name == "paired":
        return matrix(x.flatten(0, -2)[:, None], y.flatten(0, -2)[:, None]).view(x.shape[:-1])
    if name == "condensed":
        rows, columns = torch.triu_indices(x.shape[-2], x.shape[-2], 1)
        return from_matrix("function", task, matrix, cost, x, x)[..., rows, columns]
    consume, streams = JOBS[name].of_rows, JOBS[name].of_rows is not JOBS["function"].of_rows
    height = max(CHUNK // (y.shape[:-1].numel() * cost), 1 if cost > 1 else 64)
    if height >= x.shape[-2] or not (streams or cost > 1):
        return consume(task, matrix(x, y))
    return torch.cat([consume(task, matrix(rows, y)) for rows in x.split(height, -2)], x.ndim - 2)
