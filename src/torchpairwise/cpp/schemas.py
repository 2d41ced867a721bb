"""The public operators, as the dispatcher has them."""

from __future__ import annotations

from typing import Any

import torch


def public_schemas() -> list[Any]:
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("torchpairwise::")]
    public = sorted(name.partition(".")[::2] for name in names if "::_" not in name)
    return [torch._C._get_schema(name, overload) for name, overload in public]
