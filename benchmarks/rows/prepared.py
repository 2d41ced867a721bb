"""A race on data that is rearranged after it is drawn, outside the timed call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from benchmarks.outcome import Outcome
from benchmarks.problem import Problem, Settings, Size
from benchmarks.race import Race

Preparation = Callable[[Problem], Problem]


@dataclass(frozen=True)
class Prepared:
    race: Race
    prepare: Preparation

    @property
    def name(self) -> str:
        return self.race.name

    def measure(self, settings: Settings) -> Outcome:
        prepare = self.prepare

        class Preparing(Settings):
            def draw(self, size: Size, **options: Any) -> Problem:
                return prepare(super().draw(size, **options))

        return self.race.measure(Preparing(**vars(settings)))


def with_columns(count: int) -> Preparation:
    """A right-hand side of this many columns."""
    return lambda p: replace(p, values=torch.randn(*p.values.shape[:-1], count, dtype=p.values.dtype))
