"""Every entry under PyTorch's transforms, modes and dtypes."""

import pytest
import torch
from torch.func import jacfwd, jacrev, vmap
from torch.testing import assert_close

import torchpairwise as tp
from catalog_cases import MAIN_CASES

every_entry = pytest.mark.parametrize("case", MAIN_CASES, ids=str)
every_smooth_entry = pytest.mark.parametrize(
    "case", [c for c in MAIN_CASES if c.entry.differentiable], ids=str
)


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


def bound(case, options):
    return lambda x, y: getattr(tp, case.name)(x, y, **options)


def assert_same(found, expected, **tolerances):
    assert_close(found, expected, equal_nan=True, **tolerances)


@every_entry
def test_vmap(case):
    x, y, options = case.draw((2, 3), (2, 4))
    function = bound(case, options)
    assert_same(vmap(function)(x, y), function(x, y))
    assert_same(vmap(function, (None, 1))(x[0], y.transpose(0, 1)), function(x[0], y))


@every_smooth_entry
def test_jacobians_and_their_four_compositions(case):
    x, y, options = case.draw((2,), (2,), features=3, smooth=True)

    def function(both):
        return bound(case, options)(*both).square().sum(0)

    both = torch.stack([x, y])
    jacobian = torch.autograd.functional.jacobian(function, both)
    for first in (jacrev, jacfwd):
        assert_close(first(function)(both), jacobian)
    hessian = torch.autograd.functional.hessian(lambda both: function(both)[0], both)
    assert hessian.any()
    for first in (jacrev, jacfwd):
        for second in (jacrev, jacfwd):
            assert_close(second(first(function))(both)[0], hessian)


@every_entry
def test_low_precision_autocast_inference_and_meta(case):
    x, y, options = case.draw((3,), (4,), dtype=torch.bfloat16)
    function = bound(case, options)
    exact = case.expected(x, y, options)
    rounded = function(x, y)
    assert rounded.dtype == (torch.bfloat16 if case.entry.differentiable else torch.float32)
    assert_same(rounded.double(), exact, rtol=2**-8, atol=1e-6)
    with torch.autocast("cpu"):
        assert_same(function(x, y), exact.float())
    with torch.inference_mode():
        assert_same(function(x.clone(), y), rounded)
    on_meta = {name: value.to("meta") if torch.is_tensor(value) else value for name, value in options.items()}
    shaped = bound(case, on_meta)(x.to("meta"), y.to("meta"))
    assert (shaped.shape, shaped.dtype, shaped.device.type) == ((3, 4), rounded.dtype, "meta")


@every_entry
def test_compile_with_dynamic_shapes(case):
    x, y, options = case.draw((7,), (7,), smooth=True)
    x.requires_grad_(case.entry.differentiable)

    def function(x, y):
        paired = tp.compare(x, y[: len(x)], case.name, mode="paired", **options)
        return getattr(tp, case.name)(x, y, **options) + paired[:, None]

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, columns, stance in ((3, 5, "default"), (4, 7, "fail_on_recompile")):
        some = x[:rows].clone(), y[:columns].clone()
        with torch.compiler.set_stance(stance):
            found = compiled(*some)
        expected = function(*some)
        assert_same(found, expected)
        if x.requires_grad:
            assert_close(*(torch.autograd.grad(result.sum(), some[0]) for result in (found, expected)))


@every_entry
def test_export_with_dynamic_shapes(case):
    x, y, options = case.draw((20,), (18,))

    class Module(torch.nn.Module):
        def forward(self, x, y):
            return bound(case, options)(x, y)

    free = {0: torch.export.Dim("n")}, {0: torch.export.Dim("m")}
    exported = torch.export.export(Module(), (x[:3], y[:4]), dynamic_shapes=free)
    assert_same(exported.module()(x, y), Module()(x, y))
