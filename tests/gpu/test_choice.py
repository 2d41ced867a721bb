"""Which back end a device gets."""

import pytest
import torch

from engine_jobs import run_python
from torchpairwise import backends


@pytest.mark.parametrize(
    ("device", "has_triton", "capability", "hip", "expected", "reason"),
    [
        ("cpu", True, None, None, "cpu", "LLVM"),
        ("cuda", True, (8, 0), None, "gpu", "Triton"),
        ("cuda", False, (9, 0), None, "reference", "not installed"),
        ("cuda", True, (7, 5), None, "reference", "capability 8.0"),
        ("cuda", True, (9, 4), "7.0", "reference", "NVIDIA"),
        ("mps", True, None, None, "reference", "NVIDIA"),
    ],
)
def test_each_device_gets_a_backend_and_a_reason(
    device, has_triton, capability, hip, expected, reason, monkeypatch
):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: has_triton or None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.version, "hip", hip)
    name, why = backends.for_device.__wrapped__(torch.device(device))
    assert name == expected and reason in why


def test_cpu_work_does_not_import_triton():
    source = (
        "import sys, torch, torchpairwise as tp; tp.compare(torch.ones(2, 2)); print('triton' in sys.modules)"
    )
    assert run_python(source).strip() == "False"
