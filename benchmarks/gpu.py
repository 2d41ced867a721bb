"""Runs the GPU tests, then races the GPU rows, and prints one table: `python -m benchmarks.gpu`.

It needs the checkout, PyTorch, Triton, llvmlite and pytest. KeOps joins the peers if it is installed. With no
CUDA device, tiny rows run under Triton's interpreter, which needs NumPy, and nothing is timed.
The exit status is 1 if a test fails or a result of ours is wrong. A missed target is only reported.
"""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "src"), str(ROOT / "tests")]

import torchpairwise as tp  # noqa: E402

ON_GPU = torch.cuda.is_available()
CHECKED_ROWS, CHUNK_ENTRIES, ROUNDS, TOLERANCE = 16, 2**27, 3, 1e-5

# From the rows x, the columns y and a vector v to one result for each row.
Contestant = Callable[[Tensor, Tensor, Tensor], Tensor]


class Row(NamedTuple):
    name: str
    samples: int
    features: int
    target: float
    ours: Contestant
    plain: Contestant  # in PyTorch. In float64 it is the oracle.
    fused: Contestant | None = None  # by broadcasting, for torch.compile
    keops: Contestant | None = None


def _squared(x: Tensor, y: Tensor) -> Tensor:
    return (x[:, None] - y).square().sum(-1)


def _lazy_squared(x: Tensor, y: Tensor) -> Any:
    from pykeops.torch import LazyTensor

    return ((LazyTensor(x[:, None]) - LazyTensor(y[None])) ** 2).sum(-1)


