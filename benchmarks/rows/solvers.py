"""Kernel ridge regression and entropic transport: every contestant must reach the same tolerance."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks.accuracy import Judge, Oracle
from benchmarks.outcome import OURS, Entry, Outcome, absent
from benchmarks.problem import Problem, Settings, Size
from benchmarks.process import added_peak_bytes
from benchmarks.race import Contestant, Race
from benchmarks.rows import dot_form

RIDGE, RESIDUAL = 0.1, 1e-3
MARGINAL_ERROR = 1e-4


@dataclass(frozen=True)
class LongRace:
    """A race whose calls take seconds. Each contestant warms up on a few rows, and is then timed once."""

    name: str
    size: Size
    ours: Callable[[Problem], Any]
    peers: Sequence[Contestant]
    oracle: Oracle
    target: float | None
    exponent: float = 1.0
    share_of_dense_memory: float | None = None

    def measure(self, settings: Settings) -> Outcome:
        size = replace(settings, shape="square").size_near(self.size)
        problem = settings.draw(size, exponent=self.exponent)
        # Enough rows for ours to iterate, and so to compile what it will use.
        few = settings.draw(size.resized(lambda rows: min(rows, 4200)), exponent=self.exponent)
        judge, peaks = self.oracle(problem), {}

        def enter(contestant: Contestant) -> Entry:
            if excuse := contestant.excuse(settings):
                return Entry(contestant.name, remark=excuse)
            timed = []

            def run() -> None:
                start = time.perf_counter()
                timed.extend([contestant.run(problem), time.perf_counter() - start])

            try:
                contestant.run(few)
                peaks[contestant.name] = added_peak_bytes(run)
            except Exception as cause:  # one broken contestant should not cost the rest of the run
                return absent(contestant.name, cause)
            return Entry(contestant.name, timed[1], judge(timed[0]))

        ours, *peers = map(enter, [Contestant(OURS, self.ours), *self.peers])
        dense_bytes = size.n * size.columns * settings.dtype.itemsize
        most_bytes = self.share_of_dense_memory and round(self.share_of_dense_memory * dense_bytes)
        return Outcome(str(size), ours, tuple(peers), self.target, peaks.get(OURS), most_bytes)


def _bands(problem: Problem) -> Any:
    """The float64 squared distances, a few rows at a time."""
    centre = problem.y.double().mean(-2, keepdim=True)
    x, y = problem.x.double() - centre, problem.y.double() - centre
    return (torch.cdist(rows, y).square_() for rows in x.split(64, -2))


def _targets(problem: Problem) -> Tensor:
    return problem.x.sum(-1, keepdim=True).sin() + 0.1 * problem.values


def _residual(problem: Problem) -> Judge:
    def judge(solution: Any) -> float:
        weights, b = torch.as_tensor(solution).double(), _targets(problem).double()
        fitted = torch.cat([band.mul_(-problem.gamma).exp_() @ weights for band in _bands(problem)])
        return ((fitted + RIDGE * weights - b).norm() / (RESIDUAL * b.norm())).nan_to_num(math.inf).item()

    return judge


def _ridge(problem: Problem, rtol: float | None = RESIDUAL) -> Tensor:
    kernel = tp.lazy(problem.x, metric="rbf", gamma=problem.gamma)
    return tp.linalg.solve(kernel + RIDGE * tp.eye_like(kernel), _targets(problem), rtol=rtol).solution


def _dense_cholesky(problem: Problem) -> Tensor:
    left, right = dot_form.factors(problem.x, problem.y, -problem.gamma)
    matrix = (left @ right).exp_()
    matrix.diagonal(dim1=-2, dim2=-1).add_(RIDGE)
    factor, solve = torch.linalg.cholesky(matrix.mT), torch.linalg.solve_triangular
    return solve(factor.mT, solve(factor, _targets(problem), upper=False), upper=True)


def _scikit_learn(problem: Problem) -> Any:
    from sklearn.kernel_ridge import KernelRidge

    model = KernelRidge(alpha=RIDGE, kernel="rbf", gamma=problem.gamma)
    return model.fit(problem.x.numpy(), _targets(problem).numpy()).dual_coef_


def _gpytorch(problem: Problem, rank: int) -> Tensor:
    import gpytorch

    kernel = gpytorch.kernels.RBFKernel().to(problem.x.dtype)
    kernel.lengthscale = (2 * problem.gamma) ** -0.5
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(gpytorch.settings.cg_tolerance(RESIDUAL / 2))
        stack.enter_context(gpytorch.settings.max_preconditioner_size(rank))
        matrix = kernel(problem.x).evaluate_kernel().add_diagonal(problem.x.new_tensor(RIDGE))
        return matrix.solve(_targets(problem))


def _marginal_error(problem: Problem) -> Judge:
    """A contestant gives row potentials for ε = 1/gamma, and is granted the best column potentials."""

    def judge(potentials: Any) -> float:
        exponents = torch.as_tensor(potentials).double().flatten().mul(problem.gamma).split(64)

        def logits() -> Any:
            return (
                e[:, None] - problem.gamma * band for e, band in zip(exponents, _bands(problem), strict=True)
            )

        totals = torch.stack([band.logsumexp(0) for band in logits()]).logsumexp(0)
        sums = torch.cat([(band - totals).exp_().mean(1) for band in logits()])
        return ((sums - 1 / len(sums)).abs().sum() / MARGINAL_ERROR).nan_to_num(math.inf).item()

    return judge


def _moved(problem: Problem) -> Problem:
    """Two samples of one distribution would need hardly any transport."""
    centre = problem.y.mean(0)
    return replace(problem, y=centre + 0.7 * (problem.y - centre) + 0.5 * problem.y.std(0))


def _sinkhorn(problem: Problem) -> Tensor:
    cost = tp.lazy(problem.x, _moved(problem).y, "sqeuclidean")
    return tp.optimize.sinkhorn(cost, epsilon=1 / problem.gamma, rtol=MARGINAL_ERROR).f


def _pot(problem: Problem, dtype: torch.dtype) -> Tensor:
    """The iteration on a stored Gibbs kernel, which is POT's fastest. It may underflow in float32."""
    import ot

    x, y = problem.x.to(dtype), _moved(problem).y.to(dtype)
    a, b = (x.new_full((len(side),), 1 / len(side)) for side in (x, y))
    # POT stops on the L2 norm of the error.
    threshold = MARGINAL_ERROR / len(b) ** 0.5
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        log = ot.sinkhorn(
            a, b, ot.dist(x, y), 1 / problem.gamma, numItermax=5000, stopThr=threshold, log=True
        )[1]
    return log["u"].log() / problem.gamma


