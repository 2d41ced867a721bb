"""Runs a plan on tensors: allocate, call, and give Python a turn every tenth of a second."""

from __future__ import annotations

import collections
import ctypes
import functools
import math
import mmap
import struct
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...formula.graph import COLUMN, PAIR, ROW
from ...formula.program import Program, Sizes, measure, parse, results
from .. import progress
from . import target
from .driver import share_done
from .frame import CACHE_LINE, ELEMENTS
from .plan import Plan, load
from .results import sums_in_place
from .variants import pruned_variant, variant_for

SLICE_SECONDS = 0.1
# In pairs times features for each thread: milliseconds for the usual formula, a slice for the slowest.
FIRST_BUDGET = 2**28
HUGE_PAGE = 2**21
# Small calls borrow a workspace of this size, since allocating one takes longer than their arithmetic.
SPARE_BYTES = 2**18

Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]
Run = Callable[..., list[Tensor]]

_CPU = torch.device("cpu")
_address = Tensor.data_ptr
_spares: collections.deque[tuple[Tensor, Any]] = collections.deque(maxlen=16)


class Launch(NamedTuple):
    """All of a call that follows from its shapes."""

    plan: Plan
    run: Callable[..., int]  # the plan's, for arguments that are converted already
    sizes: bytes
    workspace_bytes: int
    allocators: list[Callable[[], Tensor]]  # one for each result
    pack_data: Callable[..., bytes]


def size_table(program: Program, sizes: Sizes, layouts: Sequence[Layout], k: int, threads: int) -> list[int]:
    """The `sizes` argument of the C interface."""
    table = [threads, sizes.rows, sizes.columns, sizes.pairs, k, len(sizes.batch), *sizes.features]
    batch_strides = []
    for space, (shape, strides, _) in zip(program.operands, layouts, strict=True):
        split = len(shape) - program.rank(space)
        axes = ROW if space.axes == PAIR and program.flat_pairs else space.axes
        table += strides[split] if axes & ROW else 0, strides[split + (axes == PAIR)] if axes & COLUMN else 0
        if sizes.batch:
            own = [strides[axis] if shape[axis] > 1 else 0 for axis in range(split)]
            batch_strides.append([0] * (len(sizes.batch) - split) + own)
    for dimension in zip(sizes.batch, *batch_strides, strict=True):
        table += dimension
    return table


@functools.cache
def parallel_for() -> int | None:
    """PyTorch's own thread pool, through its stable C interface."""
    name = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}.get(sys.platform, "libtorch_cpu.so")
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / name))
    return ctypes.cast(library.torch_parallel_for, ctypes.c_void_p).value


_PARALLEL_FOR = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_char_p)


def in_parallel(count: int, address: int, context: bytes) -> None:
    """Share `range(count)` among the threads, for the function `(begin, end, context)` at `address`."""
    _PARALLEL_FOR(parallel_for() or 0)(0, count, 1, address, context)


@functools.cache
def _madvise() -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)(
        ("madvise", ctypes.CDLL(None))
    )


