"""The machine under test: hardware, threads, versions and matrix-product rate."""

import contextlib
import importlib
import importlib.metadata
import platform
import re
import time
import timeit
from functools import cache
from pathlib import Path

import numpy as np
import threadpoolctl
import torch

DISTRIBUTIONS = (
    "torchpairwise-jit",
    "torch",
    "llvmlite",
    "numpy",
    "scipy",
    "scikit-learn",
    "faiss-cpu",
    "numkong",
    "pykeops",
)
MODULES_WITH_THREAD_POOLS = ("scipy.linalg", "sklearn.neighbors", "faiss", "numkong")
# OpenBLAS's idle threads spin for about 0.1 s, on the cores that the next contestant needs.
SPIN_SECONDS, NAP_SECONDS = 0.2, 0.005
RATE_SIDE = 2048


def let_threads_settle() -> None:
    for _ in range(round(SPIN_SECONDS / NAP_SECONDS)):
        before = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - before < NAP_SECONDS / 5:
            return


def give_peers_our_thread_count() -> None:
    for module in MODULES_WITH_THREAD_POOLS:
        with contextlib.suppress(ModuleNotFoundError):  # the rows that need it say so
            importlib.import_module(module)
    threadpoolctl.threadpool_limits(torch.get_num_threads())


@cache
def matrix_product_rates(dtype: torch.dtype) -> dict[str, float]:
    """Operations per second of a large square product, by library."""
    left, right, out = torch.randn(3, RATE_SIDE, RATE_SIDE, dtype=dtype)
    products = {
        "torch": lambda: torch.mm(left, right, out=out),
        "NumPy": lambda: np.matmul(left.numpy(), right.numpy(), out=out.numpy()),
    }
    rates = {}
    for library, product in products.items():
        let_threads_settle()
        rates[library] = 2 * RATE_SIDE**3 / min(timeit.repeat(product, number=1, repeat=7))
    return rates


def matrix_product_rate(dtype: torch.dtype) -> float:
    """The better library's rate: MKL, which torch uses, is far from the peak on some processors."""
    return max(matrix_product_rates(dtype).values())


def describe(dtype: torch.dtype) -> dict[str, str]:
    rates = ", ".join(f"{library} {rate / 1e9:.0f}" for library, rate in matrix_product_rates(dtype).items())
    return {
        "Machine": f"{_processor()}, {torch.backends.cpu.get_cpu_capability()}, {platform.system()}, "
        f"{torch.get_num_threads()} threads",
        "Versions": ", ".join([f"Python {platform.python_version()}", *map(_version, DISTRIBUTIONS)]),
        "BLAS kernels": _blas_kernels(),
        "Matrix product": f"{matrix_product_rate(dtype) / 1e9:.0f} GFLOP/s in {dtype} ({rates})",
    }


def _processor() -> str:
    with contextlib.suppress(OSError, KeyError):
        fields = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return platform.processor() or platform.machine()


def _version(distribution: str) -> str:
    try:
        return f"{distribution} {importlib.metadata.version(distribution)}"
    except importlib.metadata.PackageNotFoundError:
        return f"{distribution} missing"


def _blas_kernels() -> str:
    """A BLAS that misjudges the processor slows its peer, which would otherwise pass for our merit."""
    kernels = [f"torch: {name}" for name in re.findall(r"BLAS_INFO=(\w+)", torch.__config__.show())]
    for pool in threadpoolctl.threadpool_info():
        if pool["user_api"] == "blas":
            owner = Path(pool["filepath"]).parent.name.removesuffix(".libs")
            kernels.append(f"{owner}: {pool['internal_api']} {pool.get('architecture', '')}".strip())
    return ", ".join(sorted(kernels))
