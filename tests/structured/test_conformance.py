"""Every structured entry against its reference, in every mode, with lengths and derivatives.

As for vectors, the reference back end takes the many small cases, and the compiled one is held to it.
"""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import torchpairwise as tp
from structured_cases import BUDGETED_CASES, CASES, MAIN_CASES, each, given
from torchpairwise.catalog import ENTRIES


def over(cases, condition=lambda entry: True):
    return pytest.mark.parametrize("case", [case for case in cases if condition(case.entry)], ids=str)


def is_differentiable(entry):
    return entry.differentiable


@pytest.fixture
def uncompiled():
    with tp.backend("reference"):
        yield


def assert_matches(found, expected):
    bound = 1e-5 if found.dtype == torch.float32 else 1e-11
    assert_close(found.double(), expected.double(), rtol=bound, atol=bound / 10, equal_nan=True)


def leaves(side):
    return each(lambda tensor: tensor.detach().clone().requires_grad_(), side)


def symmetrised(case, side):
    """Finite differences change one entry of a covariance at a time."""
    return [
        t / 2 + t.mT / 2 if axes.endswith("DD") else t
        for t, axes in zip(side, case.entry.layout.axes.values(), strict=True)
    ]


def test_the_catalog_is_complete():
    assert {case.name for case in CASES} == {
        name for name, entry in ENTRIES.items() if entry.family != "vector"
    }
    roles = [info.role for info in tp.list_comparisons()]
    assert [roles.count(role) for role in ("distance", "kernel", "score", "statistic")] == [68, 15, 5, 1]
    assert len(MAIN_CASES) == 31


@over(CASES + BUDGETED_CASES)
def test_options_match_the_reference(case, uncompiled):
    x, y = case.draw((2,), (3,))
    assert_matches(case.compare(x, y), case.expected(x, y))


@over(MAIN_CASES)
def test_every_mode_and_named_function(case, uncompiled):
    x, y = case.draw((3,), (3,))
    across, options, entry = case.expected(x, y), case.options, case.entry
    named = getattr(tp, case.name)(*x, *y, **options)
    assert_matches(named[0] if entry.witnessed else named, across)
    assert_matches(case.compare(x, y, mode="paired"), across.diagonal())
    assert_matches(
        case.compare(each(lambda t: t[1], x), each(lambda t: t[2], y), mode="single"), across[1, 2]
    )
    assert_matches(
        tp.compare_at(given(x), given(y), [2, 0], [1, 1], case.name, **options), across[[2, 0], [1, 1]]
    )
    within, upper = case.compare(x), tuple(torch.triu_indices(3, 3, 1))
    assert_matches(within, case.compare(x, each(torch.clone, x)))
    if entry.symmetric:
        assert_matches(case.compare(x, mode="condensed"), within[upper])
    else:
        with pytest.raises(ValueError, match="symmetric"):
            case.compare(x, mode="condensed")
    assert hasattr(tp, f"paired_{case.name}") == entry.has_variants
    assert hasattr(tp, f"condensed_{case.name}") == (entry.has_variants and entry.symmetric)
    if entry.has_variants:
        assert_matches(getattr(tp, f"paired_{case.name}")(*x, *y, **options), across.diagonal())
        if entry.symmetric:
            assert_matches(getattr(tp, f"condensed_{case.name}")(*x, **options), within[upper])


@over(MAIN_CASES)
def test_lazy_matrices_and_neighbours(case, uncompiled):
    x, y = case.draw((2,), (3,))
    dense, matrix = case.compare(x, y), tp.lazy(given(x), given(y), case.name, chunk_size=2, **case.options)
    assert (matrix.shape, matrix.dtype) == (dense.shape, dense.dtype)
    assert_matches(matrix.mT.to_dense(), dense.T)
    assert_matches(matrix.sum(-1), dense.sum(-1))
    found = tp.knn(given(x), given(y), 2, case.name, **case.options)
    expected = dense.sort(stable=True, descending=case.entry.role in ("kernel", "score"))
    assert_matches(found.distances, expected.values[:, :2])
    assert torch.equal(found.indices, expected.indices[:, :2])


@over(MAIN_CASES)
def test_batches_broadcast_and_may_be_empty(case, uncompiled):
    x, y = case.draw((2, 1, 2), (2, 3))
    flat = case.compare(each(lambda t: t.flatten(0, 2), x), each(lambda t: t.flatten(0, 1), y))
    assert_matches(case.compare(x, y), flat.view(2, 2, 2, 3).transpose(1, 2))
    assert case.compare(each(lambda t: t[:0], x), y).shape == (0, 2, 2, 3)
    none = each(lambda t: t[:, :0], y)
    assert case.compare(x, none).shape == (2, 2, 2, 0)
    assert case.compare(none).shape == (2, 0, 0)
    assert case.compare(none, none, mode="paired").shape == (2, 0)
    if case.entry.symmetric:
        assert case.compare(none, mode="condensed").shape == (2, 0)