def ask_for_huge_pages(tensor: Tensor) -> None:
    """Page faults would otherwise take longer than the arithmetic."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        start = -(-tensor.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
        _madvise()(
            start, max(tensor.data_ptr() + tensor.nbytes - start, 0) & -mmap.PAGESIZE, mmap.MADV_HUGEPAGE
        )


def _large(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    tensor = torch.empty(shape, dtype=dtype, device=_CPU)
    ask_for_huge_pages(tensor)
    return tensor


def _allocator(shape: Sequence[int], dtype: torch.dtype) -> Callable[[], Tensor]:
    if math.prod(shape) * dtype.itemsize >= 2 * HUGE_PAGE:
        return functools.partial(_large, shape, dtype)
    return functools.partial(torch.empty, *shape, dtype=dtype, device=_CPU)


def _workspace(size: int) -> tuple[Tensor, Any]:
    """The bytes, and the arguments from `workspace` on that start a run in them."""
    memory = _allocator([size], torch.uint8)()
    pointers = map(ctypes.c_void_p.from_param, (memory.data_ptr(), parallel_for()))
    return memory, (*pointers, *map(ctypes.c_int64.from_param, (FIRST_BUDGET, 0)))


def _execute(launch: Launch, numbers: bytes, *tensors: Tensor) -> list[Tensor]:
    plan, run, sizes, workspace_bytes, allocators, pack_data = launch
    outputs = [allocate() for allocate in allocators]
    data = pack_data(*map(_address, tensors), *map(_address, outputs))
    if workspace_bytes > SPARE_BYTES:
        workspace = _workspace(workspace_bytes)
    else:
        try:
            workspace = _spares.pop()
        except IndexError:
            workspace = _workspace(SPARE_BYTES)
    started = time.perf_counter()
    if status := run(sizes, data, numbers, *workspace[1]):
        _carry_on(plan, status, (sizes, data, numbers), workspace[0], started)
    if workspace_bytes <= SPARE_BYTES:
        _spares.append(workspace)
    return outputs


def _carry_on(plan: Plan, status: int, arguments: Sequence[bytes], workspace: Tensor, started: float) -> None:
    """Finish a run whose first slice did not."""
    budget = FIRST_BUDGET
    if status > 0:
        with progress.task() as report:
            while status > 0:
                report(share_done(workspace[:CACHE_LINE].view(torch.int64).tolist()))
                previous, started = started, time.perf_counter()
                budget = max(int(budget * min(SLICE_SECONDS / max(started - previous, 1e-6), 16)), 1)
                status = plan.run(*arguments, workspace.data_ptr(), parallel_for(), budget, 1)
    if status < 0:
        raise ValueError(plan.messages[-1 - status])


@functools.lru_cache(maxsize=256)
def _unconverting(plan: Plan) -> Callable[..., int]:
    return ctypes.cast(plan.run, ctypes.CFUNCTYPE(ctypes.c_int64))


def _layouts(tensors: Sequence[Tensor]) -> tuple[Layout, ...]:
    return tuple([(tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors])


@functools.lru_cache(maxsize=256)
def _for_layouts(
    layouts: tuple[Layout, ...],
    text: str,
    dtype: torch.dtype,
    k: int,
    threads: int,
    processor: target.Target | None,
    pruned: bool,
) -> Run:
    """A function of the packed numbers and the tensors."""
    program = parse(text)
    sizes = measure(program, [shape for shape, _, _ in layouts])
    scattered = [
        space.feature is not None and shape[-1] > 1 and strides[-1] != 1 and 0 not in shape
        for space, (shape, strides, _) in zip(program.operands, layouts, strict=True)
    ]

    def on_copies(numbers: bytes, *tensors: Tensor) -> list[Tensor]:
        copies = [x.contiguous() if copy else x for x, copy in zip(tensors, scattered, strict=True)]
        return _for_layouts(_layouts(copies), text, dtype, k, threads, processor, pruned)(numbers, *copies)

    if any(scattered):
        return on_copies
    storage = tuple([dtype for _, _, dtype in layouts])
    if unknown := [dtype for dtype in storage if dtype not in ELEMENTS]:
        raise TypeError(f"cannot compute with {unknown[0]}; convert to a real floating-point dtype")
    variant = pruned_variant if pruned else variant_for
    plan = load(text, variant(program, sizes, processor or target.host(), dtype, storage))
    table = size_table(program, sizes, layouts, k, threads)
    packed = struct.pack(f"{len(table)}q", *table)
    totals = torch.float64 if sums_in_place(program) else dtype
    allocators = [_allocator(*result) for result in results(program, sizes, totals, k)]
    pack_data = struct.Struct(f"{len(layouts) + len(allocators)}P").pack
    launch = Launch(plan, _unconverting(plan), packed, plan.workspace_bytes(packed), allocators, pack_data)
    if totals != dtype:
        return lambda *arguments: [output.to(dtype) for output in _execute(launch, *arguments)]
    return functools.partial(_execute, launch)


def prepare(
    text: str,
    tensors: Sequence[Tensor],
    numbers: Sequence[float],
    dtype: torch.dtype,
    k: int,
    processor: target.Target | None = None,
    pruned: bool = False,
) -> Run:
    """A function that runs the program on tensors with the shapes, strides and dtypes of these."""
    launch = _for_layouts(_layouts(tensors), text, dtype, k, torch.get_num_threads(), processor, pruned)
    return functools.partial(launch, struct.pack(f"{len(numbers)}d", *numbers))


def forget() -> None:
    """Drop what was kept for later calls, except the compiled plans."""
    _for_layouts.cache_clear()
    _spares.clear()
