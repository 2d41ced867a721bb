"""Neighbour search and sampling on lazy matrices."""

from .sampling import FarthestPoints, farthest_point_sampling, kmeans_plusplus
from .search import Neighbors, Pairs

__all__ = ["FarthestPoints", "Neighbors", "Pairs", "farthest_point_sampling", "kmeans_plusplus"]
