"""Describes programs to the runtime, and compiles their plans ahead of time."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...backends.cpu import plan, variants
from ...backends.cpu.frame import Variant
from ...backends.cpu.results import sums_in_place
from ...backends.cpu.target import PORTABLE, Target
from ...formula.gradients import backward_steps, with_known_shift
from ...formula.program import Sizes, parse

DTYPES = {"float32": torch.float32, "float64": torch.float64}
_MANY = 1024


class Span(NamedTuple):
    """The calls that a plan serves: their D, their longest feature axis and their shorter side."""

    fewest_features: int
    most_features: int
    longest_axis: int
    fewest_samples: int


# Numbers in the table have 32 bits, so 0 stands for no limit.
GENERAL = Span(0, 0, 0, 0)
BOLD = Span(variants.SHORTEST_BOLD, 0, variants.LONGEST_SHALLOW, variants.FEWEST_BOLD)
SPATIAL = (Span(2, 2, variants.LONGEST_SHALLOW, 0), Span(3, 3, variants.LONGEST_SHALLOW, 0))


class Job(NamedTuple):
    text: str
    dtype: str
    span: Span

    def variant(self, target: Target) -> Variant:
        program, dtype = parse(self.text), DTYPES[self.dtype]
        storage = [dtype] * len(program.operands)
        storage[:2] = [torch.int64] * 2 if program.pairs == "listed" else storage[:2]
        if self.span == GENERAL:
            return Variant(target, dtype, tuple(storage), deep=True)
        features = (self.span.most_features or _MANY, *[_MANY] * (program.feature_count - 1))
        variant = variants.variant_for(
            program, Sizes((), _MANY, _MANY, 1, features), target, dtype, tuple(storage)
        )
        return variant if self.span == BOLD else replace(variant, bold=False, dot_form=False)


class Kernels:
    """The programs of one library. Each plan is compiled once, however many metrics use it."""

    def __init__(self) -> None:
        self.jobs: dict[Job, int] = {}
        self._described: dict[Any, dict[str, Any]] = {}

    def program(self, text: str, spans: tuple[Span, ...], wanted: tuple[int, ...] = ()) -> dict[str, Any]:
        """With plans for `spans`, a general one for other calls, and the gradients of `wanted` operands."""
        key = text, spans, wanted
        if key not in self._described:
            self._described[key] = self._describe(text, spans, wanted)
        return self._described[key]

    def _describe(self, text: str, spans: tuple[Span, ...], wanted: tuple[int, ...]) -> dict[str, Any]:
        program = parse(text)
        spans = () if program.pairs in ("listed", "rows") else spans
        steps: Sequence[Any] = ()
        if wanted and program.is_differentiable:
            steps = backward_steps(
                with_known_shift(text) if program.reduction == "exponential" else text, wanted
            )
        bold = tuple(span for span in spans if span == BOLD)
        return {
            "operands": tuple(map(tuple, program.operands)),
            "outputs": tuple(output.feature for output in program.outputs),
            "pairs": program.pairs,
            "keep": program.keep,
            "reduction": program.reduction,
            "sums in place": sums_in_place(program),
            "steps": tuple((self.program(step.program, bold), step.inputs, step.targets) for step in steps),
            "float32": self._plans(text, "float32", spans),
            "float64": self._plans(text, "float64", bold),
        }

    def _plans(self, text: str, dtype: str, spans: tuple[Span, ...]) -> tuple[tuple[int, ...], ...]:
        return tuple(
            (self.jobs.setdefault(Job(text, dtype, span), len(self.jobs)), *span)
            for span in (*spans, GENERAL)
        )


def _compile(task: tuple[Job, str, str, Path]) -> list[str]:
    job, instructions, name, folder = task
    target = PORTABLE[instructions]
    ir, messages = plan.emit(job.text, job.variant(target), name)
    # Otherwise LLVM schedules for the oldest processor with these instructions, which slows newer ones.
    ir = ir.replace("attributes #0 = { ", 'attributes #0 = { "tune-cpu"="generic" ')
    (folder / f"{name}.o").write_bytes(plan.object_code(ir, target))
    return messages


def c_string(data: bytes) -> str:
    plain = frozenset(range(32, 127)) - set(b'"\\?')
    lines = (data[start : start + 100] for start in range(0, len(data) or 1, 100))
    return "\n".join(
        '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in line) + '"' for line in lines
    )


def compile_all(
    jobs: Sequence[Job],
    instruction_sets: Sequence[str],
    folder: Path,
    workers: int,
    report: Callable[[str], None],
) -> str:
    """Write an object file for each job and instruction set, and give the C source of their index."""
    tasks = [
        (job, instructions, f"torchpairwise_{instructions}_{place}", folder)
        for instructions in instruction_sets
        for place, job in enumerate(jobs)
    ]
    declarations, rows = [], []
    # A fork inherits the imports, which a fresh interpreter would take seconds over.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(workers, context) as pool:
        for (_, _, name, _), messages in zip(tasks, pool.map(_compile, tasks), strict=True):
            texts = ", ".join([*(c_string(message.encode()) for message in messages), "0"])
            declarations.append(f"plan_workspace {name}_workspace;\nplan_run {name}_run;")
            rows.append(f"{{{name}_workspace, {name}_run, (const char *const[]){{{texts}}}}},")
            if len(rows) % 200 == 0:
                report(f"compiled {len(rows)} of {len(tasks)} kernels")
    return "\n".join([*declarations, "const struct plan torchpairwise_plans[] = {", *rows, "};"])
