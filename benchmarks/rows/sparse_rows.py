"""The ten nearest documents by the cosine of their TF-IDF rows. Every contestant starts from SciPy's CSR."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch

import torchpairwise as tp
from benchmarks.accuracy import BOUND, Judge, sampled_rows
from benchmarks.problem import Size
from benchmarks.race import Contestant, Race
from benchmarks.rows.sparse_products import row_lengths

K = 10
WORDS = 100


@dataclass(frozen=True)
class Documents:
    """Rows of length 1, so that peers need not normalise them."""

    x: scipy.sparse.csr_matrix
    y: scipy.sparse.csr_matrix
    is_batched = False


def _draw(stop_words: int | None, skewed: bool, size: Size, dtype: torch.dtype) -> Documents:
    """Words are equally common, or follow Zipf's law less the commonest `stop_words`."""
    from sklearn.feature_extraction.text import TfidfTransformer

    count = size.n + size.columns
    rows = torch.repeat_interleave(1 + row_lengths(count, WORDS, size.d, skewed))
    odds = torch.ones(size.d) if stop_words is None else 1 / (torch.arange(size.d) + 1.0 + stop_words)
    words = torch.randperm(size.d)[torch.multinomial(odds, len(rows), replacement=True)]
    counts = scipy.sparse.csr_matrix((torch.ones(len(rows), dtype=dtype), (rows, words)), (count, size.d))
    weights = TfidfTransformer().fit_transform(counts).astype(counts.dtype)
    return Documents(weights[: size.n], weights[size.n :])


def _oracle(problem: Documents) -> Judge:
    """Judges the distances, each to within the bound on a cosine, and the neighbours by their distance."""
    rows = sampled_rows(torch.empty(problem.x.shape[0])).numpy()
    exact = 1 - (problem.x[rows].astype(float) @ problem.y.astype(float).T).toarray()
    smallest = np.sort(exact)[:, :K]

    def judge(result: Any) -> float:
        if scipy.sparse.issparse(result):
            # Similarities, without the neighbours that share no word.
            errors = [np.sort(1 - result[rows].toarray())[:, :K] - smallest]
        else:
            distances, indices = (np.asarray(part)[rows] for part in result)
            errors = [distances - smallest, np.take_along_axis(exact, indices, 1) - smallest]
        return float(np.abs(errors).max()) / BOUND[getattr(torch, problem.x.dtype.name)]

    return judge


def _sparse_dot_topn(problem: Documents) -> Any:
    from sparse_dot_topn import sp_matmul_topn

    return sp_matmul_topn(problem.x, problem.y.T, K, sort=True, n_threads=torch.get_num_threads())


def _sklearn(problem: Documents) -> Any:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=K, metric="cosine", n_jobs=torch.get_num_threads())
    return index.fit(problem.y).kneighbors(problem.x)


_PEERS = Contestant("sparse_dot_topn", _sparse_dot_topn), Contestant("scikit-learn", _sklearn, slow=True)
# For each: the size, the stop words and whether the lengths are skewed.
_CORPORA = {
    "0.1% Zipf": (Size(4000, 20_000, 100_000), 0, False),
    "0.1% Zipf without stop words": (Size(8000, 20_000, 100_000), 200, False),
    "0.1% Zipf skewed": (Size(8000, 20_000, 100_000), 200, True),
    "0.01% uniform": (Size(20_000, 20_000, 1_000_000), None, False),
    "0.1% uniform": (Size(10_000, 20_000, 100_000), None, False),
    "1% uniform": (Size(4000, 10_000, 10_000), None, False),
    "10% uniform": (Size(2000, 10_000, 1000), None, False),
}

ROWS = [
    Race(
        f"sparse TF-IDF {name}",
        size,
        lambda p: tp.knn(p.x, p.y, K, "cosine"),
        _PEERS,
        _oracle,
        1.5,
        draw=partial(_draw, *corpus),
    )
    for name, (size, *corpus) in _CORPORA.items()
]
