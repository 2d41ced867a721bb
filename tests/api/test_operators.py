import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp
from catalog_cases import MAIN_CASES
from torchpairwise.catalog import FUNCTIONS

ops = torch.ops.torchpairwise
OPTIONS = (
    "*, Tensor? w=None, Tensor? V=None, Tensor? VI=None, float? p=None, float? base=None, "
    "bool? shuffle=None, Generator? generator=None"
)
PLAIN_DISTANCES = (
    "euclidean haversine manhattan cosine sqeuclidean correlation hamming jaccard kulsinski kulczynski1 "
    "cityblock chebyshev braycurtis canberra yule dice rogerstanimoto russellrao sokalmichener sokalsneath "
    "snr l1 l2 linf"
)
EXTRAS = {
    **{f"{key}_distances": "" for key in PLAIN_DISTANCES.split()},
    **dict.fromkeys(["linear_kernel", "cosine_similarity", "additive_chi2_kernel"], ""),
    "polynomial_kernel": ", int degree=3, float? gamma=None, float coef0=1",
    "sigmoid_kernel": ", float? gamma=None, float coef0=1",
    "rbf_kernel": ", float? gamma=None",
    "laplacian_kernel": ", float? gamma=None",
    "chi2_kernel": ", float gamma=1.0",
    "minkowski_distances": ", float p=2",
    "lp_distances": ", float p=2",
    "wminkowski_distances": ", float p=2, Tensor? w=None",
    "seuclidean_distances": ", Tensor? V=None",
    "mahalanobis_distances": ", Tensor? VI=None",
    "jensenshannon_distances": ", float? base=None",
    "cdist": f', str metric="minkowski", {OPTIONS}',
    "k_neighbors_mask": f', int k=1, str metric="euclidean", {OPTIONS}',
    "radius_neighbors_mask": f', float epsilon=0., str metric="euclidean", {OPTIONS}',
}
SIGNATURES = {name: f"Tensor x1, Tensor? x2=None{extra}" for name, extra in EXTRAS.items()}
SIGNATURES["pdist"] = f'Tensor input, str metric="minkowski", {OPTIONS}'


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_schemas_that_cpp_callers_look_up(name):
    promised = torch._C.parse_schema(f"torchpairwise::{name}({SIGNATURES[name]}) -> Tensor")
    assert str(getattr(ops, name).default._schema) == str(promised)


@pytest.mark.parametrize("name", [name for name, entry in FUNCTIONS.items() if entry.family == "vector"])
def test_opcheck(name):
    case = next(case for case in MAIN_CASES if case.entry is FUNCTIONS[name])
    x, y, options = case.draw((3,), (4,), features=19, smooth=True)
    x = x.nan_to_num().requires_grad_() if case.entry.differentiable else x
    torch.library.opcheck(getattr(ops, name).default, (x, y.nan_to_num()), options)


def _samples(*shape):
    return torch.rand(
        shape, generator=torch.Generator().manual_seed(len(shape) + shape[0]), dtype=torch.float64
    )


@pytest.mark.parametrize(
    ("operator", "arguments", "keywords"),
    [
        (ops.cdist.default, (_samples(3, 5), _samples(4, 5)), {"p": 3.0, "w": _samples(5)}),
        (ops.pdist.default, (_samples(4, 5), "jensenshannon"), {"base": 2.0}),
        (ops.k_neighbors_mask.default, (_samples(4, 5), None, 2, "cosine"), {}),
        (ops.radius_neighbors_mask.default, (_samples(4, 5), None, 0.9), {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_selectors_are_operators(operator, arguments, keywords):
    function = getattr(tp, operator.__name__.removesuffix(".default"))
    assert_close(operator(*arguments, **keywords), function(*arguments, **keywords))
    torch.library.opcheck(operator, (arguments[0].clone().requires_grad_(), *arguments[1:]), keywords)


def test_tensor_parameters_take_the_extended_overload():
    x, gamma = _samples(3, 5), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    expected = torch.exp(-0.7 * torch.cdist(x, x).square())
    assert_close(ops.rbf_kernel.extended(x, gamma_tensor=gamma), expected)
    torch.library.opcheck(ops.rbf_kernel.extended, (x,), {"gamma_tensor": gamma})


@pytest.mark.parametrize("name", ["cdist", "pdist", "k_neighbors_mask", "radius_neighbors_mask"])
def test_an_override_reaches_a_selector_that_is_an_operator(name):
    x, function = _samples(3, 5), getattr(tp, name)
    with torch.library._scoped_library("torchpairwise", "IMPL") as library:
        library.impl(name, lambda *_, **options: torch.tensor(options["p"]), "CPU")
        assert function(x, metric="minkowski", p=3) == 3
        assert function(x, metric="minkowski", p=torch.tensor(3.0)).numel() > 1


def test_an_override_reaches_the_function_and_the_selectors():
    x = _samples(3, 5)
    with torch.library._scoped_library("torchpairwise", "IMPL") as library:
        library.impl("lorentzian_distances", lambda x1, x2=None: x1.new_full((1,), 7), "CPU")
        assert tp.lorentzian_distances(x).tolist() == tp.cdist(x, metric="lorentzian").tolist() == [7]
    assert tp.lorentzian_distances(x).shape == (3, 3)
