"""Every entry against its reference, in every mode, with its derivatives.

The reference back end runs the same derived programs as the compiled one without compiling them, so it takes
the many small cases. The compiled back end is held to the references and to those gradients.
"""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import torchpairwise as tp
from catalog_cases import CASES, MAIN_CASES
from torchpairwise.catalog import ENTRIES

every_case = pytest.mark.parametrize("case", CASES, ids=str)
every_entry = pytest.mark.parametrize("case", MAIN_CASES, ids=str)
DIFFERENTIABLE = [case for case in CASES if case.entry.differentiable]
# Their definitions give equal samples another value.
NOT_ZERO_AT_EQUALITY = {"russellrao", "kulczynski1", "kulsinski"}


@pytest.fixture
def uncompiled():
    with tp.backend("reference"):
        yield


def assert_matches(found, expected):
    bound = 1e-12 if found.dtype == torch.float64 else 1e-5
    assert_close(found.double(), expected, rtol=bound, atol=bound / 10, equal_nan=True)


def learnable(case, options):
    """The options that may be tensors, as tensors, and the others."""
    kinds = {parameter.name: parameter.kind for parameter in case.entry.parameters}
    tensors = {
        name: torch.as_tensor(value, dtype=torch.float64).requires_grad_()
        for name, value in options.items()
        if kinds[name] not in ("option", "integer", "flag") and (name != "p" or 0 < value < torch.inf)
    }
    return tensors, {name: value for name, value in options.items() if name not in tensors}


def test_every_vector_entry_has_a_case():
    names = {name for name, entry in ENTRIES.items() if entry.family == "vector"}
    assert {case.name for case in CASES} == names
    assert len(names) == 58


@every_case
def test_every_mode_matches_the_reference(case, uncompiled):
    x, y, options = case.draw((5,), (5,))
    across, within = case.expected(x, y, options), case.expected(x, x, options)
    function = getattr(tp, case.name)
    assert_matches(function(x, y[:4], **options), across[:, :4])
    assert_matches(function(x, **options), within)
    assert_matches(tp.compare(x, y, case.name, mode="paired", **options), across.diagonal())
    assert_matches(tp.single_comparison(x[1], y[3], case.name, **options), across[1, 3])
    assert_matches(tp.compare_at(x, y, [4, 0], [1, 1], case.name, **options), across[[4, 0], [1, 1]])
    assert_matches(tp.lazy(x, y, case.name, **options).to_dense(), across)
    if case.entry.symmetric:
        upper = within[tuple(torch.triu_indices(5, 5, 1))]
        assert_matches(tp.compare(x, None, case.name, mode="condensed", **options), upper)
    else:
        with pytest.raises(ValueError, match="symmetric"):
            tp.compare(x, None, case.name, mode="condensed", **options)


@every_entry
def test_batches_broadcast_and_may_be_empty(case, uncompiled):
    x, y, options = case.draw((2, 1, 3), (2, 4))
    function = getattr(tp, case.name)
    expected = torch.stack([torch.stack([case.expected(a, b, options) for b in y]) for a in x[:, 0]])
    assert_matches(function(x, y, **options), expected)
    assert function(x[:0], y, **options).shape == (0, 2, 3, 4)
    assert function(x, y[:, :0], **options).shape == (2, 2, 3, 0)


@pytest.mark.parametrize("case", [case for case in CASES if learnable(case, case.draw()[0])[0]], ids=str)
def test_parameters_may_be_batched_and_learnt(case, uncompiled):
    x, y, options = case.draw((3,), (2,), smooth=True)
    tensors, fixed = learnable(case, options)
    scales = {parameter.name for parameter in case.entry.parameters if parameter.kind == "scale"}

    def matrix(*values):
        return getattr(tp, case.name)(x, y, **dict(zip(tensors, values, strict=True)), **fixed)

    batches = [
        torch.stack([value, value * 1.1]).view(2, *(value.shape or [1] * (name in scales)))
        for name, value in tensors.items()
    ]
    larger = options | {name: options[name] * 1.1 for name in tensors}
    assert_matches(matrix(*batches), torch.stack([case.expected(x, y, given) for given in (options, larger)]))

    def finite(*values):
        return matrix(*values).nan_to_num(0, 0, 0)

    assert gradcheck(finite, tuple(tensors.values()), fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(finite, tuple(tensors.values()), fast_mode=True)


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_first_and_second_derivatives(case, uncompiled):
    x, y, options = case.draw((3,), (3,), features=4, smooth=True)

    def every_mode(x, y):
        sides = {"all_pairs": y, "paired": y, "condensed": None}
        modes = [mode for mode in sides if mode in case.entry.modes]
        return torch.cat(
            [tp.compare(x, sides[mode], case.name, mode=mode, **options).flatten() for mode in modes]
        )

    # A NaN input would poison the finite differences.
    gaps = x * 0, y * 0
    inputs = x.nan_to_num().requires_grad_(), y.nan_to_num().requires_grad_()
    for check in (gradcheck, gradgradcheck):
        assert check(lambda x, y: every_mode(x + gaps[0], y + gaps[1]), inputs, fast_mode=True)


def value_and_gradients(case, x, y, options):
    if not case.entry.differentiable:
        return [getattr(tp, case.name)(x, y, **options)]
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    matrix = getattr(tp, case.name)(x, y, **options)
    upstream = torch.linspace(-1, 2, matrix.numel(), dtype=matrix.dtype).view(matrix.shape)
    return [matrix.detach(), *torch.autograd.grad(matrix, (x, y), upstream)]


@every_entry
def test_compiled_values_and_gradients(case):
    x, y, options = case.draw((21,), (35,), features=19, dtype=torch.float32)
    matrix, *gradients = value_and_gradients(case, x, y, options)
    assert matrix.dtype == torch.float32
    assert_matches(matrix, case.expected(x, y, options))
    with tp.backend("reference"):
        _, *exact = value_and_gradients(case, x.double(), y.double(), options)
    for found, expected in zip(gradients, exact, strict=True):
        assert (found - expected).norm() <= 1e-4 * expected.norm()


@every_case
def test_compiled_self_comparison_is_exact(case):
    x, options = case.draw((23,), features=19)
    x[17] = x[2]
    matrix = getattr(tp, case.name)(x, **options)
    assert_matches(matrix, case.expected(x, x, options))
    if case.entry.symmetric:
        assert_close(matrix, matrix.T, rtol=0, atol=0, equal_nan=True)
    if case.entry.role == "distance" and case.entry.key not in NOT_ZERO_AT_EQUALITY:
        assert not matrix.diagonal().any()
        assert matrix[2, 17] == matrix[17, 2] == 0


@pytest.mark.parametrize("case", [case for case in DIFFERENTIABLE if case.entry.role == "distance"], ids=str)
def test_equal_rows_have_no_gradient(case, uncompiled):
    x, options = case.draw((4,), dtype=torch.float32)
    x, y = x.clone().requires_grad_(), x.clone().requires_grad_()
    distances = getattr(tp, case.name)(x, y, **options).diagonal()
    assert not distances.any()
    assert not any(gradient.any() for gradient in torch.autograd.grad(distances.sum(), (x, y)))


@pytest.mark.parametrize("case", [case for case in DIFFERENTIABLE if case.data != "missing"], ids=str)
def test_a_nan_reaches_its_own_results_only(case, uncompiled):
    x, y, options = case.draw((3,), (4,))
    expected = case.expected(x, y, options)
    x[1, 0] = y[2, 1] = expected[1] = expected[:, 2] = torch.nan
    assert_matches(getattr(tp, case.name)(x, y, **options), expected)
