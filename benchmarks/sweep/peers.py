"""The peers of a case."""

from collections.abc import Callable
from functools import partial

import torch
from scipy.spatial import KDTree
from torch import Tensor

from benchmarks.rows import catalog, dot_form
from benchmarks.rows.definitions import DEFINITIONS, Definition
from benchmarks.sweep.jobs import K, Task, from_matrix

Peer = Callable[[Tensor, Tensor], Tensor]

_NORMS = {"euclidean": 2, "manhattan": 1, "chebyshev": float("inf"), "minkowski": 3}
_BY_PRODUCT: dict[str, Definition] = {
    "sqeuclidean": lambda x, y: torch.matmul(*dot_form.factors(x, y)),
    "rbf": lambda x, y: torch.matmul(*dot_form.factors(x, y, -1 / x.shape[-1])).exp_(),
}
MOST_TREE_FEATURES = 8


def is_product(task: Task) -> bool:
    """Whether a peer gets the metric from one matrix product."""
    key = task.entry.key
    return (
        key in ("euclidean", *_BY_PRODUCT)
        or task.entry.name in catalog.PRODUCTS
        or not task.entry.differentiable
    )


def _batched(matrix: Definition) -> Definition:
    return lambda x, y: torch.vmap(matrix)(x, y) if x.ndim > 2 else matrix(x, y)


def definition(task: Task) -> Definition:
    return _batched(partial(DEFINITIONS[task.entry.name], **task.options))


def _on_arrays(function: Definition, task: Task) -> Definition:
    options = {
        name: value.numpy() if torch.is_tensor(value) else value for name, value in task.options.items()
    }

    def matrix(x: Tensor, y: Tensor) -> Tensor:
        if x.ndim > 2:
            return torch.stack([matrix(*item) for item in zip(x, y, strict=True)])
        return torch.from_numpy(function(x.numpy(), y.numpy(), **options))

    return matrix


def _faiss(x: Tensor, y: Tensor) -> Tensor:
    import faiss

    return torch.from_numpy(faiss.knn(x.numpy(), y.numpy(), min(K, len(y)))[0]).sqrt_()


def _tree(job: str, task: Task, x: Tensor, y: Tensor) -> Tensor:
    tree, options = KDTree(y.numpy()), {"p": _NORMS[task.entry.key], "workers": torch.get_num_threads()}
    if job == "nearest":
        return torch.from_numpy(tree.query(x.numpy(), min(K, len(y)), **options)[0])
    return torch.from_numpy(tree.query_ball_point(x.numpy(), task.radius, return_length=True, **options))


def peers(job: str, task: Task, x: Tensor, backward: bool, is_large: bool) -> dict[str, Peer]:
    """A large case leaves out the peers that are known to be far slower than a matrix product."""
    key, name, features = task.entry.key, task.entry.name, x.shape[-1]
    forms_differences = name not in catalog.PRODUCTS and task.entry.differentiable
    matrices = (
        {} if is_large and forms_differences else {"torch": (definition(task), features**forms_differences)}
    )
    if key in _NORMS:
        matrices["torch.cdist"] = partial(torch.cdist, p=_NORMS[key]), 1
    if key == "euclidean":
        matrices["torch.cdist, exact mode"] = (
            partial(torch.cdist, compute_mode="donot_use_mm_for_euclid_dist"),
            1,
        )
    if key in _BY_PRODUCT:
        matrices["torch, dot form"] = _BY_PRODUCT[key], 1
    if name in catalog.LIBRARIES and not backward and job != "paired":
        label, function = catalog.LIBRARIES[name]
        if not (is_large and label == "SciPy"):
            matrices[label] = _on_arrays(function, task), 1
    found: dict[str, Peer] = {label: partial(from_matrix, job, task, *way) for label, way in matrices.items()}
    if key in _NORMS and job == "paired":
        found["torch norm"] = lambda x, y: torch.linalg.vector_norm(x - y, _NORMS[key], -1)
    if key in _NORMS and x.ndim == 2:
        if job == "condensed":
            found["torch.pdist"] = lambda x, _: torch.pdist(x, _NORMS[key])
        if job in ("nearest", "radius count") and features <= MOST_TREE_FEATURES and not backward:
            found["SciPy KDTree"] = partial(_tree, job, task)
        if job == "nearest" and key == "euclidean" and x.dtype == torch.float32 and not backward:
            found["faiss"] = _faiss
    return found
