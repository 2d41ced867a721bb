"""Each consumer against its dense twin, in values and gradients.

A twin sees the eligible entries of one row, column or matrix as a plain float64 vector. The reference back
end runs the same programs as the compiled one without compiling them, so it takes the full cross product.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import pytest
import torch

import torchpairwise as tp

N = 9
INF, NAN = math.inf, math.nan
LABELS = torch.tensor([0, 1, 0, 2, 1, 0, 3, 1, 2]) + 2**40
OFFSETS = torch.arange(N) - torch.arange(N)[:, None]
SCATTERED = torch.rand(2, N, N, generator=torch.Generator().manual_seed(0)) < 0.6
LENGTHS = torch.tensor([6, N]), torch.tensor([N, 5])


def formula(x, y):
    """Asymmetric, of both signs, and without ties."""
    return (x * y).sum(-1) / 3 + (x - 2 * y).square().sum(-1).sqrt() / 4 - 1


def untraceable(x, y):
    return formula(x.flip(-1), y.flip(-1))


@dataclass(frozen=True)
class Variant:
    mask: str = "none"
    batch: tuple = ()
    metric: object = formula
    backend: str = "reference"
    chunk_size: int | None = None
    ragged: bool = False
    dtype: torch.dtype = torch.float64


# The options that leave pairs out, and the pairs that they keep. "groups" leaves row 6 empty.
MASKS = {
    "none": ({}, torch.ones(N, N, dtype=torch.bool)),
    "self": ({"exclude_self": True}, OFFSETS != 0),
    "groups": (
        {"exclude_self": True, "mask": tp.masks.same_group(LABELS)},
        (LABELS[:, None] == LABELS) & (OFFSETS != 0),
    ),
    "band": ({"mask": tp.masks.band(3, 1)}, (OFFSETS >= -3) & (OFFSETS <= 1)),
    "tensor": ({"mask": SCATTERED}, SCATTERED),
}
REFERENCE = {
    "plain": Variant(),
    "batch, self excluded, small tiles": Variant("self", (2,), chunk_size=4),
    "groups": Variant("groups"),
    "batch, band": Variant("band", (2,)),
    "a mask that brings the batch": Variant("tensor"),
    "ragged": Variant("none", (2,), ragged=True),
    "ragged, groups": Variant("groups", (2,), ragged=True),
    "tile function": Variant("self", (2,), untraceable, chunk_size=5),
    "tile function, groups": Variant("groups", (), untraceable, chunk_size=5),
}
COMPILED = {
    "compiled": Variant(backend="native", dtype=torch.float32),
    "compiled, batch, masked": Variant("band", (2,), backend="native", dtype=torch.float32),
}


class Twins:
    """A lazy matrix and the same one in plain PyTorch, on the same leaves."""

    def __init__(self, variant):
        torch.manual_seed(1)
        self.variant = variant
        self.x, self.y = (self.leaf(*variant.batch, N, 3) for _ in range(2))
        self.options, keep = MASKS[variant.mask]
        self.dense = formula(self.x.double()[..., :, None, :], self.y.double()[..., None, :, :])
        x, y, lengths = self.x, self.y, {}
        self.present = torch.ones(N, N, dtype=torch.bool)
        if variant.ragged:
            rows, columns = (torch.arange(N) < length[:, None] for length in LENGTHS)
            x, y = x.where(rows[..., None], NAN), y.where(columns[..., None], NAN)
            self.present = rows[:, :, None] & columns[:, None, :]
            lengths = {"x1_lengths": LENGTHS[0], "x2_lengths": LENGTHS[1]}
        self.dense, self.keep = torch.broadcast_tensors(self.dense, keep & self.present)
        self.lazy = tp.lazy(
            x, y, variant.metric, backend=variant.backend, chunk_size=variant.chunk_size, **lengths
        )

    def leaf(self, *shape):
        return torch.randn(shape, dtype=self.variant.dtype, requires_grad=True)

    def along(self, dim, twin, *others):
        """`twin` takes the eligible entries, their places, and the matching entries of the `others`."""

        def lines(matrix):
            matrix = matrix.expand(self.dense.shape)
            return matrix.flatten(-2) if dim is None else matrix.mT if dim == -2 else matrix

        entries, keep, *others = map(lines, (self.dense, self.keep, *others))
        results = [
            torch.as_tensor(
                twin(entries[at][keep[at]], keep[at].nonzero()[:, 0], *(o[at][keep[at]] for o in others))
            )
            for at in itertools.product(*map(range, entries.shape[:-1]))
        ]
        return torch.stack(results).reshape((*entries.shape[:-1], *results[0].shape))

    def check(self, found, expected, *leaves):
        tolerance = 1e-10 if self.variant.dtype == torch.float64 else 5e-5
        close = functools.partial(torch.testing.assert_close, rtol=tolerance, atol=tolerance, equal_nan=True)
        close(found, expected.to(self.variant.dtype) if expected.is_floating_point() else expected)
        if expected.is_floating_point():
            weights, finite = torch.randn(expected.shape), expected.isfinite()
            ours, theirs = (
                torch.autograd.grad(
                    (result * weights)[finite].sum(), (self.x, self.y, *leaves), retain_graph=True
                )
                for result in (found, expected)
            )
            close(ours, theirs)


def or_else(empty, twin, least=1):
    dtype = torch.float64 if isinstance(empty, float) else torch.int64
    return lambda a, *rest: twin(a, *rest) if len(a) >= least else torch.tensor(empty, dtype=dtype)


# The consumer, its options, and its twin.
REDUCTIONS = {
    "sum": ("sum", {}, lambda a, _: a.sum()),
    "mean": ("mean", {}, or_else(NAN, lambda a, _: a.mean())),
    "prod": ("prod", {}, lambda a, _: a.prod()),
    "logsumexp": ("logsumexp", {}, or_else(-INF, lambda a, _: a.logsumexp(0))),
    "amin": ("amin", {}, or_else(INF, lambda a, _: a.amin())),
    "amax": ("amax", {}, or_else(-INF, lambda a, _: a.amax())),
    "argmin": ("argmin", {}, or_else(-1, lambda a, places: places[a.argmin()])),
    "argmax": ("argmax", {}, or_else(-1, lambda a, places: places[a.argmax()])),
    "var": ("var", {}, or_else(NAN, lambda a, _: a.var(), 2)),
    "std": ("std", {"correction": 0}, or_else(NAN, lambda a, _: a.std(correction=0))),
}
COUNTS = {
    "count_nonzero": ("count_nonzero", {}, lambda a, _: (a > 0).sum()),
    "any": ("any", {}, lambda a, _: (a > 0).any()),
    "all": ("all", {}, lambda a, _: (a > 0).all()),
}
WITHOUT_MASKS = {
    "median": ("median", {}, or_else(NAN, lambda a, _: a.median())),
    "quantile": ("quantile", {"q": 0.3}, or_else(NAN, lambda a, _: a.quantile(0.3))),
    "any that traces": ("any", {"predicate": lambda a: a.abs() > 1}, lambda a, _: (a.abs() > 1).any()),
    "all in tiles": ("all", {"predicate": lambda a: a.erf() < 0.5}, lambda a, _: (a.erf() < 0.5).all()),
}
# On either axis and on both with the reference, and along the rows when compiled.
EVERYWHERE = [
    pytest.param(variant, dim, id=f"{name}, dim={dim}")
    for name, variant in (REFERENCE | COMPILED).items()
    for dim in ((-1, -2, None) if name in REFERENCE else (-1,))
]
UNMASKED = [case for case in EVERYWHERE if "mask" not in MASKS[case.values[0].mask][0]]
UNMASKED.append(
    pytest.param(Variant("self", backend="native", dtype=torch.float32), None, id="compiled, whole")
)
variants = pytest.mark.parametrize("variant", (REFERENCE | COMPILED).values(), ids=list(REFERENCE | COMPILED))
WITHOUT_OPTIONS = {name: REFERENCE[name] for name in ("plain", "ragged", "tile function")} | {
    "compiled": COMPILED["compiled"]
}
whole_matrices = pytest.mark.parametrize("variant", WITHOUT_OPTIONS.values(), ids=list(WITHOUT_OPTIONS))


@pytest.mark.parametrize(("variant", "dim"), EVERYWHERE)
@pytest.mark.parametrize("name", [*REDUCTIONS, *COUNTS])
def test_reductions(name, variant, dim):
    twins, (consumer, options, twin) = Twins(variant), (REDUCTIONS | COUNTS)[name]
    matrix = twins.lazy.clamp(min=0) if name in COUNTS else twins.lazy
    twins.check(getattr(matrix, consumer)(dim, **options, **twins.options), twins.along(dim, twin))


@pytest.mark.parametrize(("variant", "dim"), UNMASKED)
@pytest.mark.parametrize("name", WITHOUT_MASKS)
def test_reductions_that_take_no_mask(name, variant, dim):
    twins, (consumer, options, twin) = Twins(variant), WITHOUT_MASKS[name]
    twins.check(getattr(twins.lazy, consumer)(dim=dim, **options, **twins.options), twins.along(dim, twin))


@pytest.mark.parametrize(("variant", "dim"), EVERYWHERE)
def test_weighted_statistics(variant, dim):
    twins = Twins(variant)
    leaf = twins.leaf(N, N) if dim is None else twins.leaf(N)
    weights = leaf.exp()
    given, spread = (tp.as_lazy(weights), weights) if dim is None else (weights, weights.unsqueeze(-3 - dim))

    def mean(a, _, w):
        return (w * a).sum() / w.sum()

    def variance(a, _, w):
        return (w * (a - mean(a, _, w)).square()).sum() / (w.sum() - 0.5 * w.square().sum() / w.sum())

    expected = [twins.along(dim, or_else(NAN, twin), spread.double()) for twin in (mean, variance)]
    twins.check(twins.lazy.weighted_mean(given, dim, **twins.options), expected[0], leaf)
    twins.check(twins.lazy.weighted_var(given, dim, correction=0.5, **twins.options), expected[1], leaf)
    deviation = twins.lazy.weighted_std(given, dim, correction=0.5, **twins.options)
    twins.check(deviation.square(), expected[1], leaf)


@pytest.mark.parametrize(("variant", "dim"), [case for case in EVERYWHERE if case.values[1] is not None])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_min_and_max(variant, dim, largest):
    twins = Twins(variant)
    values, indices = twins.dense.where(twins.keep, -INF if largest else INF).topk(4, dim, largest)
    indices = indices.where(values.isfinite(), -1)
    found = twins.lazy.topk(4, dim, largest, **twins.options)
    twins.check(found.values, values)
    twins.check(found.indices, indices)
    best = (twins.lazy.max if largest else twins.lazy.min)(dim, keepdim=True, **twins.options)
    twins.check(best.values, values.narrow(dim, 0, 1))
    twins.check(best.indices, indices.narrow(dim, 0, 1))


@variants
def test_products(variant):
    twins = Twins(variant)
    matrix, right, left = twins.lazy, twins.leaf(N, 2), twins.leaf(N)
    if "mask" in twins.options:
        matrix = matrix.masked(twins.options["mask"])
    if "exclude_self" in twins.options:
        matrix = matrix.masked(~tp.masks.diagonal())
    dense, wide_right, wide_left = twins.dense * twins.keep, right.double(), left.double()
    twins.check(matrix @ right, dense @ wide_right, right)
    twins.check(left @ matrix, wide_left @ dense, left)
    twins.check(matrix.quadratic(right), wide_right.mT @ dense @ wide_right, right)
    if variant.backend == "reference":
        twins.check(matrix @ left, dense @ wide_left, left)
        twins.check(matrix.bilinear(left, right), wide_left @ dense @ wide_right, left, right)
        twins.check(matrix.bilinear(right, left), wide_right.mT @ dense @ wide_left, left, right)
    rows, columns = torch.tensor([4, -1, 4]), torch.tensor([0, 4, 7, 8])
    twins.check(matrix.to_dense(), dense)
    twins.check(matrix.diagonal(), dense.diagonal(0, -2, -1))
    twins.check(matrix.block(rows, columns), dense[..., rows, :][..., columns])


@variants
def test_softmax(variant):
    twins = Twins(variant)
    values = twins.leaf(N, 2)
    powers = twins.dense.exp() * twins.keep
    weights = powers / powers.sum(-1, keepdim=True).clamp(min=1e-100)
    twins.check(twins.lazy.softmax_matmul(values, **twins.options), weights @ values.double(), values)
    twins.check(twins.lazy.softmax(**twins.options).mT @ values, weights.mT @ values.double(), values)
    if variant.backend == "reference":
        twins.check(twins.lazy.softmax(**twins.options) @ values[:, 0], weights @ values[:, 0], values)


def double_centred(matrix):
    return matrix - matrix.mean(0) - matrix.mean(1, keepdim=True) + matrix.mean()


@whole_matrices
@pytest.mark.parametrize(("center", "normalize"), [(False, False), (True, True)])
def test_frobenius_inner_product(variant, center, normalize):
    twins = Twins(variant)

    def twin(entries, present):
        a = entries[present.any(1)][:, present.any(0)]
        a, b = (double_centred(matrix) if center else matrix for matrix in (a, a.square()))
        return (a * b).sum() / (a.norm() * b.norm() if normalize else 1)

    items = zip(twins.dense.view(-1, N, N), twins.present.expand_as(twins.dense).view(-1, N, N), strict=True)
    expected = torch.stack([twin(*item) for item in items]).view(variant.batch)
    found = twins.lazy.frobenius_inner_product(twins.lazy.square(), center=center, normalize=normalize)
    twins.check(found, expected)


@pytest.mark.parametrize("variant", [REFERENCE["plain"], COMPILED["compiled"]], ids=["reference", "compiled"])
def test_hsic(variant):
    twins = Twins(variant)
    ours = [tp.lazy(z, metric="rbf", gamma=0.3, backend=variant.backend) for z in (twins.x, twins.y)]
    a, b = (torch.exp(-0.3 * (z.double()[:, None] - z).square().sum(-1)) for z in (twins.x, twins.y))
    centring = torch.eye(N, dtype=torch.float64) - 1 / N
    twins.check(ours[0].hsic(ours[1]), (a @ centring @ b @ centring).trace() / (N - 1) ** 2)
    # The closed form of the unbiased estimator, on kernels without their diagonals.
    a, b = a * (OFFSETS != 0), b * (OFFSETS != 0)
    sums = (a @ b).trace() + a.sum() * b.sum() / ((N - 1) * (N - 2)) - 2 * (a @ b).sum() / (N - 2)
    twins.check(ours[0].hsic(ours[1], unbiased=True), sums / (N * (N - 3)))


@whole_matrices
@pytest.mark.parametrize(("normalize", "center"), [(False, False), (True, True), (False, True)])
def test_displacement_and_outer_product(variant, normalize, center):
    twins = Twins(variant)
    kernel, weights = twins.lazy.exp(), twins.dense.exp() * twins.present
    shares = weights / weights.sum(-1, keepdim=True).clamp(min=1e-100)
    steps = twins.y.double()[..., None, :, :] - twins.x[..., :, None, :]
    weights = shares if normalize else weights
    twins.check(kernel.displacement(normalize=normalize), (weights[..., None] * steps).sum(-2))
    steps = steps - center * (shares[..., None] * steps).sum(-2, keepdim=True)
    expected = torch.einsum("...ij,...ija,...ijb->...iab", weights, steps, steps)
    twins.check(kernel.residual_outer_product(normalize=normalize, center=center), expected)


@pytest.mark.parametrize("name", ["sum", "prod", "logsumexp", "var", "amin"])
def test_second_and_forward_derivatives(name):
    torch.manual_seed(0)
    x, y = (torch.randn(4, 2, dtype=torch.float64, requires_grad=True) for _ in range(2))

    def reduced(x, y):
        return tp.lazy(x, y, formula, backend="reference").reduce(name, -1, exclude_self=True)

    assert torch.autograd.gradcheck(reduced, (x, y), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(reduced, (x, y), fast_mode=True)


def test_results_have_the_same_bits_at_any_thread_count():
    torch.manual_seed(0)
    x, y, values = torch.randn(1500, 3, requires_grad=True), torch.randn(1500, 3), torch.randn(1500, 2)
    matrix, mask, before = tp.lazy(x, y, formula), tp.masks.band(700, 300), torch.get_num_threads()

    def results(threads):
        torch.set_num_threads(threads)
        product = matrix @ values
        return [
            product,
            *torch.autograd.grad(product.sum(), x),
            matrix.softmax_matmul(values, mask=mask),
            *matrix.topk(4, mask=mask),
            matrix.var(-1),
            matrix.clamp(min=0).count_nonzero(-1),
        ]

    try:
        torch.testing.assert_close(results(1), results(3), rtol=0, atol=0)
    finally:
        torch.set_num_threads(before)
