"""What a catalog entry says about a metric."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Formula = TypeVar("Formula", bound=Callable[..., Any])
Kind = Literal[
    "real", "exponent", "scale", "weights", "matrix", "columns", "lengths",
    "option", "integer", "flag", "text", "reals", "triples", "generator",
]  # fmt: skip
Role = Literal["distance", "kernel", "score", "statistic"]


@dataclass(frozen=True)
class Domain:
    """`holds` takes a number or a symbol."""

    text: str
    holds: Callable[[Any], Any]


POSITIVE = Domain("positive", lambda value: value > 0)
FINITE_POSITIVE = Domain("finite and positive", lambda value: (value > 0) & (value < math.inf))
NONNEGATIVE = Domain("finite and at least 0", lambda value: (value >= 0) & (value < math.inf))


@dataclass(frozen=True)
class Parameter:
    """An argument of a formula after its two samples. Its kind says what it may be:

    - `real`: a number, or a tensor of batch axes.
    - `exponent`: the same, but a number is compiled into the formula.
    - `scale`: a number, or a tensor whose last axis is the features, D or 1 of them.
    - `weights`, `matrix`: a tensor `[..., D]`, a tensor `[..., D, D]`.
    - `option`, `integer`, `flag`: a float, an int or a bool that selects a formula.
    - `columns`, `lengths`: a tensor `[C, L]`, an integer tensor `[..., N]`.
    - `text`, `reals`, `triples`, `generator`: a string, floats, triples of ints (which arrive as one flat
      list), a `torch.Generator`.

    The formula receives None for one that is not given and has no default.
    """

    name: str
    kind: Kind
    doc: str
    default: Any = None
    domain: Domain | None = None
    keyword_only: bool = False
    extended: bool = False  # absent from the operator's default overload
    required: bool = False


@dataclass(frozen=True, eq=False)
class Entry:
    """What the selectors, the operators and the generated code know of a comparison of any family."""

    key: str
    name: str  # of its function and operator
    doc: str  # a line that defines it, then its edge values
    section: str  # the module that defines it
    role: Role
    parameters: tuple[Parameter, ...] = ()
    aliases: tuple[str, ...] = ()  # more keys; a distance's are functions too, as `<alias>_distances`
    elsewhere: str = ""  # the same values from another library
    symmetric: bool = True
    differentiable: bool = True  # in its samples
    family: str = "vector"
    inputs: tuple[str, ...] = ("x",)  # the tensors that make up one side
    sample_ndims: tuple[int, ...] = (1,)  # the rank of one sample of each

    def __reduce__(self) -> tuple[Any, ...]:
        """A module that holds an entry is copied and pickled with the entry's name alone."""
        return _entry_named, (self.name,)

    @property
    def modes(self) -> tuple[str, ...]:
        return ("all_pairs", "paired", *["condensed"] * self.symmetric, "single")


@dataclass(frozen=True, eq=False, kw_only=True)
class Metric(Entry):
    """An entry that is one traced formula `(x, y, *parameters)` on two vectors.

    `prepare(x1, x2, *parameters)` does first, in PyTorch, what a formula cannot express. Its x2 is None in a
    self-comparison. It gives both sides and the values of `prepared`, which the formula then takes in place
    of `parameters`. A side may become a tuple of tensors `[..., N, D]`, and the formula's sample a tuple.
    """

    formula: Callable[..., Any]
    prepare: Callable[..., tuple[Any, ...]] | None = None
    prepared: tuple[Parameter, ...] | None = None
    features: int | None = None  # the only D that it is defined for
    takes_bits: bool = False  # its samples may be `Bits`
    takes_diagonal: bool = False  # the formula's last argument says whether a sample is facing itself


ENTRIES: dict[str, Entry] = {}


def _entry_named(name: str) -> Entry:
    return ENTRIES[name]


def _registrar(role: Role, usual_suffix: str) -> Callable[..., Callable[[Formula], Formula]]:
    def describe(*parameters: Parameter, **facts: Any) -> Callable[[Formula], Formula]:
        def register(formula: Formula) -> Formula:
            key = formula.__name__
            name = facts.pop("name", key + facts.pop("suffix", usual_suffix))
            doc, section = formula.__doc__ or "", formula.__module__
            ENTRIES[name] = Metric(key, name, doc, section, role, parameters, formula=formula, **facts)
            return formula

        return register

    return describe


# Decorators that enter a formula under its own name. Its docstring is what users read.
distance = _registrar("distance", "_distances")
kernel = _registrar("kernel", "_kernel")

WEIGHTS = Parameter("w", "weights", "Multiplies each term.", None, NONNEGATIVE, True, True)
SOME_WEIGHTS = Parameter(
    "w",
    "weights",
    WEIGHTS.doc,
    domain=Domain("finite, at least 0 and not all 0", lambda w: NONNEGATIVE.holds(w) & (w > 0).any()),
    keyword_only=True,
    extended=True,
)


def in_scipy(name: str) -> str:
    return f'scipy.spatial.distance.cdist(x1, x2, "{name}")'


def in_sklearn(name: str) -> str:
    return f"sklearn.metrics.pairwise.{name}(x1, x2)"
