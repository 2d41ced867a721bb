"""What a catalog entry says about a comparison whose samples are not vectors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..streaming.expression import Expression
from .entry import ENTRIES, FINITE_POSITIVE, Domain, Entry, Formula, Parameter, Role

AT_LEAST_ONE = Domain("at least 1", lambda count: count >= 1)


def one_of(*choices: Any) -> Domain:
    return Domain(f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}", lambda value: value in choices)


def chunk_size(default: int | None) -> Parameter:
    doc = "A tile has at most this many samples a side. Compiled kernels have no use for it."
    return Parameter("chunk_size", "integer", doc, default, AT_LEAST_ONE)


def lengths(things: str) -> tuple[Parameter, Parameter]:
    doc = f"How many {things} each sample has. The rest are padding, which may hold anything."
    return Parameter("x1_lengths", "lengths", doc), Parameter("x2_lengths", "lengths", "The same for `x2`.")


SQUARED = Parameter("squared", "flag", "Leaves out the root.", False)
REGULARIZATION = Parameter("regularization", "real", "ε, in the units of the cost.", 0.1, FINITE_POSITIVE)
MAX_ITER = Parameter(
    "max_iter",
    "integer",
    "Takes this many Sinkhorn steps from zero. None solves to convergence.",
    domain=AT_LEAST_ONE,
)


@dataclass(frozen=True)
class Family:
    """`axes` names the axes of one sample in each of its tensors. Equal letters have equal sizes, on both
    sides too, except that the two sides may differ in the `ragged` axis, which lengths apply to."""

    name: str
    axes: dict[str, str]
    ragged: str = ""
    shared: tuple[Parameter, ...] = ()  # the last parameters of every entry, which its function does not get
    condensed: tuple[str, ...] = ("x",)  # what a condensed variant calls its tensors
    condensed_lengths: str = "x1_lengths"
    has_variants: bool = True
    holds_integers: bool = False

    def entry(
        self, *own: Parameter, role: Role = "distance", suffix: str = "_distances", **facts: Any
    ) -> Callable[[Formula], Formula]:
        """Enters `function(x, y, *own)` of two `Samples` under its name. Its docstring is what users read."""

        def register(function: Formula) -> Formula:
            key, has_default_overload = function.__name__, "witnessed" in facts
            shared = [replace(parameter, extended=has_default_overload) for parameter in self.shared]
            facts.setdefault("has_variants", self.has_variants)
            ENTRIES[key + suffix] = Structured(
                key,
                key + suffix,
                function.__doc__ or "",
                function.__module__,
                role,
                tuple(replace(parameter, keyword_only=True) for parameter in (*own, *shared)),
                differentiable=not self.holds_integers,
                family=self.name,
                inputs=tuple(self.axes),
                sample_ndims=tuple(map(len, self.axes.values())),
                layout=self,
                function=function,
                **facts,
            )
            return function

        return register


@dataclass(frozen=True, eq=False, kw_only=True)
class Structured(Entry):
    layout: Family
    function: Callable[..., Expression]
    has_variants: bool  # whether its paired and condensed operators are public
    condensed: tuple[str, ...] = ()  # in place of the family's
    # `(x, y, chunk_size)` gives the three results of a named function that also says where it is attained.
    witnessed: Callable[..., Any] | None = None


class Variant(NamedTuple):
    """The function and the operator of an entry in one mode."""

    entry: Structured
    mode: str

    @property
    def is_public(self) -> bool:
        return self.mode == "all_pairs" or self.entry.has_variants

    @property
    def name(self) -> str:
        prefix = "" if self.mode == "all_pairs" else f"{self.mode}_"
        return "_" * (not self.is_public) + prefix + self.entry.name

    @property
    def has_witnesses(self) -> bool:
        return self.mode == "all_pairs" and self.entry.witnessed is not None

    @property
    def samples(self) -> list[tuple[str, bool]]:
        """The name of each tensor, and whether it is optional."""
        inputs = self.entry.inputs
        if self.mode == "condensed":
            return [(name, False) for name in self.entry.condensed or self.entry.layout.condensed]
        return [
            (side if len(inputs) == 1 else f"{side}_{name}", side == "x2" and self.mode == "all_pairs")
            for side in ("x1", "x2")
            for name in inputs
        ]

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Those that it takes, by their names in the entry."""
        parameters = {parameter.name: parameter for parameter in self.entry.parameters}
        if self.mode == "condensed" and "x2_lengths" in parameters:
            del parameters["x2_lengths"]
            parameters["x1_lengths"] = replace(
                parameters["x1_lengths"], name=self.entry.layout.condensed_lengths
            )
        return parameters
