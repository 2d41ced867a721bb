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

import torch

from ...formula.graph import COLUMN, PAIR, ROW, constant
from ...formula.intervals import about_offset, gate
from ...formula.program import Output, Program, Sizes, parse
from ..lowering import lower, unroll
from . import integers
from .candidates import Candidates
from .collecting import Collecting
from .driver import Scheme, emit_interface
from .exponential import Exponential, weighted
from .folding import folding
from .frame import Kernel, Variant
from .grid import Consumer, Grid, laned_axis
from .listed import Listed
from .selecting import Selecting
from .storing import Storing
from .summing import Counting, Summing
from .target import Target, load_llvm
from .thin import MOST_FEW, Thin, ThinSums
from .tree import Tree

LONGEST_UNROLLED = 4
# A search has no register tile to fill, and pruning it pays up to here.
LONGEST_PRUNED = 6
# Bold tiles prepare each sample further, which takes this many features and samples to repay.
# A spread gains at any length, by shedding its gates.
SHORTEST_BOLD, FEWEST_BOLD = 16, 32
# A filter on bytes lets too much pass until a search has seen many samples.
SHORTEST_COARSE, FEWEST_COARSE = 64, 2048
# Each sample of the shorter side, after the first, takes this many features to make strips the faster way.
FEATURES_PER_FEW = 4
# Up to here a sum of blocks is accurate enough in float32.
LONGEST_SHALLOW = 2048
LIBRARIES_PER_LINKER = 32


def variant_for(
    program: Program, sizes: Sizes, target: Target, dtype: torch.dtype, storage: tuple[torch.dtype, ...]
) -> Variant:
    """The variant that suits these sizes. It is right for any others with the same short feature axes."""
    laned, streamed = (
        (sizes.rows, sizes.columns) if laned_axis(program.keep) == 1 else (sizes.columns, sizes.rows)
    )
    is_grid = program.pairs not in ("listed", "rows")
    features = max(sizes.features, default=0)
    unrolled = LONGEST_UNROLLED if program.is_differentiable else LONGEST_PRUNED
    is_spread = program.keep != PAIR and any(output.feature is not None for output in program.outputs)
    shortest = unrolled + 1 if is_spread else SHORTEST_BOLD
    few = _few(program, sizes)
    is_grid &= not few
    is_bold = (
        is_grid and shortest <= features <= integers.MOST_FEATURES and min(laned, streamed) >= FEWEST_BOLD
    )
    is_bold = is_bold and not program.is_huge
    is_long_search = (
        not program.is_differentiable and features >= SHORTEST_COARSE and streamed >= FEWEST_COARSE
    )
    return Variant(
        target,
        dtype,
        storage,
        short=tuple((axis, length) for axis, length in enumerate(sizes.features) if 0 < length <= unrolled),
        bold=is_bold,
        coarse=is_bold and is_long_search and target.multiplies_bytes,
        dot_form=is_bold and min(features, laned // 2, streamed // 2) >= target.shortest_dot_form,
        deep=features > LONGEST_SHALLOW,
        narrow=is_grid and (laned * dtype.itemsize <= target.vector_bytes or program.is_huge),
        few=few,
        long=program.selects and streamed >= 2**32,
    )


def _few(program: Program, sizes: Sizes) -> int:
    """The side that has too few samples to repay packing the other, if any."""
    if program.pairs != "grid" or not program.is_differentiable:
        return 0
    counts = {ROW: sizes.rows, COLUMN: sizes.columns}
    fewest = min(counts.values())
    side = ROW if sizes.rows == fewest else COLUMN
    if fewest > 2 and counts.get(program.keep, math.inf) < MOST_FEW:
        side = program.keep
    if program.reduction == "exponential" and side != ROW:
        return 0
    return (
        side
        if 0 < fewest < MOST_FEW and max(sizes.features, default=0) >= FEATURES_PER_FEW * (fewest - 1)
        else 0
    )


def pruned_variant(
    program: Program, sizes: Sizes, target: Target, dtype: torch.dtype, storage: tuple[torch.dtype, ...]
) -> Variant:
    """Few lanes keep the box around a panel's rows small."""
    return Variant(target, dtype, storage, tuple(enumerate(sizes.features)), narrow=True, pruned=True)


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
