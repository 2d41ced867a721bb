"""Clusters three-dimensional points with DBSCAN, and checks the clusters against scikit-learn."""

import argparse
import sys
import time

import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

import torchpairwise as tp

RADIUS = 0.25
LEAST_POINTS = 8
BLOB_POINTS = 5000
NOISE = -1


def blobs(count: int) -> Tensor:
    """Normal blobs in a box that grows with their number."""
    number = count // BLOB_POINTS + 2
    centres = 15 * number ** (1 / 3) * torch.rand(number, 3, dtype=torch.float64)
    return centres[torch.randint(number, (count,))] + torch.randn(count, 3, dtype=torch.float64)


def dbscan(points: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's cluster, and whether it is a core point."""
    is_core = tp.radius_count(points, radius=RADIUS, exclude_self=False) >= LEAST_POINTS
    core, labels = points[is_core], torch.full((len(points),), NOISE)
    if len(core):
        graph = tp.radius_graph(core, radius=RADIUS)
        links = csr_array((graph.values(), graph.col_indices(), graph.crow_indices()), graph.shape)
        clusters = torch.from_numpy(connected_components(links, directed=False)[1]).long()
        nearest = tp.knn(points[~is_core], core, max_distance=RADIUS).indices[:, 0]
        labels[is_core], labels[~is_core] = clusters, clusters[nearest].where(nearest >= 0, NOISE)
    return labels, is_core


def main(count: int) -> bool:
    torch.manual_seed(0)
    points = blobs(count)
    start = time.perf_counter()
    labels, is_core = dbscan(points)
    seconds, noise = time.perf_counter() - start, int((labels == NOISE).sum())
    print(f"{count:,} points: {int(labels.max()) + 1:,} clusters and {noise:,} outliers in {seconds:.1f} s.")

    start = time.perf_counter()
    peer = DBSCAN(RADIUS, min_samples=LEAST_POINTS, n_jobs=torch.get_num_threads()).fit(points.numpy())
    seconds, theirs = time.perf_counter() - start, torch.from_numpy(peer.labels_)
    # A point between two clusters may join either, so clusters are compared on the core points.
    agrees = (
        is_core.nonzero()[:, 0].tolist() == peer.core_sample_indices_.tolist()
        and torch.equal(labels == NOISE, theirs == NOISE)
        and adjusted_rand_score(labels[is_core], theirs[is_core]) == 1
    )
    print(f"scikit-learn {'agrees' if agrees else 'DISAGREES'}, in {seconds:.1f} s.")
    return agrees


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=1_000_000, help="how many points")
    sys.exit(not main(parser.parse_args().size))
