"""Searches in two and three dimensions, against trees that are built inside the timed call."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.accuracy import Judge
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race
from benchmarks.rows.prepared import Prepared

K = 10
# A typical query has this many points within a radius of 1.
WITHIN_RADIUS = 20
COUNTS = (20_000, 100_000, 1_000_000)
TARGET = 1.5


def _tree(points: Any) -> KDTree:
    # Midpoint splits, the fastest tree to build.
    return KDTree(np.asarray(points), balanced_tree=False, compact_nodes=False)


def _tree_nearest(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    return _tree(y).query(np.asarray(x), K, workers=torch.get_num_threads())


def _tree_count(problem: Problem) -> np.ndarray:
    workers = torch.get_num_threads()
    return _tree(problem.y).query_ball_point(problem.x.numpy(), 1, return_length=True, workers=workers)


def _scaled_to_radius(problem: Problem) -> Problem:
    radius = accuracy.exact_rows(problem.items[0], "euclidean").kthvalue(WITHIN_RADIUS).values.median().item()
    return replace(problem, x=problem.x / radius, y=problem.y / radius)


def _count_oracle(problem: Problem) -> Judge:
    """A pair within rounding of the radius may fall on either side."""
    rows, exact = accuracy.sampled_rows(problem.x), accuracy.exact_rows(problem, "euclidean")
    least, most = ((exact <= 1 + side * accuracy.BOUND[problem.x.dtype]).sum(-1) for side in (-1, 1))

    def judge(result: Any) -> float:
        found = torch.as_tensor(result)[rows]
        return 0 if ((least <= found) & (found <= most)).all() else math.inf

    return judge


def _on_the_globe(problem: Problem) -> Problem:
    """The directions of the points, as latitude and longitude."""

    def angles(points: Tensor) -> Tensor:
        east, north, up = points.unbind(-1)
        return torch.stack([torch.atan2(up, torch.hypot(east, north)), torch.atan2(north, east)], -1)

    return replace(problem, x=angles(problem.x), y=angles(problem.y))


def _unit_vectors(angles: Tensor) -> Tensor:
    latitude, longitude = angles.double().unbind(-1)
    return torch.stack(
        [latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()], -1
    )


def _tree_of_chords(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    chords, indices = _tree_nearest(_unit_vectors(problem.x), _unit_vectors(problem.y))
    return 2 * np.arcsin(chords / 2), indices


def _ball_tree(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=K, metric="haversine", n_jobs=torch.get_num_threads())
    return index.fit(problem.y.numpy()).kneighbors(problem.x.numpy())


def _haversine_oracle(problem: Problem) -> Judge:
    chords = accuracy.nearest(K)(replace(problem, x=_unit_vectors(problem.x), y=_unit_vectors(problem.y)))
    # That judge holds float64 points to float64's bound, and near chords keep only about 1e-13 of them.
    allowance = max(accuracy.BOUND[problem.x.dtype] / accuracy.BOUND[torch.float64], 10)
    return lambda found: chords((2 * (torch.as_tensor(found[0]).double() / 2).sin(), found[1])) / allowance


NEAREST = Race(
    "spatial nearest",
    Size(0, 0, 3),
    ours=lambda p: tp.knn(p.x, p.y, k=K),
    peers=(Contestant("SciPy KDTree", lambda p: _tree_nearest(p.x, p.y), batches=False),),
    oracle=accuracy.nearest(K),
    target=TARGET,
)
COUNT = replace(
    NEAREST,
    name="spatial radius count",
    ours=lambda p: tp.radius_count(p.x, p.y, radius=1),
    peers=(Contestant("SciPy KDTree", _tree_count, batches=False),),
    oracle=_count_oracle,
)
HAVERSINE = replace(
    NEAREST,
    name="spatial haversine",
    ours=lambda p: tp.knn(p.x, p.y, k=K, metric="haversine"),
    peers=(
        Contestant("SciPy KDTree of unit vectors", _tree_of_chords, batches=False),
        Contestant("scikit-learn BallTree", _ball_tree, batches=False, slow=True),
    ),
    oracle=_haversine_oracle,
)


def _at(race: Race, count: int) -> Race:
    return replace(race, name=f"{race.name} {count}", size=Size(count, count, 3))


ROWS = [
    *(_at(NEAREST, count) for count in COUNTS),
    *(Prepared(_at(COUNT, count), _scaled_to_radius) for count in COUNTS),
    *(Prepared(_at(HAVERSINE, count), _on_the_globe) for count in COUNTS[:2]),
]
