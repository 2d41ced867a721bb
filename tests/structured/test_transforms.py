"""Every structured entry under PyTorch's transforms, modes and dtypes."""

import pytest
import torch
from torch.func import grad, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import torchpairwise as tp
from structured_cases import MAIN_CASES, each

every_entry = pytest.mark.parametrize("case", MAIN_CASES, ids=str)
SMOOTH = [case for case in MAIN_CASES if case.entry.differentiable]
BY_NAME = {case.name: case for case in MAIN_CASES}


@pytest.fixture(autouse=True)
def backend(request):
    """Hand-written kernels have rules of their own. The other families' programs need not be compiled."""
    key = request.getfixturevalue("case").entry.key
    has_kernels = key in ("dtw", "soft_dtw", "levenshtein", "indel", "ssim", "affine_invariant")
    with tp.backend("native" if has_kernels else "reference"):
        yield


@every_entry
def test_vmap(case):
    x, y = case.draw((2, 2), (3,))
    assert_close(vmap(lambda *side: case.compare(side, y))(*x), case.compare(x, y))


@pytest.mark.parametrize("case", SMOOTH, ids=str)
def test_functional_derivatives_in_both_directions(case):
    x, y = case.draw((2,), (1,))
    direction = x[0].flip(0)

    def total(first):
        return case.compare([first, *x[1:]], y).sum()

    gradient = torch.autograd.functional.jacobian(total, x[0], vectorize=True)
    assert_close(grad(total)(x[0]), gradient)
    assert_close(jvp(total, (x[0],), (direction,))[1], (gradient * direction).sum())


@pytest.mark.parametrize("case", [BY_NAME["dtw_distances"], BY_NAME["soft_dtw_divergences"]], ids=str)
def test_the_four_second_derivatives_of_a_kernel(case):
    x, y = case.draw((1,), (1,), points=(3, 2))

    def total(first):
        return case.compare([first], y).sum()

    with tp.backend("reference"):
        expected = torch.autograd.functional.hessian(total, x[0])
    assert expected.any()
    assert_close(torch.autograd.functional.hessian(total, x[0]), expected)
    for first in (jacrev, jacfwd):
        for second in (jacrev, jacfwd):
            assert_close(second(first(total))(x[0]), expected)


@every_entry
def test_low_precision_autocast_inference_and_meta(case):
    x, y = case.draw((2,), (1,), dtype=torch.bfloat16)
    exact, rounded = case.expected(x, y), case.compare(x, y)
    assert rounded.dtype == (torch.bfloat16 if case.entry.differentiable else torch.int64)
    assert_close(rounded.double(), exact, rtol=2**-8, atol=1e-6)
    with torch.autocast("cpu"):
        assert_close(case.compare(x, y), exact.float() if case.entry.differentiable else rounded)
    with torch.inference_mode():
        assert_close(case.compare(each(torch.clone, x), y), rounded)
    shaped = case.compare(*(each(lambda t: t.to("meta"), side) for side in (x, y)))
    assert (shaped.shape, shaped.dtype, shaped.device.type) == ((2, 1), rounded.dtype, "meta")


@every_entry
def test_compile(case):
    x, y = case.draw((2,), (2,))
    x[0].requires_grad_(case.entry.differentiable)

    def function(*tensors):
        return tp.compare(
            *(side if len(x) > 1 else side[0] for side in (tensors[: len(x)], tensors[len(x) :])),
            case.name,
            mode="paired",
            **case.options,
        )

    torch.compiler.reset()
    found, expected = torch.compile(function, backend="aot_eager", fullgraph=True)(*x, *y), function(*x, *y)
    assert_close(found, expected)
    if case.entry.differentiable:
        assert_close(*(torch.autograd.grad(values.sum(), x[0]) for values in (found, expected)))


@pytest.mark.parametrize(
    ("case", "name"),
    [
        (BY_NAME[function], name)
        for function, name in {
            "mmd_statistics": "length_scale",
            "sinkhorn_divergences": "regularization",
            "gaussian_mixture_entropic_transport_costs": "regularization",
            "psnr_scores": "data_range",
            "ssim_scores": "data_range",
            "soft_dtw_divergences": "gamma",
        }.items()
    ],
    ids=str,
)
def test_parameters_may_be_batched_and_learnt(case, name):
    x, y = case.draw((2,), (1,))
    values = torch.tensor([0.6, 1.3], dtype=torch.float64)
    batch = (values[:, None] if name == "length_scale" else values).requires_grad_()
    expected = torch.stack([case.compare(x, y, **{name: value}) for value in values.tolist()])
    assert_close(case.compare(x, y, **{name: batch}), expected)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda value: case.compare(x, y, **{name: value}), batch, fast_mode=True)
    with pytest.raises(ValueError, match=f"values of {name} must be"):
        case.compare(x, y, **{name: -batch})
