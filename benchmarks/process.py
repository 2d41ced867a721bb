"""Measurements of a whole process: its peak memory, and calls in a fresh one."""

import ctypes
import gc
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

RESET_PEAK = "5"  # see clear_refs in proc(5)


def added_peak_bytes(call: Callable[[], Any]) -> int | None:
    """Run `call` and give the rise in peak resident memory, its result included; None off Linux."""
    gc.collect()
    try:
        # Freed pages that the allocator still holds would hide as much new memory.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text(RESET_PEAK)
    except OSError:
        call()
        return None
    before = _peak_bytes()
    call()
    return max(0, _peak_bytes() - before)


def _peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a module-level function in a new interpreter, where nothing is compiled or cached yet."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
