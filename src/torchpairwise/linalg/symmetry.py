"""Whether a matrix is symmetric, for the price of one product."""

from __future__ import annotations

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from ..streaming.lazy import LazyPairwise
from ..streaming.linear import LinearMap
from .arguments import working_dtype
from .dense import Dense
from .systems import system_of

# Unlike any that a user would pick, so that our draws are independent of their data and probes.
SEED = 0x7A3D_91C5
# Relative to the matrix. A symmetric one that was computed carelessly in float32 stays below this.
MOST_ASYMMETRY = 3e-4


def random_columns(matrix: LinearMap, columns: int) -> Tensor:
    """The same float64 normal columns every time, drawn without touching the global generator."""
    generator, shape = torch.Generator().manual_seed(SEED), (matrix.shape[-1], columns)
    # They are constants, which vmap would refuse as random.
    with temporarily_clear_interpreter_stack():
        return torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu").to(matrix.device)


def seems_symmetric(matrix: LinearMap, dtype: torch.dtype, tolerance: float) -> bool:
    """By its structure or, failing that, by whether `uᵀAv = vᵀAu` for random vectors."""
    if matrix.is_symmetric:
        return True
    system, probes = system_of(matrix, dtype), random_columns(matrix, 2)
    # With the diagonal scaled to 1, a few large entries do not hide the rest.
    scale = torch.ones_like(probes)
    if isinstance(matrix, (Dense, LazyPairwise)):
        scale = matrix.diagonal().double().abs().rsqrt().nan_to_num(1, 1)[..., None]
    images = scale * system.matvec(scale * probes)
    one, other = system.inner(probes.flip(-1), images).unbind(-1)
    return not ((one - other).abs() > tolerance * system.norm(images).sum(-1)).any()


def require_symmetric(solver: str, matrix: LinearMap, name: str = "A") -> None:
    """For the solvers that have no residual to show that they were given something else."""
    # Only float64 can tell asymmetry from terms that cancel.
    precisions = (working_dtype(matrix.dtype), torch.float64)
    if not any(seems_symmetric(matrix.detach(), dtype, MOST_ASYMMETRY) for dtype in precisions):
        raise ValueError(
            f"{name} must be symmetric for {solver}, but differs from its transpose; if you mean its "
            f"symmetric part, pass ({name} + {name}.mT) / 2"
        )
