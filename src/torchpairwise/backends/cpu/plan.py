"""From a program to machine code: an object file, and that file loaded into this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import threading
from typing import NamedTuple

import llvmlite.binding as llvm
import torch

from ...formula.graph import PAIR
from ...formula.program import Output, Program, Sizes, parse
from .collecting import Collecting
from .driver import Scheme, emit_interface
from .exponential import Exponential, weighted
from .filters import decided
from .frame import Kernel, Variant
from .grid import Grid, laned_axis
from .listed import Listed
from .lowering import lower, unroll, with_dot_form
from .selecting import Selecting
from .storing import Storing
from .summing import Summing
from .target import Target

LONGEST_UNROLLED = 4
SHORTEST_DOT_FORM = 16
# Up to here a sum of blocks is accurate enough in float32.
LONGEST_SHALLOW = 2048


def variant_for(
    program: Program, sizes: Sizes, target: Target, dtype: torch.dtype, storage: tuple[torch.dtype, ...]
) -> Variant:
    """The variant that suits these sizes. It is right for any others with the same short feature axes."""
    laned, streamed = (
        (sizes.rows, sizes.columns) if laned_axis(program.keep) == 1 else (sizes.columns, sizes.rows)
    )
    is_grid = program.pairs not in ("listed", "rows")
    return Variant(
        target,
        dtype,
        storage,
        short=tuple(
            (axis, length) for axis, length in enumerate(sizes.features) if 0 < length <= LONGEST_UNROLLED
        ),
        dot_form=is_grid
        and not target.subtracts_for_free
        and max(sizes.features, default=0) >= SHORTEST_DOT_FORM,
        deep=max(sizes.features, default=0) > LONGEST_SHALLOW,
        narrow=is_grid and laned * dtype.itemsize <= target.vector_bytes,
        long=program.selects and streamed >= 2**32,
    )


def _scheme(kernel: Kernel) -> Scheme:
    program, reduction = kernel.program, kernel.program.reduction
    outputs = weighted(program.outputs) if reduction == "exponential" else program.outputs
    lowered = zip(lower([node for node, _ in outputs], kernel.format), outputs, strict=True)
    results = unroll([Output(root, output.feature) for root, output in lowered], dict(kernel.variant.short))
    if program.pairs in ("listed", "rows"):
        return Listed(kernel, results)
    roots = [output.node for outputs in results for output in outputs]
    streamed = PAIR - laned_axis(program.keep)
    if reduction == "count":
        return Grid(kernel, Summing([[Output(decided(roots[0], streamed, kernel))]]))
    if not program.is_differentiable:
        return Grid(kernel, (Selecting if program.selects else Collecting)(kernel, *roots))
    if kernel.variant.dot_form:
        roots = with_dot_form(roots, streamed)
    if program.keep == PAIR:
        return Grid(kernel, Storing(roots))
    nodes = iter(roots)
    results = [[Output(next(nodes), feature) for _, feature in outputs] for outputs in results]
    return Grid(kernel, Exponential(results) if reduction == "exponential" else Summing(results))


class Emitted(NamedTuple):
    ir: str
    messages: list[str]  # a run that returns -n has failed with the n-th


def emit(text: str, variant: Variant, name: str = "plan") -> Emitted:
    kernel = Kernel(parse(text), variant)
    emit_interface(kernel, _scheme(kernel), name)
    return Emitted(str(kernel.module), kernel.messages)


_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child must not inherit a compiler that another thread is in the middle of using.
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


@functools.cache
def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    description = llvm.Target.from_triple(target.triple)
    return description.create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="default"
    )


def object_code(ir: str, target: Target) -> bytes:
    """Compile to a position-independent object file."""
    with _compiling:
        machine = _machine(target)
        # A context of its own, since the global one never frees its types and constants.
        with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
            module.data_layout = str(machine.target_data)
            module.verify()
            with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder:
                passes = llvm.create_new_module_pass_manager()
                passes.add_sroa_pass()
                passes.add_dead_code_elimination_pass()
                passes.run(module, builder)
            code: bytes = machine.emit_object(module)
            return code


@functools.cache
def _linker() -> llvm.LLJIT:
    return llvm.create_lljit_compiler()


_WORKSPACE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_RUN = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5, ctypes.c_int64, ctypes.c_int64)
_libraries = itertools.count()


class Plan:
    """A loaded plan. Its code lives as long as this object does."""

    def __init__(self, text: str, variant: Variant) -> None:
        ir, self.messages = emit(text, variant)
        library = (
            llvm.JITLibraryBuilder().add_object_img(object_code(ir, variant.target)).add_current_process()
        )
        library.export_symbol("plan_workspace").export_symbol("plan_run")
        self._code = library.link(_linker(), f"plan{next(_libraries)}")
        self.workspace_bytes = _WORKSPACE(self._code["plan_workspace"])
        self.run = _RUN(self._code["plan_run"])


_cached_plan = functools.lru_cache(maxsize=512)(Plan)


def load(text: str, variant: Variant) -> Plan:
    with _compiling:
        return _cached_plan(text, variant)
