"""Runs a plan on tensors: allocate, call, and give Python a turn every tenth of a second."""

from __future__ import annotations

import ctypes
import functools
import mmap
import struct
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...formula.graph import COLUMN, PAIR, ROW
from ...formula.program import Program, Sizes, measure, parse, results
from .. import progress
from . import target
from .driver import share_done
from .frame import CACHE_LINE, ELEMENTS
from .listed import sums_in_place
from .plan import Plan, load, pruned_variant, variant_for

SLICE_SECONDS = 0.1
# In pairs times features for each thread: milliseconds for the usual formula, a slice for the slowest.
FIRST_BUDGET = 2**28
HUGE_PAGE = 2**21

Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]


class Launch(NamedTuple):
    """All of a call that follows from its shapes."""

    plan: Plan
    sizes: bytes
    workspace_bytes: int
    results: list[tuple[tuple[int, ...], torch.dtype]]
    pack_data: Callable[..., bytes]
    pack_numbers: Callable[..., bytes]
    is_large: bool
    narrows: bool  # whether the plan leaves its results in float64


def size_table(program: Program, sizes: Sizes, layouts: Sequence[Layout], k: int, threads: int) -> list[int]:
    """The `sizes` argument of the C interface."""
    table = [threads, sizes.rows, sizes.columns, sizes.pairs, k, len(sizes.batch), *sizes.features]
    batch_strides = []
    for space, (shape, strides, _) in zip(program.operands, layouts, strict=True):
        split = len(shape) - program.rank(space)
        pair_strides = iter(strides[split:])
        axes = ROW if space.axes == PAIR and program.flat_pairs else space.axes
        table += [next(pair_strides) if axes & axis else 0 for axis in (ROW, COLUMN)]
        own = [stride if length > 1 else 0 for length, stride in zip(shape[:split], strides, strict=False)]
        batch_strides.append([0] * (len(sizes.batch) - split) + own)
    for dimension in zip(sizes.batch, *batch_strides, strict=True):
        table += dimension
    return table


@functools.lru_cache(maxsize=256)
def _prepare(
    text: str,
    layouts: tuple[Layout, ...],
    numbers: int,
    dtype: torch.dtype,
    k: int,
    threads: int,
    processor: Any,
    pruned: bool,
) -> Launch | list[bool]:
    """The launch, or which operands need a copy because their features are not adjacent."""
    program = parse(text)
    sizes = measure(program, [shape for shape, _, _ in layouts])
    scattered = [
        space.feature is not None and shape[-1] > 1 and strides[-1] != 1 and 0 not in shape
        for space, (shape, strides, _) in zip(program.operands, layouts, strict=True)
    ]
    if any(scattered):
        return scattered
    storage = tuple(dtype for _, _, dtype in layouts)
    if unknown := [dtype for dtype in storage if dtype not in ELEMENTS]:
        raise TypeError(f"cannot compute with {unknown[0]}; convert to a real floating-point dtype")
    plan = load(
        text,
        (pruned_variant if pruned else variant_for)(
            program, sizes, processor or target.host(), dtype, storage
        ),
    )
    table = size_table(program, sizes, layouts, k, threads)
    packed = struct.pack(f"{len(table)}q", *table)
    shapes = results(program, sizes, torch.float64 if sums_in_place(program) else dtype, k)
    return Launch(
        plan,
        packed,
        plan.workspace_bytes(packed),
        shapes,
        struct.Struct(f"{len(layouts) + len(shapes)}P").pack,
        struct.Struct(f"{numbers}d").pack,
        any(torch.Size(shape).numel() * dtype.itemsize >= 2 * HUGE_PAGE for shape, dtype in shapes),
        sums_in_place(program),
    )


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


def ask_for_huge_pages(tensor: torch.Tensor) -> None:
    """Page faults would otherwise take longer than the arithmetic."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        start = -(-tensor.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
        _madvise()(
            start, max(tensor.data_ptr() + tensor.nbytes - start, 0) & -mmap.PAGESIZE, mmap.MADV_HUGEPAGE
        )


_CPU = torch.device("cpu")


def run(
    text: str,
    tensors: Sequence[torch.Tensor],
    numbers: Sequence[float],
    dtype: torch.dtype,
    k: int,
    processor: target.Target | None = None,
    pruned: bool = False,
) -> list[torch.Tensor]:
    layouts = tuple([(tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors])
    launch = _prepare(text, layouts, len(numbers), dtype, k, torch.get_num_threads(), processor, pruned)
    if isinstance(launch, list):
        copies = [
            tensor.contiguous() if copy else tensor for tensor, copy in zip(tensors, launch, strict=True)
        ]
        return run(text, copies, numbers, dtype, k, processor, pruned)
    outputs = [torch.empty(shape, dtype=dtype, device=_CPU) for shape, dtype in launch.results]
    if launch.is_large:
        for output in outputs:
            ask_for_huge_pages(output)
    workspace = torch.empty(launch.workspace_bytes, dtype=torch.uint8, device=_CPU)
    if launch.workspace_bytes >= 2 * HUGE_PAGE:
        ask_for_huge_pages(workspace)
    data = launch.pack_data(*[tensor.data_ptr() for tensor in (*tensors, *outputs)])
    arguments = (launch.sizes, data, launch.pack_numbers(*numbers), workspace.data_ptr(), parallel_for())

    budget, started = FIRST_BUDGET, time.perf_counter()
    status = launch.plan.run(*arguments, budget, 0)
    if status > 0:
        with progress.task() as report:
            while status > 0:
                report(share_done(workspace[:CACHE_LINE].view(torch.int64).tolist()))
                previous, started = started, time.perf_counter()
                budget = max(int(budget * min(SLICE_SECONDS / max(started - previous, 1e-6), 16)), 1)
                status = launch.plan.run(*arguments, budget, 1)
    if status < 0:
        raise ValueError(launch.plan.messages[-1 - status])
    return [output.to(dtype) for output in outputs] if launch.narrows else outputs
