"""Kernels among threads, forks and signals, and on more pairs than 32 bits can count."""

import signal
import subprocess
import sys

import pytest
import torch

import torchpairwise as tp
from engine_jobs import python_command, run_python

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")

# Each kernel is new to the process, so that the compiler is at work in the threads and the children too.
CALLS = """
import faulthandler, threading, torch, torchpairwise as tp
from concurrent.futures import ThreadPoolExecutor

faulthandler.dump_traceback_later(300, exit=True)
torch.set_num_threads(2)
x = torch.rand(400, 8)

def is_right(power):
    got = tp.compare(x, x + 1, lambda a, b: ((a - b).abs() ** power).sum())
    return torch.allclose(got, ((x[:, None] - (x + 1)).abs() ** power).sum(-1), rtol=1e-4)

def from_threads():
    barrier = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda n: barrier.wait() >= 0 and is_right(1 + n % 4), range(8)))

def from_workers():
    is_right(1)
    compiling = threading.Thread(target=lambda: [is_right(power) for power in (5, 6, 7)])
    compiling.start()
    found = list(torch.utils.data.DataLoader(
        [1, 1, 2, 3], batch_size=None, collate_fn=is_right,
        num_workers=2, multiprocessing_context="fork", timeout=200,
    ))
    compiling.join()
    return found
"""


def test_first_calls_from_eight_threads_at_once():
    assert run_python(CALLS + "print(from_threads())").strip() == str([True] * 8)


@posix_only
def test_forked_workers_while_the_parent_compiles():
    assert run_python(CALLS + "print(from_workers())").strip() == str([True] * 4)


INTERRUPTED = """
import signal, torch, torchpairwise as tp

signal.signal(signal.SIGINT, signal.default_int_handler)
torch.set_num_threads(2)
x = torch.rand(200_000, 256)
small = tp.lazy(x[:100], x[:100].clone(), "manhattan") @ x[:100, 0]
try:
    print("started", flush=True)
    tp.lazy(x, x.detach(), "manhattan") @ x[:, 0]
except KeyboardInterrupt:
    print("stopped", torch.equal(small, tp.lazy(x[:100], x[:100].clone(), "manhattan") @ x[:100, 0]))
"""


@posix_only
def test_ctrl_c_stops_a_long_product():
    """Left alone, its 10¹³ terms would take many minutes."""
    with subprocess.Popen(**python_command(INTERRUPTED), stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "stopped True\n"
        finally:
            child.kill()


def test_more_pairs_than_32_bits_can_count():
    ones = torch.ones(46_341, 1, dtype=torch.float64)
    assert tp.lazy(ones, ones.clone(), "linear").sum().item() == 2_147_488_281