def values_and_gradients(case, x, y, **more):
    if not case.entry.differentiable:
        return [case.compare(x, y, **more)]
    x, y = leaves(x), y and leaves(y)
    values = case.compare(x, y, **more)
    upstream = torch.linspace(-1, 2, values.numel(), dtype=values.dtype).view(values.shape)
    return [values.detach(), *torch.autograd.grad(values, [*x, *(y or [])], upstream)]


@over(MAIN_CASES, lambda entry: "chunk_size" in [parameter.name for parameter in entry.parameters])
def test_tiles_change_nothing(case, uncompiled):
    (x,) = case.draw((3,))
    whole, in_tiles = (values_and_gradients(case, x, None, chunk_size=side) for side in (None, 2))
    assert_close(in_tiles, whole)


@over(CASES, lambda entry: entry.layout.ragged)
def test_padding_has_no_effect_and_no_gradient(case, uncompiled):
    x, y = case.draw((2,), (2,))
    lengths = {"x1_lengths": torch.tensor([3, 5]), "x2_lengths": torch.tensor([4, 2])}
    expected = case.expected(x, y, *lengths.values())
    for tensor in (*each(lambda t: t[0, 3:], x), *each(lambda t: t[1, 2:], y)):
        tensor.fill_(torch.nan if tensor.is_floating_point() else 1)
    values, *gradients = values_and_gradients(case, x, y, **lengths)
    assert_matches(values, expected)
    for tensor, gradient in zip([*x, *y], gradients, strict=False):
        assert gradient.isfinite().all()
        assert gradient.any()
        assert not gradient[tensor.isnan()].any()


@over(MAIN_CASES, lambda entry: entry.layout.ragged)
def test_lengths_in_the_other_modes(case, uncompiled):
    (x,), lengths = case.draw((3,)), torch.tensor([3, 5, 2])
    within = case.compare(x, each(torch.clone, x), x1_lengths=lengths, x2_lengths=lengths.clone())
    assert_matches(case.compare(x, x1_lengths=lengths), within)
    assert_matches(tp.lazy(given(x), None, case.name, x1_lengths=lengths, **case.options).to_dense(), within)
    pair = each(lambda t: t[0], x), each(lambda t: t[2], x)
    assert_matches(case.compare(*pair, mode="single", x1_lengths=3, x2_lengths=lengths[2]), within[0, 2])
    if case.entry.symmetric:
        assert_matches(case.compare(x, mode="condensed", x1_lengths=lengths), within[[0, 0, 1], [1, 2, 2]])
    for wrong in ([3, 6, 2], [3, -1, 2], *[[3, 0, 2]] * case.entry.differentiable):
        with pytest.raises(ValueError, match="x1_lengths must be between"):
            case.compare(x, x1_lengths=wrong)


@over(CASES, is_differentiable)
def test_first_and_second_derivatives(case, uncompiled):
    x, y = case.draw((2,), (1,), points=(4, 3))

    def function(*tensors):
        return case.compare(symmetrised(case, tensors[: len(x)]), symmetrised(case, tensors[len(x) :]))

    assert gradcheck(function, leaves(x + y), fast_mode=True)
    assert gradgradcheck(function, leaves(x + y), fast_mode=True)


@over(MAIN_CASES)
def test_compiled_values_and_gradients(case):
    x, y = case.draw((2,), (5,), points=(7, 7), dtype=torch.float32)
    values, *gradients = values_and_gradients(case, x, y)
    assert values.dtype == (torch.float32 if case.entry.differentiable else torch.int64)
    assert_matches(values, case.expected(x, y))
    with tp.backend("reference"):
        wide = [each(lambda t: t.double() if t.is_floating_point() else t, side) for side in (x, y)]
        _, *exact = values_and_gradients(case, *wide)
    for found, expected in zip(gradients, exact, strict=True):
        assert (found - expected).norm() <= 1e-4 * expected.norm()


@over(MAIN_CASES, lambda entry: entry.role == "distance" and "entropic" not in entry.name)
def test_equal_samples_are_at_zero_with_no_gradient(case, uncompiled):
    (x,) = case.draw((2,), dtype=torch.float32)
    for result in values_and_gradients(case, x, each(torch.clone, x), mode="paired"):
        assert not result.any()


@over(MAIN_CASES, lambda entry: entry.symmetric)
def test_a_self_comparison_is_exactly_symmetric(case, uncompiled):
    matrix = case.compare(*case.draw((4,), dtype=torch.float32))
    assert torch.equal(matrix, matrix.T)


@over(MAIN_CASES, is_differentiable)
def test_a_nan_reaches_its_own_results_only(case, uncompiled):
    x, y = case.draw((2,), (3,))
    expected = case.compare(x, y)
    x[0][1].view(-1)[4 % x[0][1].numel()] = y[-1][2].view(-1)[1] = expected[1] = expected[:, 2] = torch.nan
    assert_matches(case.compare(x, y), expected)
