"""Compare everything with everything in PyTorch: distances and kernels, dense or streamed."""

from . import neighbors as neighbors
from .api.functions import *  # noqa: F403
from .api.selectors import compare as compare
from .api.streamed import knn as knn
from .api.streamed import lazy as lazy
from .api.streamed import radius_count as radius_count
from .api.streamed import radius_graph as radius_graph
from .api.streamed import radius_pairs as radius_pairs
from .backends import backend as backend
from .streaming import masks as masks
from .streaming.lazy import LazyPairwise as LazyPairwise
from .streaming.lazy import as_lazy as as_lazy
from .streaming.linear import LinearMap as LinearMap
from .streaming.masks import PairMask as PairMask
from .streaming.structured import block as block
from .streaming.structured import diag_embed as diag_embed
from .streaming.structured import eye_like as eye_like
from .streaming.structured import group_projection as group_projection
