"""Batches of least-squares problems."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

import torchpairwise as tp
from benchmarks.accuracy import Judge
from benchmarks.outcome import Outcome
from benchmarks.problem import DATA, Problem, Settings, Size
from benchmarks.race import Contestant, Race

# QR's error is a modest multiple of eps·κ.
QR_MULTIPLE = 50


def _normal_equations(problem: Problem) -> Tensor:
    x, y = problem.x, problem.values
    return torch.linalg.solve(x.mT @ x, (y.mT @ x).mT)


def _as_accurate_as_qr(problem: Problem) -> Judge:
    x, y = problem.x.double(), problem.values.double()
    exact = torch.linalg.lstsq(x, y, driver="gels").solution
    bound = QR_MULTIPLE * torch.finfo(problem.x.dtype).eps * torch.linalg.cond(x) * exact.norm()
    return lambda solution: ((solution - exact).norm() / bound).item()


@dataclass(frozen=True)
class Systems(Settings):
    """Draws a batch of `x [S, F]`, with `values` that it nearly explains."""

    items: int = 1

    def size_near(self, nominal: Size) -> Size:
        near = Settings.size_near(replace(self, shape="square"), nominal)
        return replace(near, batch=(self.items,))

    def draw(self, size: Size, **_: object) -> Problem:  # type: ignore[override]
        torch.manual_seed(self.seed or 0)
        x = DATA[self.data](self.items * size.n, size.d).view(self.items, size.n, size.d).to(self.dtype)
        values = x @ torch.randn(self.items, size.d, 1, dtype=self.dtype)
        return Problem(x, x, values + 0.1 * torch.randn_like(values), None, 1.0)


@dataclass(frozen=True)
class LeastSquares:
    name: str
    items: int
    rows: int
    features: int
    target: float | None
    dtype: torch.dtype | None = None

    def measure(self, settings: Settings) -> Outcome:
        race = Race(
            self.name,
            Size(self.rows, None, self.features),
            lambda p: tp.linalg.batched_lstsq(p.x, p.values).solution,
            (
                Contestant("normal equations", _normal_equations),
                Contestant(
                    "torch.linalg.lstsq", lambda p: torch.linalg.lstsq(p.x, p.values).solution, slow=True
                ),
            ),
            _as_accurate_as_qr,
            self.target,
        )
        items = max(min(self.items, 4), round(self.items * settings.scale))
        chosen = Systems(**vars(settings) | {"dtype": self.dtype or settings.dtype}, items=items)
        outcome = race.measure(chosen)
        return replace(outcome, size=outcome.size.replace(" self, D=", "×"))


ROWS = [
    LeastSquares("least squares tall", 4, 48_000, 160, 1.3, torch.float64),
    LeastSquares("least squares small", 50_000, 64, 6, 3),
    LeastSquares("least squares tiny", 500_000, 16, 3, 3),
]
