"""Lazy matrices whose samples are spread over the ranks of a `torch.distributed` group.

ring       moves blocks from rank to rank, and makes the ranks fail together
blocks     a function of one rank's rows and another's columns, and its pass round the ring
summing    the sum of such a function over the ring, whose gradients are two more such sums
sharded    the matrix that users hold; `binding` makes one, and `systems` shows it to a solver
"""

from .binding import lazy
from .sharded import ShardedPairwise

__all__ = ["ShardedPairwise", "lazy"]
