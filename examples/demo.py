"""Neighbours and kernel products on real data, beside plain PyTorch and checked against SciPy.

The data come with scikit-learn: its handwritten digits and its photograph china.jpg.
"""

import contextlib
import ctypes
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil
import torch
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_sample_image
from torch import Tensor

import torchpairwise as tp

TOLERANCE = 1e-5
CHECKED_ROWS = 64
# Plain PyTorch would take minutes over the whole photograph, so it does this many rows at most.
PLAIN_ROWS = 2048
PLAIN_CHUNK_ENTRIES = 2**22


@dataclass(frozen=True)
class Job:
    """One computation over all pairs of `points`, three ways. The last two do only the given rows."""

    title: str
    points: Tensor
    ours: Callable[[], Tensor]
    plain: Callable[[Tensor], Tensor]
    exact: Callable[[Tensor], tuple[Tensor, Tensor]]  # values, and the size that errors are relative to


def scipy_distances(points: Tensor, rows: Tensor) -> Tensor:
    return torch.from_numpy(cdist(points[rows].double().numpy(), points.double().numpy()))


def neighbour_job(title: str, points: Tensor, k: int) -> Job:
    def nearest_others(distances: Tensor, rows: Tensor) -> Tensor:
        return distances.scatter_(1, rows[:, None], torch.inf).topk(k, largest=False).values

    def exact(rows: Tensor) -> tuple[Tensor, Tensor]:
        distances = nearest_others(scipy_distances(points, rows), rows)
        return distances, distances

    return Job(
        title,
        points,
        ours=lambda: tp.knn(points, k=k)[0],
        plain=lambda rows: nearest_others(torch.cdist(points[rows], points), rows),
        exact=exact,
    )


def kernel_job(title: str, points: Tensor, values: Tensor, gamma: float) -> Job:
    def exact(rows: Tensor) -> tuple[Tensor, Tensor]:
        exponents = gamma * scipy_distances(points, rows).square()
        kernel = torch.exp(-exponents)
        # exp(-t) magnifies the rounding of t by t.
        sizes = (kernel * exponents.clamp(min=1)) @ values.double()
        return kernel @ values.double(), sizes.amax(dim=1, keepdim=True)

    return Job(
        title,
        points,
        ours=lambda: tp.lazy(points, points, "rbf", gamma=gamma) @ values,
        plain=lambda rows: torch.cdist(points[rows], points).square_().mul_(-gamma).exp_() @ values,
        exact=exact,
    )


def measured(call: Callable[[], Tensor]) -> tuple[Tensor, float, float]:
    """The result, the seconds taken, and the peak megabytes added to the process, sampled as it runs."""
    with contextlib.suppress(OSError):  # freed pages that glibc still holds would hide new memory
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    process = psutil.Process()
    resident = [process.memory_info().rss]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            resident.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    done.set()
    return result, seconds, (max(*resident, process.memory_info().rss) - resident[0]) / 1e6


def spread_rows(count: int, total: int) -> Tensor:
    return torch.linspace(0, total - 1, min(count, total)).long()


def run(job: Job, *, warm_up: bool = False) -> Tensor:
    """Print the job's figures and give our result. Exits if that disagrees with SciPy."""
    total = len(job.points)
    plain_rows = spread_rows(PLAIN_ROWS, total)

    def plain() -> Tensor:
        chunks = plain_rows.split(max(1, PLAIN_CHUNK_ENTRIES // total))
        return torch.cat([job.plain(rows) for rows in chunks])

    print(f"\n  {job.title}", flush=True)
    if warm_up:
        job.ours()
        plain()
    result, our_seconds, our_megabytes = measured(job.ours)
    plain_result, plain_seconds, plain_megabytes = measured(plain)

    checked = spread_rows(CHECKED_ROWS, len(plain_rows))
    exact, sizes = job.exact(plain_rows[checked])
    our_error, plain_error = (
        ((found[checked] - exact).abs() / sizes).max().item() for found in (result[plain_rows], plain_result)
    )
    line = "    {:<14}{:>9.3f} s {:>5.0f} MB   error {:.0e}{}"
    note = f"   (time extrapolated from {len(plain_rows):,} rows)" if len(plain_rows) < total else ""
    plain_seconds *= total / len(plain_rows)
    print(line.format("torchpairwise", our_seconds, our_megabytes, our_error, ""))
    print(line.format("plain PyTorch", plain_seconds, plain_megabytes, plain_error, note))
    if not our_error <= TOLERANCE:
        sys.exit(f"torchpairwise is {our_error:.1e} away from SciPy; at most {TOLERANCE:.0e} is promised.")
    return result


def classify_digits() -> None:
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    images = images.float()
    one_hot = torch.nn.functional.one_hot(labels).float()
    print(f"\nDigits: {len(images):,} images of 8×8 pixels, timed after a warm-up")

    def print_accuracy(votes: Tensor) -> None:
        print(f"    leave-one-out accuracy {(votes.argmax(dim=1) == labels).float().mean():.1%}")

    run(neighbour_job("The 5 nearest other images", images, k=5), warm_up=True)
    _, neighbours = tp.knn(images, k=5)
    print_accuracy(one_hot[neighbours].sum(dim=1))

    votes = run(kernel_job("A vote of all images: RBF @ labels", images, one_hot, gamma=0.01), warm_up=True)
    print_accuracy(votes - one_hot)  # less each image's vote for itself


def smooth_photograph() -> None:
    photograph = torch.tensor(load_sample_image("china.jpg"))
    height, width, _ = photograph.shape
    colours = photograph.reshape(-1, 3) / 255
    positions = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    # A tenth of the colour range counts as much as eight pixels of distance.
    points = torch.cat([colours / 0.1, positions / 8], dim=1)
    print(
        f"\nPhotograph: {len(points):,} pixels in colour and position, timed with compilation. "
        f"The matrix would take {4 * len(points) ** 2 / 1e9:.0f} GB."
    )

    distances = run(neighbour_job("The 8 nearest other pixels", points, k=8))
    row, column = positions[distances.mean(dim=1).argmax()].tolist()
    print(f"    the most isolated pixel is at row {row}, column {column}")

    colours_and_one = torch.cat([colours, torch.ones(len(colours), 1)], dim=1)
    sums = run(kernel_job("Edge-preserving smoothing: RBF @ colours", points, colours_and_one, gamma=0.5))
    smoothed = sums[:, :3] / sums[:, 3:]
    print(f"    colours moved by {255 * (smoothed - colours).abs().mean():.1f} of 255 levels on average")


def main() -> None:
    print(f"float32 on {torch.get_num_threads()} threads. Plain PyTorch is torch.cdist in chunks of rows.")
    print(f"Memory is the added peak. Error is relative, the worst in {CHECKED_ROWS} rows against SciPy.")
    with tp.backend("native"):
        classify_digits()
        smooth_photograph()
    print(f"\nEvery checked result of torchpairwise is within {TOLERANCE:.0e} of SciPy.")


if __name__ == "__main__":
    main()
