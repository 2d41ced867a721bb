"""KeOps as a peer."""

import os
from typing import Any

from torch import Tensor


def differences(x: Tensor, y: Tensor) -> Any:
    """The symbolic `[..., N, M, D]` array of `x - y`."""
    # Its compiler would otherwise write into the report.
    os.environ.update(KEOPS_VERBOSE="0", PYKEOPS_VERBOSE="0")
    from pykeops.torch import LazyTensor

    return LazyTensor(x[..., :, None, :]) - LazyTensor(y[..., None, :, :])
