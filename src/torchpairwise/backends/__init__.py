"""The back ends, behind one call. None of them knows a metric's name."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch

from . import reference
from .cpu import launch, pruning, target

NAMES = ("auto", "native", "reference")


class Settings(NamedTuple):
    """How to run a program."""

    dtype: torch.dtype  # of the arithmetic and the results: float32 or float64
    k: int = 0
    backend: str = "auto"
    chunk_size: int = 0  # the side of a tile that is a tensor; 0 lets the back end choose


class _Choice(threading.local):
    name = "auto"


choice = _Choice()


def check_name(name: str) -> str:
    family, _, instructions = str(name).partition(":")
    if family not in NAMES or (instructions and (family != "native" or instructions not in target.PORTABLE)):
        raise ValueError(f"backend must be one of {', '.join(map(repr, NAMES))}, got {name!r}")
    return name


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Choose the back end for this thread's calls inside the `with` block, and for their gradients.

    `"reference"` computes with plain PyTorch operations in tiles. `"auto"` and `"native"` choose by device:
    compiled kernels on the CPU, the reference elsewhere. On x86-64, `"native:avx512"`, `"native:avx2"` and
    `"native:baseline"` hold the kernels to that instruction set.
    """
    previous, choice.name = choice.name, check_name(name)
    try:
        yield
    finally:
        choice.name = previous


def run(
    text: str, tensors: Sequence[torch.Tensor], numbers: Sequence[float], settings: Settings
) -> list[torch.Tensor]:
    """Run a program on plain tensors."""
    dtype, k, name, chunk_size = settings
    if name == "reference" or not all(tensor.is_cpu for tensor in tensors):
        return reference.run(text, tensors, numbers, dtype, k, chunk_size)
    arguments = text, tensors, numbers, dtype, k, target.runnable(name[7:]) if name[7:] else None
    return pruning.search(*arguments) or launch.run(*arguments)
