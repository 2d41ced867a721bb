"""Removes near-duplicates among text-sized embeddings, and checks the pairs against scikit-learn.

The embeddings are synthetic: one in twenty is a slightly changed copy of another.
"""

import argparse
import sys
import time

import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

import torchpairwise as tp

FEATURES = 384
RADIUS = 0.05  # in cosine distance
CHECKED_ROWS = 500


def embeddings_with_copies(count: int) -> Tensor:
    originals = torch.randn(count - count // 20, FEATURES)
    copies = originals[torch.randint(len(originals), (count // 20,))]
    return torch.cat([originals, copies + 0.1 * torch.randn_like(copies)])[torch.randperm(count)]


def repeats(embeddings: Tensor) -> Tensor:
    """Which rows are near an earlier one."""
    is_repeat = torch.zeros(len(embeddings), dtype=torch.bool)
    for pairs in tp.radius_pairs(embeddings, radius=RADIUS, metric="cosine"):
        is_repeat[pairs.columns] = True
    return is_repeat


def main(count: int) -> bool:
    torch.manual_seed(0)
    embeddings = embeddings_with_copies(count)
    start = time.perf_counter()
    is_repeat = repeats(embeddings)
    print(f"Dropped {int(is_repeat.sum()):,} of {count:,} embeddings in {time.perf_counter() - start:.1f} s.")

    rows = torch.randperm(count)[:CHECKED_ROWS].tolist()
    index = NearestNeighbors(radius=RADIUS, metric="cosine").fit(embeddings.numpy())
    near = index.radius_neighbors(embeddings[rows].numpy(), return_distance=False)
    agrees = is_repeat[rows].tolist() == [others.min() < row for row, others in zip(rows, near, strict=True)]
    print(f"scikit-learn {'agrees' if agrees else 'DISAGREES'} on {len(rows)} of them.")
    return agrees


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=100_000, help="how many embeddings")
    sys.exit(not main(parser.parse_args().size))
