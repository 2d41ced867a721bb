"""Searches packed molecular fingerprints by Tanimoto similarity, and checks the hits against NumPy.

The fingerprints are synthetic, and each query is one of them with some bits changed.
"""

import argparse
import sys
import time

import numpy as np

import torchpairwise as tp

BITS = 2048
QUERIES = 100
CHECKED_QUERIES = 5
K = 10


def sparse_bits(generator: np.random.Generator, count: int, halvings: int) -> np.ndarray:
    """Packed rows in which one bit in `2**halvings` is set."""
    packed = np.full((count, BITS // 8), 255, np.uint8)
    for _ in range(halvings):
        packed &= generator.integers(0, 256, packed.shape, np.uint8)
    return packed


def numpy_search(query: np.ndarray, library: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    query, library = query.view(np.uint64), library.view(np.uint64)
    both, either = (np.bitwise_count(words).sum(-1) for words in (query & library, query | library))
    similarities = (both / either).astype(np.float32)
    best = np.argsort(-similarities, stable=True)[:K]
    return similarities[best], best


def main(count: int) -> bool:
    generator = np.random.default_rng(0)
    library = sparse_bits(generator, count, 4)
    queries = library[generator.integers(count, size=QUERIES)] ^ sparse_bits(generator, QUERIES, 6)

    start = time.perf_counter()
    similarities, indices = tp.knn(tp.PackedBits(queries, BITS), tp.PackedBits(library, BITS), K, "tanimoto")
    print(f"{QUERIES} queries against {count:,} fingerprints in {time.perf_counter() - start:.2f} s.")
    print(f"The first is most like number {indices[0, 0]}, at a similarity of {similarities[0, 0]:.3f}.")

    start = time.perf_counter()
    expected = [numpy_search(query, library) for query in queries[:CHECKED_QUERIES]]
    agrees = all(
        np.array_equal(similarities[row], values) and np.array_equal(indices[row], best)
        for row, (values, best) in enumerate(expected)
    )
    verdict, seconds = "agrees" if agrees else "DISAGREES", time.perf_counter() - start
    print(f"NumPy {verdict} on {CHECKED_QUERIES} of the queries, in {seconds:.2f} s.")
    return agrees


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=1_000_000, help="how many fingerprints")
    sys.exit(not main(parser.parse_args().size))
