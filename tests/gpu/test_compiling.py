"""Each kind of kernel compiles for Ampere and Hopper within their limits. This needs no GPU."""

import json
import subprocess

import pytest

from engine_jobs import python_command

KINDS = {"samples", "listed", "segments", "storing", "summing", "counting", "collecting", "selecting"}
ON_MATRIX_UNITS = {
    "dense euclidean",
    "dense cosine, symmetric, bfloat16",
    "packed bits",
    "product, 64 columns",
    "product, float64",
    "attention",
    "rbf gradient",
}
# What every GPU from compute capability 8.0 on gives a block without being asked for more.
SHARED_BYTES = 48 * 1024


@pytest.fixture(scope="module", params=["80", "90"], ids="sm_{}".format)
def calls(request, tmp_path_factory):
    command = python_command("import gpu_compiling; gpu_compiling.main()", request.param)
    command["env"] |= {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}
    finished = subprocess.run(**command, capture_output=True, timeout=900)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return json.loads(finished.stdout)


def test_every_kind_of_kernel_compiles(calls):
    assert {kernel["kernel"] for kernels in calls.values() for kernel in kernels} == KINDS


def test_registers_and_shared_memory_suffice_without_spills(calls):
    for name, kernels in calls.items():
        for kernel in kernels:
            assert kernel["registers"] * kernel["threads"] <= 2**16, (name, kernel)
            assert kernel["shared"] <= SHARED_BYTES, (name, kernel)
            # The sine of a huge angle is reduced in a small array on the stack.
            assert kernel["stack"] <= (32 if "every function" in name else 0), (name, kernel)


def test_products_use_the_matrix_units_and_nothing_uses_atomics(calls):
    assert {name for name, kernels in calls.items() if any(k["mma"] for k in kernels)} == ON_MATRIX_UNITS
    assert not any(kernel["atomics"] for kernels in calls.values() for kernel in kernels)
