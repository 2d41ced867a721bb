"""The back ends, behind one call. None of them knows a metric's name."""

from __future__ import annotations

import functools
import importlib.util
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch

from . import reference
from .cpu import launch, pruning, target

NAMES = ("auto", "native", "reference")
# Triton's kernels for tensors on any device. On the CPU they need TRITON_INTERPRET=1.
TRITON = "native:triton"
_INSTRUCTION_SETS = (TRITON, *(f"native:{name}" for name in target.PORTABLE))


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
    if name not in NAMES and name not in _INSTRUCTION_SETS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, NAMES))}, got {name!r}")
    return name


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Choose the back end for this thread's calls inside the `with` block, and for their gradients.

    `"reference"` computes with plain PyTorch operations in tiles. `"auto"` and `"native"` choose by device:
    compiled kernels on the CPU and on NVIDIA GPUs, the reference elsewhere. On x86-64, `"native:avx512"`,
    `"native:avx2"` and `"native:baseline"` hold the CPU's kernels to that instruction set.
    """
    previous, choice.name = choice.name, check_name(name)
    try:
        yield
    finally:
        choice.name = previous


@functools.cache
def for_device(device: torch.device) -> tuple[str, str]:
    """The back end that tensors on `device` get, which is "cpu", "gpu" or "reference", and the reason."""
    if device.type == "cpu":
        return "cpu", "LLVM compiles kernels for this processor"
    if device.type != "cuda" or torch.version.hip:
        return "reference", "kernels are compiled only for CPUs and NVIDIA GPUs"
    if importlib.util.find_spec("triton") is None:
        return "reference", "Triton is not installed"
    if torch.cuda.get_device_capability(device) < (8, 0):
        return "reference", "Triton needs a GPU of compute capability 8.0 or newer"
    return "gpu", "Triton compiles kernels for this GPU"


def prepare(
    text: str, tensors: Sequence[torch.Tensor], numbers: Sequence[float], settings: Settings
) -> launch.Run:
    """A function that runs a program on plain tensors that are laid out as these are. It keeps none."""
    dtype, k, name, chunk_size = settings
    devices = [tensor.device for tensor in tensors if not tensor.is_cpu]
    if name == TRITON or (devices and name != "reference" and for_device(devices[0])[0] == "gpu"):
        from .gpu import launch as on_gpu

        return lambda *given: on_gpu.run(text, given, numbers, dtype, k)
    if name == "reference" or devices:
        return lambda *given: reference.run(text, given, numbers, dtype, k, chunk_size)
    arguments = text, tensors, numbers, dtype, k, target.runnable(name[7:]) if name[7:] else None
    return pruning.prepare(*arguments) or launch.prepare(*arguments)


def run(
    text: str, tensors: Sequence[torch.Tensor], numbers: Sequence[float], settings: Settings
) -> list[torch.Tensor]:
    return prepare(text, tensors, numbers, settings)(*tensors)
