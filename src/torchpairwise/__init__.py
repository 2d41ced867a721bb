"""Compare everything with everything in PyTorch: distances and kernels, dense or streamed."""

from .api.functions import *  # noqa: F403
from .api.selectors import compare as compare
from .api.streamed import knn as knn
from .api.streamed import lazy as lazy
from .backends import backend as backend
from .streaming.lazy import LazyPairwise as LazyPairwise
