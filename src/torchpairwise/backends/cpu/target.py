"""The processors that kernels are generated for."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import torch


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def adds_bytes_in_fours(self) -> bool:
        return any(map(self.has, ("avx512vnni", "avxvnni", "dotprod")))

    @property
    def multiplies_bytes(self) -> bool:
        return self.adds_bytes_in_fours or (self.is_x86 and self.vector_bytes >= 32)

    @property
    def shortest_dot_form(self) -> float:
        """Separate adders make `(a - b)²` nearly as fast as `a·b`, or quite as fast."""
        return {"znver3": 64, "znver4": 64, "znver5": math.inf}.get(self.cpu, 16)


def load_llvm() -> Any:
    """At the first need, since it takes a third of the time that the package may take to import."""
    import llvmlite.binding

    return llvmlite.binding


@functools.cache
def host() -> Target:
    llvm = load_llvm()
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    if all(features.get(f"avx512{part}") for part in ("f", "bw", "dq", "vl")):
        vector_bytes, registers = 64, 32
    elif features.get("avx2"):
        vector_bytes, registers = 32, 16
    else:
        vector_bytes, registers = 16, 16 if triple.startswith("x86") else 32
    # LLVM does not look for Arm's dot products, and only newer versions of PyTorch do.
    if hasattr(torch.cpu, "get_capabilities") and torch.cpu.get_capabilities().get("dot"):
        features["dotprod"] = True
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), vector_bytes, registers)


_X86 = "x86_64-unknown-linux-gnu"

# Instruction sets for object files, and for tests on a processor that has more.
PORTABLE = {
    "avx512": Target(_X86, "x86-64-v4", "+avx512f,+avx512bw,+avx512dq,+avx512vl,+fma,+f16c", 64, 32),
    "avx2": Target(_X86, "x86-64-v3", "+avx2,+fma,+bmi2,+f16c", 32, 16),
    "baseline": Target(_X86, "x86-64", "", 16, 16),
    "neon": Target("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32),
}


@functools.cache
def runnable(name: str) -> Target:
    """A portable instruction set, after checking that this processor has it."""
    wanted, here = PORTABLE[name], host()
    same_family = wanted.is_x86 == here.is_x86
    if not same_family or not all(here.has(feature[1:]) for feature in wanted.features.split(",") if feature):
        raise ValueError(f"this processor ({here.cpu}) cannot run {name} code")
    return replace(wanted, triple=here.triple)
