"""From a program to machine code: an object file, and that file loaded into this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...formula.graph import PAIR, constant
from ...formula.intervals import about_offset, gate
from ...formula.program import Output, parse
from ..lowering import lower, unroll
from .candidates import Candidates
from .collecting import Collecting
from .driver import Scheme, emit_interface
from .exponential import Exponential, weighted
from .folding import folding
from .frame import Kernel, Variant
from .grid import Consumer, Grid
from .listed import Listed
from .selecting import Selecting
from .storing import Storing
from .summing import Counting, Summing
from .target import Target, load_llvm
from .thin import Thin, ThinSums
from .tree import Tree

LIBRARIES_PER_LINKER = 32


def lowered(kernel: Kernel) -> list[list[Output]]:
    """For each result, its output or those of its unrolled components."""
    program = kernel.program
    outputs: Sequence[Output] = (
        weighted(program.outputs) if program.reduction == "exponential" else program.outputs
    )
    roots = zip(lower([node for node, _ in outputs], kernel.format), outputs, strict=True)
    outputs = [Output(root, output.feature) for root, output in roots]
    return unroll(outputs, dict(kernel.variant.short), lambda node: folding(node).step)


def _scheme(kernel: Kernel) -> Scheme:
    program, results = kernel.program, lowered(kernel)
    roots = [output.node for outputs in results for output in outputs]
    if program.pairs == "listed":
        return Listed(kernel, results)
    if program.pairs == "rows":
        return Thin(kernel, results)
    if kernel.variant.few and program.is_differentiable:
        return (ThinSums if program.keep == kernel.variant.few else Thin)(kernel, results)
    if program.keep == PAIR:
        return Grid(kernel, Storing(roots), constant(1))
    if program.reduction == "sum":
        return Grid(kernel, Summing(results), about_offset([gate(root, 0) for root in roots]))
    if program.reduction == "exponential":
        return Grid(kernel, Exponential(results), gate(roots[0], -math.inf))
    consumer: Consumer
    if program.reduction == "count":
        consumer, filtered = Counting(kernel, roots[0]), None
    else:
        candidates = Candidates(kernel, roots[0], roots[1])
        consumer = Selecting(kernel, candidates) if program.selects else Collecting(candidates)
        filtered = candidates.filtered if program.selects else None
    if kernel.variant.pruned:
        return Tree(kernel, consumer, roots[-1], filtered)
    return Grid(kernel, consumer, roots[-1])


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
def _machine(target: Target) -> Any:
    llvm = load_llvm()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    description = llvm.Target.from_triple(target.triple)
    return description.create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="default"
    )


def object_code(ir: str, target: Target) -> bytes:
    """Compile to a position-independent object file."""
    with _compiling:
        llvm, machine = load_llvm(), _machine(target)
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


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """A linker keeps 9 KB of all that it ever loaded, until it goes with the last of its libraries."""
    # The older linker maps code and constants apart, and aborts if over 2 GiB come to lie between them.
    # On Windows llvmlite has no other.
    return load_llvm().create_lljit_compiler(use_jit_link=os.name != "nt")


_WORKSPACE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_RUN = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5, ctypes.c_int64, ctypes.c_int64)
_libraries = itertools.count()


def link(ir: str, target: Target, *symbols: str) -> Any:
    """Compile and load. The result gives each symbol's address, and the code lives as long as it does."""
    with _compiling:
        library = (
            load_llvm().JITLibraryBuilder().add_object_img(object_code(ir, target)).add_current_process()
        )
        for symbol in symbols:
            library.export_symbol(symbol)
        number = next(_libraries)
        return library.link(_linker(number // LIBRARIES_PER_LINKER), f"plan{number}")


class Plan:
    """A loaded plan."""

    def __init__(self, text: str, variant: Variant) -> None:
        ir, self.messages = emit(text, variant)
        self._code = link(ir, variant.target, "plan_workspace", "plan_run")
        self.workspace_bytes = _WORKSPACE(self._code["plan_workspace"])
        self.run = _RUN(self._code["plan_run"])


_cached_plan = functools.lru_cache(maxsize=512)(Plan)


def load(text: str, variant: Variant) -> Plan:
    with _compiling:
        return _cached_plan(text, variant)
