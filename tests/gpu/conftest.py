"""These tests run on a CUDA device if there is one, and otherwise under Triton's interpreter.

Triton settles that when it is imported, so they have a process of their own: `pytest tests/gpu`.
"""

import pytest
import torch

import torchpairwise as tp
from gpu_interpreter import interpret
from torchpairwise import backends

if not torch.cuda.is_available():
    interpret()


@pytest.fixture
def launches(monkeypatch):
    """Sends every call to Triton and lists the kernels' names. A test that launches none fails."""
    from torchpairwise.backends.gpu.source import Kernel

    names, launch = [], Kernel.launch

    def recorded(kernel, call, programs):
        names.append(kernel.function.__name__)
        launch(kernel, call, programs)

    monkeypatch.setattr(Kernel, "launch", recorded)
    with tp.backend("auto" if torch.cuda.is_available() else backends.TRITON):
        yield names
    assert names, "Triton did not run"