def _chunked(call: Contestant, per_entry: int = 1) -> Contestant:
    def in_chunks(x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return torch.cat([call(rows, y, v) for rows in x.split(max(CHUNK_ENTRIES // per_entry // len(y), 1))])

    return in_chunks


def _product(samples: int, features: int) -> Row:
    gamma = 1 / features
    return Row(
        "RBF @ vector",
        samples,
        features,
        2,
        lambda x, y, v: tp.lazy(x, y, "rbf") @ v,
        _chunked(lambda x, y, v: torch.cdist(x, y).square_().mul_(-gamma).exp_() @ v),
        lambda x, y, v: ((-gamma * _squared(x, y)).exp() * v).sum(-1),
        lambda x, y, v: (-gamma * _lazy_squared(x, y)).exp() @ v,
    )


def _nearest(samples: int, features: int) -> Row:
    return Row(
        "10 nearest",
        samples,
        features,
        2,
        lambda x, y, _: tp.knn(x, y, 10)[0],
        _chunked(lambda x, y, _: torch.cdist(x, y).topk(10, largest=False).values),
        keops=lambda x, y, _: _lazy_squared(x, y).Kmin(10, dim=1).sqrt(),
    )


def _dense(metric: str, features: int, target: float, plain: Contestant, fused: Any = None) -> Row:
    return Row(
        f"dense {metric}", 8192, features, target, lambda x, y, _: tp.compare(x, y, metric), plain, fused
    )


def _canberra(x: Tensor, y: Tensor, _: Tensor) -> Tensor:
    return ((x[:, None] - y).abs() / (x[:, None].abs() + y.abs())).sum(-1)


def _cosine(x: Tensor, y: Tensor, _: Tensor) -> Tensor:
    x, y = (torch.nn.functional.normalize(samples) for samples in (x, y))
    return torch.addmm(x.new_ones(()), x, y.T, alpha=-1)


ROWS = [
    _product(100_000, 3),
    _product(50_000, 32),
    _product(30_000, 128),
    _nearest(100_000, 3),
    _nearest(50_000, 32),
    _nearest(30_000, 128),
    _dense(
        "manhattan",
        128,
        2,
        lambda x, y, _: torch.cdist(x, y, 1),
        lambda x, y, _: (x[:, None] - y).abs().sum(-1),
    ),
    _dense("canberra", 128, 2, _chunked(_canberra, 128), _canberra),
    *(_dense("euclidean", features, 1, lambda x, y, _: torch.cdist(x, y)) for features in (32, 128, 768)),
    _dense("cosine", 768, 1, _cosine),
]


def _milliseconds(call: Callable[[], Tensor]) -> float:
    def once() -> float:
        torch.cuda.synchronize()
        started = time.perf_counter()
        call()
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - started)

    return min(once() for _ in range(ROUNDS))


def race(row: Row) -> tuple[str, bool]:
    """The row's line of the table, and whether our result is right."""
    samples, device = (row.samples, "cuda") if ON_GPU else (20, "cpu")
    torch.manual_seed(0)
    x, y = torch.randn(2, samples, row.features, device=device)
    v = torch.rand(samples, device=device)
    exact = row.plain(x[:CHECKED_ROWS].double(), y.double(), v.double())
    title = f"{f'{row.name} {samples}², D={row.features}':<34}"

    def error(call: Contestant) -> float:
        return ((call(x, y, v)[:CHECKED_ROWS] - exact) / exact).abs().max().item()

    if not (ours_error := error(row.ours)) <= TOLERANCE:
        return f"{title} WRONG by {ours_error:.0e}", False
    peers = {"torch": row.plain}
    if row.fused:
        torch.compiler.reset()
        peers["torch.compile"] = torch.compile(row.fused, dynamic=False) if ON_GPU else row.fused
    if row.keops and ON_GPU and importlib.util.find_spec("pykeops"):
        peers["KeOps"] = row.keops
    times, notes = {}, ""
    for name, peer in peers.items():
        try:
            peer_error = error(peer)
        except Exception as failure:
            notes += f"; {name} raised {type(failure).__name__}"
            continue
        if not peer_error <= TOLERANCE:
            notes += f"; {name} is off by {peer_error:.0e}"
        elif ON_GPU:
            times[name] = _milliseconds(lambda peer=peer: peer(x, y, v))
    if not ON_GPU:
        return f"{title} right, not timed{notes}", True
    ours = _milliseconds(lambda: row.ours(x, y, v))
    if not times:
        return f"{title} {ours:8.2f} ms, no accurate peer{notes}", True
    name = min(times, key=times.__getitem__)
    ratio = times[name] / ours
    verdict = f"{ratio:5.1f}× for {row.target}×: {'met' if ratio >= row.target else 'MISSED'}"
    return f"{title} {ours:8.2f} ms, {name:>13} {times[name]:8.2f} ms {verdict}{notes}", True


def run_tests() -> tuple[str, bool]:
    """In several processes, since compiling takes most of the time and uses one core."""

    def pytest(arguments: list[str]) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *arguments]
        paths = filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")])
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    compiling = "tests/gpu/test_compiling.py"
    listing = pytest(["tests/gpu", "--ignore", compiling, "--collect-only"])
    tests = [line for line in listing.stdout.splitlines() if line.startswith("tests/gpu/") and "::" in line]
    workers = min(len(os.sched_getaffinity(0)), 12)
    shares = [[compiling], *(tests[first::workers] for first in range(workers))]
    with ThreadPoolExecutor(workers) as pool:
        runs = [listing] if listing.returncode else list(pool.map(pytest, shares))
    counts: Counter[str] = Counter()
    for run in runs:
        if run.returncode:
            print(run.stdout[-6000:], run.stderr[-2000:])
        for count, outcome in re.findall(
            r"(\d+) (passed|failed|skipped|error)", run.stdout[-200:].rstrip().split("\n")[-1]
        ):
            counts[outcome] += int(count)
    is_right = not any(run.returncode for run in runs)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return f"{'tests':<34} {summary}{'' if is_right else ': FAILED'}", is_right


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--no-tests", action="store_true", help="run only the rows")
    options, started = parser.parse_args(), time.monotonic()
    lines = [] if options.no_tests else [run_tests()]
    if not ON_GPU:
        from gpu_interpreter import interpret

        interpret()
    with tp.backend("native:triton"):
        for row in ROWS:
            try:
                lines.append(race(row))
            except Exception as failure:
                print(f"{row.name}: {failure}")
                lines.append((f"{row.name:<34} RAISED {type(failure).__name__}", False))
    device = torch.cuda.get_device_name() if ON_GPU else "No GPU: Triton's interpreter"
    print(f"\n{device}, PyTorch {torch.__version__}, float32, {time.monotonic() - started:.0f} s")
    print(*(line for line, _ in lines), sep="\n")
    return int(not all(is_right for _, is_right in lines))


if __name__ == "__main__":
    sys.exit(main())
