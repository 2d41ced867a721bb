"""Each route from C++ against the same call from Python. The first row of a route builds it, for a minute.

Every C++ time includes one call from Python into the operator that makes the C++ call.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.machine import let_threads_settle
from benchmarks.outcome import OURS, Entry, Outcome, absent
from benchmarks.problem import Problem, Settings, Size
from benchmarks.race import ROUNDS, TURN_SECONDS, Contestant, Race, best_within
from torchpairwise.cpp import sdk

BENCHMARKS = Path(__file__).parents[1]
PYTHON = "from Python"
TARGET = 1 / 1.05
SMALL = Size(32, 32, 8)


class Call(NamedTuple):
    """Of an operator in one of the example extensions."""

    library: str
    namespace: str
    name: str
    arguments: tuple[Any, ...]

    def run(self) -> torch.Tensor:
        return getattr(getattr(torch.ops, self.namespace), self.name)(*self.arguments)


@cache
def _example(folder: str, name: str) -> str:
    from torch.utils.cpp_extension import load

    source = BENCHMARKS.parent / "examples" / "downstream" / folder / f"{name}.cpp"
    flags = {"extra_include_paths": [tp.get_include()], "extra_ldflags": [tp.library_path()]}
    return load(name, [str(source)], ["-std=c++20", "-O1"], **flags).__file__


def _dense(p: Problem) -> Call:
    return Call(_example("dispatcher", "smoothing"), "smoothing", "kernel", (p.x, p.y, p.gamma))


def _product(p: Problem) -> Call:
    return Call(_example("native", "ridge"), "ridge", "predict", (p.x, p.y, p.values, p.gamma))


@cache
def _sdk() -> tempfile.TemporaryDirectory:
    prefix, capability = tempfile.TemporaryDirectory(), torch.backends.cpu.get_cpu_capability().lower()
    sdk.install(prefix.name, ["rbf"], [capability] if capability.startswith("avx") else None)
    return prefix


@dataclass(frozen=True)
class WithoutPython:
    """The race of `like`, with ours in a process that has the SDK's library in place of the package."""

    name: str
    like: Race
    call: Callable[[Problem], Call]

    def measure(self, settings: Settings) -> Outcome:
        size = settings.size_near(self.like.size)
        problem = settings.draw(size)
        try:
            prefix, call = Path(_sdk().name), tuple(self.call(problem))
        except (OSError, RuntimeError) as cause:
            return Outcome(str(size), absent(OURS, cause))
        torch.save(call, prefix / "call")
        peer, ours, theirs = self.like.peers[0].call_on(problem), [], []
        expected = peer()
        arguments = [BENCHMARKS / "sdk_process.py", prefix / "lib" / "libtorchpairwise.so", prefix / "call"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, *arguments], **pipes) as child:
            for _ in range(ROUNDS):
                let_threads_settle()
                print(TURN_SECONDS, file=child.stdin, flush=True)
                ours.append(float(child.stdout.readline()))
                let_threads_settle()
                theirs.append(best_within(TURN_SECONDS, peer))
        judge, results = self.like.oracle(problem.items[0]), (torch.load(prefix / "call"), expected)
        errors = [judge(result[0] if problem.is_batched else result) for result in results]
        peers = (Entry(PYTHON, min(theirs), errors[1]),)
        return Outcome(str(size), Entry(OURS, min(ours), errors[0]), peers, self.like.target)


DISPATCHER = Race(
    "cpp dispatcher",
    Size(3072, 3072, 32),
    ours=lambda p: _dense(p).run(),
    peers=[Contestant(PYTHON, lambda p: tp.rbf_kernel(p.x, p.y, gamma=p.gamma))],
    oracle=accuracy.rbf,
    target=TARGET,
)
HEADERS = Race(
    "cpp headers",
    Size(12288, 12288, 32),
    ours=lambda p: _product(p).run(),
    peers=[Contestant(PYTHON, lambda p: tp.lazy(p.x, p.y, "rbf", gamma=p.gamma) @ p.values)],
    oracle=accuracy.rbf_product,
    target=TARGET,
)
SMALL_DENSE, SMALL_PRODUCT = (
    replace(race, name=f"{race.name} small", size=SMALL, target=None) for race in (DISPATCHER, HEADERS)
)

ROWS = [
    DISPATCHER,
    SMALL_DENSE,
    HEADERS,
    SMALL_PRODUCT,
    WithoutPython("cpp sdk dense", DISPATCHER, _dense),
    WithoutPython("cpp sdk dense small", SMALL_DENSE, _dense),
    WithoutPython("cpp sdk product D=32", HEADERS, _product),
    WithoutPython("cpp sdk product D=3", replace(HEADERS, size=Size(19200, 19200, 3)), _product),
    WithoutPython("cpp sdk product small", SMALL_PRODUCT, _product),
]
