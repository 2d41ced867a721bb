"""Refuses a result that cannot fit, where allocating it would end with the system killing the process."""

from __future__ import annotations

import math
import os
from pathlib import Path

import torch

from ..formula.tracer import structural

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@structural
def memory_bytes(device: str) -> float:
    """All the memory of a device. Accelerators and Windows refuse too large an allocation themselves."""
    if device != "cpu" or not hasattr(os, "sysconf"):
        return math.inf
    limits = [Path(path).read_text().strip() for path in _CONTAINER_LIMITS if os.access(path, os.R_OK)]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def check_fits(count: int, bytes_each: int, device: torch.device, things: str, advice: str) -> None:
    needed, memory = count * bytes_each, memory_bytes(device.type)
    if needed > memory:
        raise MemoryError(
            f"{count:,} {things} need {needed / 2**30:,.1f} GiB, and this machine has "
            f"{memory / 2**30:,.1f} GiB; {advice}"
        )
