"""Every vector metric against its independent reference, and its gradient against the reference back end."""

import pytest
import torch

import torchpairwise as tp
from gpu_jobs import DEVICE

pytest.importorskip("sklearn", reason="the references come from SciPy and scikit-learn")
from catalog_cases import MAIN_CASES


@pytest.mark.parametrize("case", MAIN_CASES, ids=str)
def test_values_and_gradients(case, launches):
    x, y, options = case.draw((3,), (4,))
    moved = {name: value.to(DEVICE) if torch.is_tensor(value) else value for name, value in options.items()}
    leaf = x.to(DEVICE).detach().requires_grad_(case.entry.differentiable)
    got = tp.compare(leaf, y.to(DEVICE), case.name, **moved)
    bound = 1e-12 if got.dtype == torch.float64 else 1e-5
    expected = case.expected(x, y, options)
    torch.testing.assert_close(got.double().cpu(), expected, rtol=bound, atol=bound / 10, equal_nan=True)
    if case.entry.differentiable:
        with tp.backend("reference"):
            plain = tp.compare(leaf, y.to(DEVICE), case.name, **moved)
        torch.testing.assert_close(
            *(torch.autograd.grad(e.sum(), leaf) for e in (got, plain)), equal_nan=True
        )
