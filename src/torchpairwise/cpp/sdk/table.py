"""All that the runtime knows of metrics and solvers, as tuples and dicts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ...api import modes, names
from ...api.formulas import bind_formula
from ...catalog import FUNCTIONS
from ...catalog.entry import Metric, Parameter
from ...formula.graph import COLUMN
from ...linalg import conjugate_gradients, driver, failure, least_squares
from ...streaming import programs, statistics, terms
from ...streaming.expression import Expression
from ..replay import SCHEMA
from ..schemas import public_schemas
from .kernels import BOLD, DTYPES, SPATIAL, Kernels, Span
from .recipes import Block, Recorder, record, with_recorded_loops

# The numbers that get kernels of their own, for the kinds of parameter whose number selects a formula.
FIXED = {
    "exponent": (0.0, 1.0, 2.0, math.inf),
    "option": (0.5, 1.5, 2.5, math.inf),
    "integer": (1, 2, 3, 4, 5),
}
FIXED |= {"flag": (False, True)}
# Every other number is passed as a 0-d tensor, so one program serves both and checks the domain of both.
TENSORS = {"real": ["scalar"], "exponent": ["scalar"], "scale": ["scalar", "vector"]}
TENSORS |= {"weights": ["vector"], "matrix": ["matrix"]}
# More samples than features, and than any slice of a row transform takes.
ROWS, COLUMNS, FEATURES = 23, 19, 5
SOLVERS = {
    "cg": (conjugate_gradients.CG, conjugate_gradients.CGStatus),
    "lsqr": (least_squares.LSQR, least_squares.LSQRStatus),
}


def _fixed(parameter: Parameter) -> list[Any]:
    return [v for v in FIXED.get(parameter.kind, ()) if not parameter.domain or parameter.domain.holds(v)]


def _choices(parameter: Parameter) -> list[Any]:
    return [*[None] * (parameter.default is None), *_fixed(parameter), *TENSORS.get(parameter.kind, ())]


def _example(choice: Any, features: int, dtype: torch.dtype) -> Any:
    if choice == "matrix":
        return torch.eye(features, dtype=dtype).requires_grad_()
    if choice == "vector":
        return torch.arange(1, 1 + features, dtype=dtype).requires_grad_()
    return torch.tensor(3.0, dtype=torch.float64, requires_grad=True) if choice == "scalar" else choice


def _cases(metric: Metric, kernels: Kernels) -> Iterator[tuple[str, dict[str, Any]]]:
    """One for each way to call the metric, under the key that the runtime forms from a call."""
    dtypes = DTYPES if metric.differentiable else DTYPES | {"int64": torch.int64, "bool": torch.bool}
    features, generator = metric.features or FEATURES, torch.Generator()
    for side, dtype, *choices in itertools.product(
        ("self", "other"), dtypes, *map(_choices, metric.parameters)
    ):
        x1, x2 = (torch.rand(n, features, generator=generator).to(dtypes[dtype]) for n in (ROWS, COLUMNS))
        samples = [x.requires_grad_(x.is_floating_point()) for x in (x1, x2)]
        values = [_example(choice, features, DTYPES.get(dtype, torch.float32)) for choice in choices]
        words = [choice if isinstance(choice, str | None) else f"{choice:g}" for choice in choices]
        key = [side, dtype, *(f"{p.name}={word}" for p, word in zip(metric.parameters, words, strict=True))]
        is_usual = all(
            choice in (None, "scalar") if p.kind != "exponent" else choice in (1, 2)
            for p, choice in zip(metric.parameters, choices, strict=True)
            if p.kind != "option" and choice != p.default
        )
        spans = [span for span in (*SPATIAL, BOLD) if metric.features in (None, span.most_features)]
        inputs = [samples[0], None if side == "self" else samples[1], *values]
        yield " ".join(key), _case(metric, inputs, kernels, tuple(spans * is_usual))


def _case(metric: Metric, inputs: list[Any], kernels: Kernels, spans: tuple[Span, ...]) -> dict[str, Any]:
    def operands(recorder: Recorder, x1: Tensor, x2: Tensor | None, *values: Any) -> Sequence[Tensor]:
        def prepare(*arguments: Any) -> Any:
            with recorder.following_values():
                return metric.prepare(*arguments)  # type: ignore[misc]

        return bind_formula(replace(metric, prepare=metric.prepare and prepare), x1, x2, values).operands

    case: dict[str, Any] = {"operands": record(operands, inputs)}
    try:
        entries = bind_formula(metric, inputs[0], inputs[1], inputs[2:])
    except (TypeError, ValueError):
        return case  # whose recipe raises the same
    assert not entries.numbers
    wanted = tuple(place for place, operand in enumerate(entries.operands) if operand.requires_grad)
    case["all_pairs"] = kernels.program(entries.text, spans, wanted)
    case["paired"] = kernels.program(modes._diagonal_program(entries.text), spans, wanted)
    if metric.symmetric and inputs[1] is None:
        case["condensed"] = kernels.program(modes._condensed_program(entries.text), spans[-1:], wanted)
    case["rows"] = _consumers(entries, kernels, spans, wanted, metric.role)
    if not metric.symmetric:
        case["columns"] = _consumers(entries.transposed(), kernels, spans[-1:], wanted, metric.role)
    return case


def _consumers(
    entries: Expression, kernels: Kernels, spans: tuple[Span, ...], wanted: tuple[int, ...], role: str
) -> dict[str, Any]:
    """The passes along the rows. They take the operands of the entries, and a product then its values."""
    found = {}
    for name, shape in (("vector product", ()), ("matrix product", (FEATURES,))):
        values = terms.tensor(torch.ones(entries.shape[-1], *shape), COLUMN, bool(shape))
        text = programs.consumer(terms.apply("mul", entries, values).text, "sum")
        found[name] = kernels.program(text, spans, (*wanted, len(entries.operands)))
    nearest, farthest = ("largest", "smallest") if role == "kernel" else ("smallest", "largest")
    for reduction in ("exponential", nearest, farthest):
        text = programs.consumer(terms.join(entries, 1).text, reduction)  # type: ignore[arg-type]
        found[reduction] = kernels.program(text, () if reduction == farthest else spans, wanted)
    listed = programs.listed(entries.text, sides_given=False, values_given=True)
    return found | {"found": kernels.program(listed, (), tuple(place + 2 for place in wanted))}


def _metric(metric: Metric, kernels: Kernels) -> dict[str, Any]:
    return {
        "name": metric.name,
        "role": metric.role,
        "symmetric": metric.symmetric,
        "differentiable": metric.differentiable,
        "features": metric.features,
        "parameters": tuple(
            {"name": p.name, "kind": p.kind, "default": p.default, "fixed": tuple(map(float, _fixed(p)))}
            for p in metric.parameters
        ),
        "cases": dict(_cases(metric, kernels)),
    }


def _solver(method: driver.Method, statuses: Any) -> dict[str, Any]:
    def recipe(dtype: torch.dtype, has_rtol: bool, has_initial: bool) -> Block:
        def solve(recorder: Recorder, b: Tensor, initial: Tensor | None, *stopping: Any) -> Any:
            products: list[Any] = [recorder.callback(index) for index in range(5)]
            systems = driver.System(*products[:3]), driver.System(*products[3:])
            iterate = with_recorded_loops(driver, recorder)["iterate"]
            with recorder.following_values():
                return iterate(method, *systems, b, initial, driver.Stopping(*stopping), dtype)

        b, rtol, atol = (torch.ones(shape, dtype=torch.float64) for shape in ((FEATURES, 2), (), ()))
        return record(
            solve, [b, b if has_initial else None, rtol if has_rtol else None, atol, torch.tensor(1)]
        )

    recipes = {
        dtype + " rtol" * has_rtol + " initial" * has_initial: recipe(DTYPES[dtype], has_rtol, has_initial)
        for dtype, has_rtol, has_initial in itertools.product(DTYPES, (False, True), (False, True))
    }
    failures = tuple(f"{status.name}. {failure.advice(status.name)}" if status else "" for status in statuses)
    return recipes | {"failures": failures, "max_iter": driver.Stopping().max_iter}


def describe(metrics: Sequence[Metric], kernels: Kernels) -> dict[str, Any]:
    with torch.enable_grad():
        described = {metric.name: _metric(metric, kernels) for metric in metrics}
    return {
        "schemas": (*map(str, public_schemas()), f"torchpairwise::{SCHEMA}"),
        "operator": {name: entry.name for name, entry in FUNCTIONS.items()},
        "metric": {name: entry.name for name, entry in names._AS_METRIC.items()},
        "kernel": {name: entry.name for name, entry in names._AS_KERNEL.items()},
        "metrics": described,
        "logsumexp": record(
            lambda _, *sums: [statistics.log_of(*sums)], [torch.ones(ROWS), torch.ones(ROWS)]
        ),
        **{name: _solver(*parts) for name, parts in SOLVERS.items()},
    }
