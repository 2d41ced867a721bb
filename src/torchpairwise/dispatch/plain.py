"""Tells when none of PyTorch's transforms, modes or other devices has a say in a call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_Key = torch._C.DispatchKey


def _key_sets(*always: Any, optional: Sequence[Any]) -> set[int]:
    sets = [torch._C.DispatchKeySet(_Key.Undefined)]
    for key in always:
        sets = [keys.add(key) for keys in sets]
    for key in optional:
        sets += [keys.add(key) for keys in sets]
    return {keys.raw_repr() for keys in sets}


PLAIN_TENSOR = _key_sets(_Key.CPU, _Key.AutocastCPU, optional=[_Key.ADInplaceOrView, _Key.AutogradCPU])
PLAIN_THREAD = _key_sets(_Key.BackendSelect, optional=[_Key.ADInplaceOrView])
keys_of_tensor, keys_of_thread = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set


def is_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether the dispatcher would hand these straight to the CPU kernel, so that the hop can be saved."""
    for tensor in tensors:
        if keys_of_tensor(tensor).raw_repr() not in PLAIN_TENSOR:
            return False
    return keys_of_thread().raw_repr() in PLAIN_THREAD


def is_differentiated(tensors: Sequence[Tensor]) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return forward_ad._current_level >= 0
