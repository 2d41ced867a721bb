"""Generates, builds and installs the library for applications without Python.

table     the catalog and the solvers, as data for the runtime
recipes   Python code on tensors, as ATen calls
kernels   programs, as object files
"""

from __future__ import annotations

import os
import pickle
import platform
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

import torch

from ...api.names import check_choice, resolve
from ...catalog import ENTRIES
from ...catalog.entry import Metric
from .. import FOLDER, run_tool
from . import kernels, table

# The best first.
INSTRUCTION_SETS = {"x86_64": ("avx512", "avx2", "baseline"), "aarch64": ("neon",)}


def _chosen_metrics(names: Sequence[str] | None) -> list[Metric]:
    if names is None:
        return [entry for entry in ENTRIES.values() if isinstance(entry, Metric)]
    chosen = {}
    for name in names:
        for entry in (resolve(name), resolve(name, "kernel")):
            if not isinstance(entry, Metric):
                raise ValueError(f"metrics must compare vectors, but {name} is of the {entry.family} family")
            chosen[entry.name] = entry
    return list(chosen.values())


def _chosen_instruction_sets(names: Sequence[str] | None) -> list[str]:
    if sys.platform != "linux" or platform.machine() not in INSTRUCTION_SETS:
        raise OSError(
            f"the SDK is for Linux on x86-64 or AArch64, not {sys.platform} on {platform.machine()}"
        )
    known = INSTRUCTION_SETS[platform.machine()]
    for name in names or ():
        check_choice("instruction_sets", name, known)
    return [name for name in known if not names or name in names]


def install(
    prefix: str | os.PathLike[str],
    metrics: Sequence[str] | None = None,
    instruction_sets: Sequence[str] | None = None,
    jobs: int | None = None,
    report: Callable[[str], None] = lambda _: None,
) -> None:
    """Install a CMake package under `prefix`. By default it has every vector metric and instruction set."""
    chosen, instruction_sets = _chosen_metrics(metrics), _chosen_instruction_sets(instruction_sets)
    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs must be at least 1, got {jobs}")
    Path(prefix).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        generated, build = Path(scratch, "generated"), f"{scratch}/build"
        generated.mkdir()
        (generated / "generated.c").touch()
        # A missing compiler must not wait for the kernels to be noticed.
        _configure(generated, build)
        generate(generated, chosen, instruction_sets, jobs or len(os.sched_getaffinity(0)), report)
        report("building the library")
        _configure(generated, build)
        run_tool(["cmake", "--build", build])
        run_tool(["cmake", "--install", build, "--prefix", str(Path(prefix).absolute())])


def _configure(generated: Path, build: str) -> None:
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "GENERATED": generated,
        "PACKAGE_VERSION": metadata.version("torchpairwise-jit"),
        "TORCH": Path(torch.__file__).parent,
        "TORCH_CXX11_ABI": int(torch.compiled_with_cxx11_abi()),
        "TORCH_MINOR_VERSION": ".".join(torch.__version__.split(".")[:2]),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run_tool(["cmake", "-S", str(FOLDER / "runtime"), "-B", build, *definitions])


def generate(
    folder: Path,
    metrics: Sequence[Metric],
    instruction_sets: Sequence[str],
    workers: int,
    report: Callable[[str], None],
) -> None:
    """Write the object files and generated.c."""
    plans = kernels.Kernels()
    facts = table.describe(metrics, plans) | {
        "instruction sets": tuple(instruction_sets),
        "plans": len(plans.jobs),
    }
    report(f"compiling {len(plans.jobs)} kernels for each of {', '.join(instruction_sets)}")
    index = kernels.compile_all(list(plans.jobs), instruction_sets, folder, workers, report)
    # LibTorch reads pickles of this protocol.
    data = pickle.dumps(facts, protocol=2)
    (folder / "generated.c").write_text(
        f'#include "generated.h"\n{index}\nconst char torchpairwise_table[] =\n{kernels.c_string(data)};\n'
        f"const int64_t torchpairwise_table_bytes = {len(data)};\n"
    )
