"""No kernel reads or writes outside its operands, results and workspace.

Each buffer lies against a page that cannot be touched, so a stray access kills the child process. Results and
workspace start out as NaN, so relying on their contents gives a wrong answer.
"""

import ctypes
import math
import mmap
import random
import signal
import subprocess
import sys
from functools import partial
from unittest import mock

import pytest
import torch

from engine_jobs import (
    COMPILED,
    CONSUMERS,
    FEATURE_EDGES,
    WITH_DOT_FORM,
    Shape,
    edge_shapes,
    every_compiled,
    job_for,
    python_command,
    run_python,
    threads,
)
from torchpairwise.backends.cpu import launch

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")

FENCE = 16 * mmap.PAGESIZE


def fenced(shape, dtype, at_end):
    """A tensor whose last byte, or else whose first, touches a forbidden page."""
    size = math.prod(shape) * dtype.itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = torch.frombuffer(mmap.mmap(-1, room + 2 * FENCE), dtype=torch.uint8)
    for start in (0, FENCE + room):
        address = ctypes.c_void_p(memory.data_ptr() + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(FENCE), 0) == 0
    start = FENCE + (room - size) * at_end
    return memory[start : start + size].fill_(255).view(dtype).view(shape)


def run_fenced(job, dtype, backend, at_end):
    allocated = []

    def allocate(shape, dtype):
        allocated.append(fenced(shape, dtype, at_end))
        return allocated[-1]

    tensors = [fenced(t.shape, t.dtype, at_end).copy_(t) for t in job.tensors]
    launch.forget()
    with mock.patch.multiple(launch, _allocator=lambda *kind: partial(allocate, *kind), SPARE_BYTES=0):
        results = job._replace(tensors=tensors).run(dtype, backend)
    launch.forget()
    assert len(allocated) > len(results), "the results and the workspace should all have been fenced"
    return results


def sweep(backend):
    for place, consumer in enumerate(CONSUMERS):
        turn = place + COMPILED.index(backend)
        groups = ["dot", [group for group in FEATURE_EDGES if group != "dot"][turn % 6]]
        for group in groups if backend == WITH_DOT_FORM else [groups[turn % 2]]:
            dtype = torch.float64 if turn % 4 == 3 else torch.float32
            for seed, shape in enumerate(edge_shapes(group, random.Random(turn))):
                print(consumer, dtype, shape, flush=True)
                job = job_for(consumer, shape, dtype, seed)
                if turn % 3 == 2:
                    job = job._replace(tensors=[t.half() if t.dtype == dtype else t for t in job.tensors])
                expected = job.run(dtype, backend)
                for at_end, count in ((True, 3), (False, 1)):
                    with threads(count):
                        got = run_fenced(job, dtype, backend, at_end)
                    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def overrun():
    short = fenced((5, 17), torch.float32, at_end=True)
    job = job_for("dense", Shape(6, 20, 17), torch.float32)
    memory = (ctypes.c_float * (6 * 17)).from_address(short.data_ptr())
    job.tensors[0] = torch.frombuffer(memory, dtype=torch.float32).view(6, 17)
    job.run(torch.float32, "native")


CHILD = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]](*sys.argv[3:])"


@every_compiled
def test_kernels_stay_inside_their_buffers(backend):
    printed = run_python(CHILD, __file__, "sweep", backend)
    assert {line.split()[0] for line in printed.splitlines()} == set(CONSUMERS)


def test_the_fence_catches_an_overrun():
    no_core_file = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
    child = subprocess.run(**python_command(no_core_file + CHILD, __file__, "overrun"), capture_output=True)
    assert -child.returncode in (signal.SIGSEGV, signal.SIGBUS), child.stderr
