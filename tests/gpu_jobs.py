"""The engine's jobs on the GPU back end."""

import torch

from engine_jobs import Job
from torchpairwise import backends
from torchpairwise.backends import Settings

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def on_device(tensor):
    """With the same strides and offset, gaps included."""
    whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).to(DEVICE)
    return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def run(text, tensors, numbers=(), dtype=torch.float32, k=0):
    """From CPU tensors to CPU tensors."""
    results = backends.run(text, list(map(on_device, tensors)), numbers, Settings(dtype, k, backends.TRITON))
    return [result.cpu() for result in results]


class _OnDevice(Job):
    def run(self, dtype, backend):
        return run(self.text, self.tensors, self.numbers, dtype, self.k)


def check(job, dtype=torch.float32, context=""):
    _OnDevice(*job).check(dtype, backends.TRITON, context)


def normal(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(DEVICE, dtype)
