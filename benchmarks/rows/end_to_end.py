"""The other ways in: the command from file to file, the transformer, and two ranks against one."""

import importlib
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.outcome import OURS, Entry, Outcome, absent
from benchmarks.problem import Problem, Settings, Size
from benchmarks.race import ROUNDS, Contestant, Race

K = 10

LOADS = {
    ".npy": "x, y = (np.load(path) for path in sys.argv[1:3])",
    ".csv": "import pandas; x, y = (pandas.read_csv(path).to_numpy() for path in sys.argv[1:3])",
}
SEARCHES = {
    "scikit-learn script": "from sklearn.neighbors import NearestNeighbors; "
    f"d, i = NearestNeighbors(n_neighbors={K}).fit(y).kneighbors(x)",
    "faiss script": f"import faiss; d, i = faiss.knn(x, y, {K}); d = np.sqrt(d)",
}


@dataclass(frozen=True)
class Command:
    """Each contestant is one run of a fresh Python, so its imports and our compilation count."""

    name: str
    size: Size
    ending: str

    def _save(self, values: np.ndarray, path: Path) -> None:
        if self.ending == ".npy":
            return np.save(path, values)
        header = ",".join(f"x{index}" for index in range(values.shape[1]))
        np.savetxt(path, values, "%.17g", ",", header=header, comments="")

    def measure(self, settings: Settings) -> Outcome:
        size = replace(settings, shape="square").size_near(self.size)
        problem = settings.draw(size)
        judge, entries = accuracy.nearest(K)(problem), []
        with tempfile.TemporaryDirectory() as folder:
            x, y, out = (Path(folder, name) for name in (f"x{self.ending}", f"y{self.ending}", "out.npz"))
            self._save(problem.x.numpy(), x)
            self._save(problem.y.numpy(), y)
            script = "import sys, numpy as np; {}; {}; np.savez(sys.argv[3], distances=d, indices=i)"
            lines = {OURS: ["-m", "torchpairwise", "knn", x, y, "-k", str(K), "-o", out]} | {
                name: ["-c", script.format(LOADS[self.ending], search), x, y, out]
                for name, search in SEARCHES.items()
            }
            for name, line in lines.items():
                start = time.perf_counter()
                ran = subprocess.run([sys.executable, *line], capture_output=True, text=True)
                seconds = time.perf_counter() - start
                if ran.returncode:
                    entries.append(absent(name, RuntimeError(ran.stderr.strip().rpartition("\n")[2])))
                    continue
                with np.load(out) as found:
                    entries.append(Entry(name, seconds, judge((found["distances"], found["indices"]))))
        return Outcome(str(size), entries[0], tuple(entries[1:]), target=2)


def _graph(module: str, name: str, **options: Any) -> Callable[[Problem], Any]:
    def run(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        transformer = getattr(importlib.import_module(module), name)(n_neighbors=K - 1, **options)
        graph = transformer.fit(problem.y.numpy()).transform(problem.x.numpy())
        return graph.data.reshape(-1, K), graph.indices.reshape(-1, K)

    return run


def _transformer(size: Size) -> Race:
    ours = Contestant(OURS, _graph("torchpairwise.interop.sklearn", "NeighborsTransformer"), batches=False)
    theirs = _graph("sklearn.neighbors", "KNeighborsTransformer", n_jobs=-1)
    return Race(
        f"transformer D={size.d}",
        size,
        ours=lambda problem: ours.call_on(problem)(),
        peers=[Contestant("KNeighborsTransformer", theirs, batches=False)],
        oracle=accuracy.nearest(K),
        target=2,
    )


# From a function that makes a lazy matrix and a problem, to a result for each row.
WORK: dict[str, Callable[[Callable[..., Any], Problem], torch.Tensor]] = {
    "product": lambda lazy, p: lazy(p.x, p.y, "rbf", gamma=p.gamma) @ p.values,
    "nearest": lambda lazy, p: lazy(p.x, p.y).topk(K, largest=False).values,
}


def _rank(rank: int, work: str, size: Size, settings: Settings, folder: str) -> None:
    """Rank 0 also does the whole problem alone, in turns with the two together."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", Path(folder, "store").as_uri(), world_size=2, rank=rank)
    whole = settings.draw(size)
    shards = {name: getattr(whole, name).tensor_split(2)[rank] for name in ("x", "y", "values")}
    turns = [(tp.distributed.lazy, replace(whole, **shards)), (tp.lazy, whole)]
    seconds, results = [math.inf, math.inf], {}
    for _ in range(ROUNDS + 1):
        for turn, (lazy, problem) in enumerate(turns):
            dist.barrier()
            start = time.perf_counter()
            if turn == 0 or rank == 0:
                results[turn] = WORK[work](lazy, problem)
            seconds[turn] = min(seconds[turn], time.perf_counter() - start)
    if rank == 0:
        difference = (results[0] - results[1][: len(results[0])]).abs().max() / results[1].abs().max()
        bound = 1e-12 if settings.dtype == torch.float64 else 1e-5
        torch.save((*seconds, difference.item() / bound), Path(folder, "outcome"))
    dist.barrier()
    dist.destroy_process_group()


@dataclass(frozen=True)
class TwoRanks:
    """Two processes of one thread over gloo, against `tp.lazy` on one thread, whose result is the oracle."""

    name: str
    work: str
    size: Size

    def measure(self, settings: Settings) -> Outcome:
        size = replace(settings, shape="square").size_near(self.size)
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(_rank, (self.work, size, settings, folder), nprocs=2)
            together, alone, error = torch.load(Path(folder, "outcome"))
        return Outcome(str(size), Entry(OURS, together, error), (Entry("one process", alone),), target=1.7)


ROWS = [
    Command("command small", Size(2000, 2000, 32), ".npy"),
    Command("command npy", Size(65536, 65536, 32), ".npy"),
    Command("command csv", Size(32768, 32768, 32), ".csv"),
    _transformer(Size(12288, 12288, 32)),
    _transformer(Size(100_000, 100_000, 3)),
    *(TwoRanks(f"two ranks {work}", work, Size(24576, 24576, 32)) for work in WORK),
]
