"""Exact neighbour graphs for scikit-learn's estimators."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import scipy.sparse
import torch
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors import sort_graph_by_row_values
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from ..api import binding
from ..api.names import check_choice
from ..api.sparse_rows import suits_sparse_rows
from ..api.streamed import lazy
from ..catalog.entry import Entry
from ..neighbors.search import Search
from ..sparse.formats import as_batch
from ..streaming.inputs import as_tensor

MODES = ("distance", "connectivity")
DEFAULT_NEIGHBORS = 5


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns samples into the sparse graph of their neighbours among the fitted samples.

    With `n_neighbors` it stands in for `KNeighborsTransformer`, and with `radius` for
    `RadiusNeighborsTransformer`. With neither, `n_neighbors` is 5.

    Parameters
    ----------
    n_neighbors : int, optional
        The neighbours in each row. In distance mode a row has one more, as a sample is its own nearest.
    radius : float, optional
        The greatest distance to a neighbour, or the least similarity.
    mode : {"distance", "connectivity"}
        Whether the graph holds distances or ones.
    metric : str or callable
        As for `torchpairwise.knn`. A function takes two tensors.
    p : float
        The exponent of the Minkowski distance.
    metric_params : dict, optional
        The metric's options.
    device : str or torch.device
        Where the search runs.
    algorithm, leaf_size, n_jobs
        Accepted and unused: the search is always exact, and runs on PyTorch's threads.
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = None,
        radius: float | None = None,
        mode: str = "distance",
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        device: Any = "cpu",
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius, self.mode = n_neighbors, radius, mode
        self.metric, self.p, self.metric_params, self.device = metric, p, metric_params, device
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._key() == "nan_euclidean"
        tags.input_tags.sparse = (
            suits_sparse_rows(entry) if (entry := self._entry()) else callable(self.metric)
        )
        return tags

    def _entry(self) -> Entry | None:
        try:
            metric = binding.resolve(self.metric)
        except (ValueError, TypeError):  # tags are read before `fit` can report it
            return None
        return metric if isinstance(metric, Entry) else None

    def _key(self) -> str | None:
        return getattr(self._entry(), "key", None)

    def _validated(self, X: Any, reset: bool) -> Any:
        metric = binding.resolve(self.metric)
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            ensure_all_finite="allow-nan" if self._key() == "nan_euclidean" else True,
            allow_nd=(
                metric.sample_ndims[0] if isinstance(metric, Entry) else getattr(metric, "sample_ndim", 1)
            )
            > 1,
        )

    def fit(self, X: Any, y: Any = None) -> NeighborsTransformer:
        """Keep the samples that will be searched."""
        check_choice("mode", self.mode, MODES)
        if self.n_neighbors is not None and self.radius is not None:
            raise ValueError(
                f"give n_neighbors or radius, not both; got {self.n_neighbors} and {self.radius}"
            )
        if self.metric == "precomputed":
            raise ValueError(
                "metric='precomputed' leaves nothing to compute; use scikit-learn's transformers"
            )
        self._count(None)
        self._fit_X = self._validated(X, reset=True)
        self.n_samples_fit_ = self._n_features_out = self._fit_X.shape[0]
        exponent = {"p": self.p} if self._key() in ("minkowski", "wminkowski") else {}
        self.effective_metric_, self.effective_metric_params_ = (
            self.metric,
            exponent | (self.metric_params or {}),
        )
        # Reports a wrong option now, and refuses to estimate V or VI, which `transform` could not do.
        search = self._search(self._fit_X[:1])
        if self.radius is not None:
            self._within(search, None)
        return self

    def transform(self, X: Any) -> Any:
        """The CSR graph `[len(X), n_samples_fit_]`, with each row's nearest first."""
        if self.radius is not None:
            return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
        return self.kneighbors_graph(X, self._count(None) + (self.mode == "distance"), self.mode)

    def _search(self, queries: Any) -> Search:
        """With no queries, each fitted sample is one, and is not its own neighbour."""

        def placed(array: Any, name: str) -> Any:
            if scipy.sparse.issparse(array):
                return as_batch(array, name).to(self.device)
            return as_tensor(array, name).to(self.device) if isinstance(array, np.ndarray) else array

        fitted = placed(self._fit_X, "X")
        samples = fitted if queries is None or queries is self._fit_X else placed(queries, "X")
        options = {
            name: placed(np.asarray(value) if isinstance(value, list) else value, name)
            for name, value in self.effective_metric_params_.items()
        }
        matrix = lazy(samples, fitted, self.effective_metric_, **options).detach()
        # A ratio of counts must be the float64 number that a later estimator compares with its own radius.
        is_single = samples.dtype == fitted.dtype == torch.float32
        if not (is_single and getattr(binding.resolve(self.metric), "differentiable", True)):
            matrix = matrix.double()
        return Search.among(matrix, binding.is_similarity(self.effective_metric_), queries is None, None)

    def _queried(self, X: Any) -> Search:
        check_is_fitted(self)
        return self._search(None if X is None else self._validated(X, reset=False))

    def _count(self, n_neighbors: int | None) -> int:
        count = next(n for n in (n_neighbors, self.n_neighbors, DEFAULT_NEIGHBORS) if n is not None)
        return int(check_scalar(count, "n_neighbors", numbers.Integral, min_val=1))

    def _within(self, search: Search, radius: float | None) -> Search:
        radius = self.radius if radius is None else radius
        if radius is None:
            raise ValueError("radius is required, here or in the constructor")
        check_scalar(radius, "radius", numbers.Real, min_val=None if search.is_similarity else 0)
        return search.within(radius, "radius")

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """`(distances, indices)`, each `[len(X), n_neighbors]`, as `NearestNeighbors.kneighbors` gives."""
        search, count = self._queried(X), self._count(n_neighbors)
        if count > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"{count} neighbours are needed for each row, but n_samples_fit = {self.n_samples_fit_}; "
                "lower n_neighbors"
            )
        distances, indices = (found.cpu() for found in search.nearest(count))
        return (distances.double().numpy(), indices.numpy()) if return_distance else indices.numpy()

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The result of `kneighbors` as a CSR graph."""
        distances, indices = self.kneighbors(X, n_neighbors)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        return _in_mode(self._graph(distances.ravel(), indices.ravel(), starts), mode)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The CSR graph of the neighbours within `radius`, in the order of their indices or distances."""
        search = self._within(self._queried(X), radius)
        found = search.graph().cpu()
        graph = self._graph(
            *(t.numpy() for t in (found.values().double(), found.col_indices(), found.crow_indices()))
        )
        if sort_results:
            sign = -1 if search.is_similarity else 1
            graph.data *= sign
            sort_graph_by_row_values(graph, warn_when_not_sorted=False)
            graph.data *= sign
        return _in_mode(graph, mode)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """`(distances, indices)`, each an array of arrays, as `NearestNeighbors.radius_neighbors` gives."""
        graph = self.radius_neighbors_graph(X, radius, "distance", sort_results)
        distances, indices = (
            np.fromiter(np.split(flat, graph.indptr[1:-1]), object)
            for flat in (graph.data, graph.indices.astype(np.intp))
        )
        return (distances, indices) if return_distance else indices

    def _graph(self, values: Any, columns: Any, starts: Any) -> Any:
        wants_array = get_config().get("sparse_interface") == "sparray"
        graph = scipy.sparse.csr_matrix((values, columns, starts), (len(starts) - 1, self.n_samples_fit_))
        return scipy.sparse.csr_array(graph) if wants_array else graph


def _in_mode(graph: Any, mode: str) -> Any:
    check_choice("mode", mode, MODES)
    if mode == "connectivity":
        graph.data[:] = 1
    return graph