def _geomloss(problem: Problem) -> Tensor:
    """GeomLoss has no tolerance, only a speed of annealing. At this one it is slower than POT already."""
    from geomloss import SamplesLoss

    # Its cost is half the squared distance.
    loss = SamplesLoss(
        blur=(2 * problem.gamma) ** -0.5, scaling=0.95, debias=False, potentials=True, backend="tensorized"
    )
    return 2 * loss(problem.x, _moved(problem).y)[0]


DENSE_CHOLESKY = Contestant("dense Cholesky", _dense_cholesky)
RIDGE_RACE = LongRace(
    "kernel ridge",
    Size(20_000, None, 8),
    _ridge,
    (
        DENSE_CHOLESKY,
        Contestant("scikit-learn", _scikit_learn, slow=True),
        Contestant("GPyTorch", partial(_gpytorch, rank=15), slow=True),
        Contestant("GPyTorch, rank 100", partial(_gpytorch, rank=100)),
    ),
    _residual,
    target=3,
)
TRANSPORT_RACE = LongRace(
    "sinkhorn",
    Size(10_000, 10_000, 3),
    _sinkhorn,
    (
        Contestant("POT float32", partial(_pot, dtype=torch.float32), float64=False),
        Contestant("POT float64", partial(_pot, dtype=torch.float64), slow=True),
        Contestant("GeomLoss", _geomloss, slow=True),
    ),
    lambda problem: _marginal_error(_moved(problem)),
    target=4,
    exponent=20,
)
ROWS = [
    RIDGE_RACE,
    replace(RIDGE_RACE, name="kernel ridge memory", peers=(), target=None, share_of_dense_memory=1 / 20),
    Race(
        "kernel ridge small",
        Size(2048, None, 8),
        partial(_ridge, rtol=None),
        [DENSE_CHOLESKY],
        _residual,
        1 / 1.2,
    ),
    TRANSPORT_RACE,
    replace(TRANSPORT_RACE, name="sinkhorn sharp", exponent=100),
]
