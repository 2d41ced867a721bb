"""Compare everything with everything in PyTorch: distances and kernels, dense or streamed."""

from .api.functions import *  # noqa: F403
from .api.selectors import compare
from .api.streamed import knn, lazy
from .backends import backend
from .streaming.lazy import LazyPairwise
