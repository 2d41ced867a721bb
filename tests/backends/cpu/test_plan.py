"""Plans as object files: they compile for every instruction set, and run from C."""

import ctypes
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from engine_jobs import CONSUMERS, Shape, job_for, python_command
from torchpairwise.backends.cpu import launch, plan, target, variants
from torchpairwise.formula.program import measure, parse, results

F32, F64 = torch.float32, torch.float64
ELF_MACHINES = {"avx512": 62, "neon": 183}


def compiled(job, dtype, processor):
    program = parse(job.text)
    sizes = measure(program, [tensor.shape for tensor in job.tensors])
    variant = variants.variant_for(program, sizes, processor, dtype, tuple(t.dtype for t in job.tensors))
    emitted = plan.emit(job.text, variant)
    return plan.object_code(emitted.ir, processor), emitted.messages, sizes


@pytest.mark.parametrize("name", ELF_MACHINES)
@pytest.mark.parametrize("consumer", CONSUMERS)
def test_every_consumer_compiles_for_other_processors(consumer, name):
    turn = CONSUMERS.index(consumer) + (name == "neon")
    dtype, features = (F32, F64)[turn % 2], (17, 3, 2049)[turn % 3]
    code, *_ = compiled(job_for(consumer, Shape(40, 40, features), dtype), dtype, target.PORTABLE[name])
    assert struct.unpack_from("<4s14xH", code) == (b"\x7fELF", ELF_MACHINES[name])


@pytest.mark.parametrize("name", ELF_MACHINES)
@pytest.mark.parametrize("consumer", ["dense", "product", "exponential", "smallest"])
def test_strips_compile_for_other_processors(consumer, name):
    shape = Shape(1, 300, 17 if name == "avx512" else 3)
    code, *_ = compiled(job_for(consumer, shape, F32), F32, target.PORTABLE[name])
    assert struct.unpack_from("<4s14xH", code) == (b"\x7fELF", ELF_MACHINES[name])


def elementary(x, y, w, pair):
    d = x - y
    return (
        d.sin() + d.cos() + d.tanh() + d.exp() + d.expm1() + w.log() + w.log1p() + w**d + d.atan2(w)
    ).sum()


@pytest.mark.parametrize("name", ELF_MACHINES)
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_vector_math_and_half_storage_compile_for_other_processors(dtype, name):
    job = job_for("paired", Shape(3, 3, 17), torch.float16, formula=elementary)
    code, *_ = compiled(job, dtype, target.PORTABLE[name])
    assert struct.unpack_from("<4s14xH", code) == (b"\x7fELF", ELF_MACHINES[name])


def run_from_c(job, folder, environment):
    code, messages, sizes = compiled(job, F32, target.host())
    (folder / "plan.o").write_bytes(code)
    source = Path(__file__).with_name("run_plan.c")
    subprocess.run(["cc", source, "plan.o", "-pthread", "-lm", "-o", "run_plan"], cwd=folder, check=True)

    program, layouts = parse(job.text), [(t.shape, t.stride(), t.dtype) for t in job.tensors]
    table = torch.tensor(launch.size_table(program, sizes, layouts, job.k, 3))
    outputs = [torch.zeros(shape, dtype=dtype) for shape, dtype in results(program, sizes, F32, job.k)]
    arguments = [table, torch.tensor(job.numbers, dtype=F64), *job.tensors, *outputs]
    paths = [folder / str(place) for place in range(len(arguments))]
    for path, tensor in zip(paths, arguments, strict=True):
        tensor.numpy().tofile(path)
    printed = subprocess.check_output([folder / "run_plan", *paths], env=environment, timeout=60)
    calls, status = map(int, printed.split())
    found = [
        torch.frombuffer(bytearray(path.read_bytes()), dtype=like.dtype).view(like.shape)
        for path, like in zip(paths[-len(outputs) :], outputs, strict=True)
    ]
    return found, calls, messages[-1 - status] if status else None


needs_c = pytest.mark.skipif(not shutil.which("cc") or sys.platform == "win32", reason="needs a C compiler")


@needs_c
@pytest.mark.parametrize("consumer", ["symmetric", "product", "smallest", "listed"])
@pytest.mark.parametrize("environment", [{}, {"PLAN_ALONE": "1"}], ids=["threads", "alone"])
def test_a_c_program_gets_the_same_results_step_by_step(consumer, environment, tmp_path):
    shape = Shape(*((300, 1) if consumer == "symmetric" else (20, 2000)), 17, listed=5000)
    job = job_for(consumer, shape._replace(batches=((2,), (), (), ())), F32)
    found, calls, error = run_from_c(job, tmp_path, environment)
    assert calls > 1
    assert error is None
    torch.testing.assert_close(found, job.run(F32, "native"), rtol=0, atol=0)
    job.check(F32, "native")


@needs_c
def test_a_c_program_learns_of_an_error(tmp_path):
    job = job_for("listed", Shape(20, 30, 3), F32)
    job.tensors[0][7] = 20
    assert "beyond the last row" in run_from_c(job, tmp_path, {})[2]


def test_code_outlives_the_linker_s_turn():
    def adding(number):
        ir = f"define i64 @add(i64 %a) {{\n%b = add i64 %a, {number}\nret i64 %b\n}}"
        return plan.link(ir, target.host(), "add")

    kept = [adding(number) for number in range(4 * plan.LIBRARIES_PER_LINKER)][::50]
    call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
    assert [call(library["add"])(1) for library in kept] == [1, 51, 101]


WITH_ONE_FAR_PAGE_FREE = """
import ctypes, mmap, torch, torchpairwise as tp
x = torch.rand(9, 3)
tp.compare(x, x, "euclidean")
libc = ctypes.CDLL(None)
libc.mmap.restype = word = ctypes.c_ssize_t
libc.mmap.argtypes, libc.munmap.argtypes = [word] * 6, [word] * 2
reserve = lambda size: libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
base = reserve(2**33)
for _ in range(2**18):
    if reserve(mmap.PAGESIZE) < base:
        break
libc.munmap(base + 2**32, mmap.PAGESIZE)
torch.testing.assert_close(tp.compare(x, x, "rbf", gamma=1), torch.exp(-torch.cdist(x, x) ** 2))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux maps memory")
def test_code_loads_into_a_fragmented_address_space():
    subprocess.run(**python_command(WITH_ONE_FAR_PAGE_FREE), check=True, timeout=120)
