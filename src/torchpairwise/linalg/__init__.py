"""Linear algebra on lazy and dense matrices, batched and with many right-hand sides."""

from .automatic import SolveResult, solve
from .batched import BatchedLstsqResult, batched_lstsq
from .cholesky import PivotedCholeskyResult, pivoted_cholesky
from .conjugate_gradients import CGResult, CGStatus, cg
from .driver import SolveStatus
from .failure import ConvergenceError
from .generalized_residual import GMRESResult, GMRESStatus, gmres
from .least_squares import LSQRResult, LSQRStatus, lsqr, lstsq
from .minimum_residual import MINRESResult, MINRESStatus, minres
from .preconditioners import jacobi, lowrank_inverse, nystrom_inverse
from .spectra import EigenResult, EigenStatus, SVDResult, SVDStatus, eigh, svd
from .traces import LogdetResult, TraceResult, logdet, trace
from .tridiagonal import (
    LanczosResult,
    LanczosStatus,
    LOVECache,
    MatrixFunctionResult,
    expm_multiply,
    inv_sqrt_multiply,
    lanczos,
    love_cache,
    predictive_variance,
)

__all__ = [
    "BatchedLstsqResult",
    "CGResult",
    "CGStatus",
    "ConvergenceError",
    "EigenResult",
    "EigenStatus",
    "GMRESResult",
    "GMRESStatus",
    "LOVECache",
    "LSQRResult",
    "LSQRStatus",
    "LanczosResult",
    "LanczosStatus",
    "LogdetResult",
    "MINRESResult",
    "MINRESStatus",
    "MatrixFunctionResult",
    "PivotedCholeskyResult",
    "SVDResult",
    "SVDStatus",
    "SolveResult",
    "SolveStatus",
    "TraceResult",
    "batched_lstsq",
    "cg",
    "eigh",
    "expm_multiply",
    "gmres",
    "inv_sqrt_multiply",
    "jacobi",
    "lanczos",
    "logdet",
    "love_cache",
    "lowrank_inverse",
    "lsqr",
    "lstsq",
    "minres",
    "nystrom_inverse",
    "pivoted_cholesky",
    "predictive_variance",
    "solve",
    "svd",
    "trace",
]
