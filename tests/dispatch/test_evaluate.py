"""The private operator under PyTorch's transforms, and users' own formulas on top of it."""

import itertools

import pytest
import torch
from torch.autograd.functional import hessian, jacobian
from torch.func import jacfwd, jacrev

import torchpairwise as tp
from engine_jobs import Shape, assert_near, both_backends, job_for
from torchpairwise.backends import reference
from torchpairwise.backends.cpu import launch, plan
from torchpairwise.dispatch import evaluate, replay

F64 = torch.float64
OPERATOR = torch.ops.torchpairwise._evaluate.default


def smooth(x, y, w, pair):
    return torch.exp(-(w * (x - y).square()).sum() / (1 + x @ x + y @ y)) * pair


def small_job(consumer, formula=smooth, batches=((),) * 4):
    job = job_for(consumer, Shape(3, 4, 2, extra=2, listed=5, batches=batches), F64, formula=formula)
    return job._replace(tensors=[tensor.clone() for tensor in job.tensors])


def as_function(job, backend="reference"):
    return lambda *tensors: evaluate(job.text, tensors, job.numbers, job.settings(F64, backend))


def samples(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=F64)


@pytest.mark.parametrize("consumer", ["dense", "condensed", "product", "exponential", "listed", "smallest"])
def test_opcheck(consumer):
    job = small_job(consumer, batches=((2,), (), (), ()))
    tensors = [t.requires_grad_(t.is_floating_point() and consumer != "smallest") for t in job.tensors]
    outcome = torch.library.opcheck(
        OPERATOR, (job.text, tensors, list(job.numbers), *job.settings(F64, "auto"))
    )
    assert set(outcome.values()) == {"SUCCESS"}


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([jacrev, jacfwd], repeat=2)))
@pytest.mark.parametrize(
    ("consumer", "backend"),
    [
        ("row_sums", "native"),
        *((name, "reference") for name in ("product", "condensed", "listed", "exponential")),
    ],
)
def test_all_four_second_order_compositions(consumer, backend, outer, inner):
    job = small_job(consumer)
    fixed = job.tensors[: 2 * (consumer == "listed")]
    moving = job.tensors[len(fixed) :]
    places = tuple(range(len(moving)))

    def total(function):
        def scalar(*tensors):
            found = function(*fixed, *tensors)
            return (
                (found[-1] * found[0].exp()[:, None] if consumer == "exponential" else found[0]).sin().sum()
            )

        return scalar

    expected = hessian(total(job.oracle), tuple(moving))
    torch.testing.assert_close(
        outer(inner(total(as_function(job, backend)), places), places)(*moving), expected
    )


@both_backends
@pytest.mark.parametrize("consumer", ["product", "listed", "smallest"])
def test_vmap_over_each_operand(consumer, backend):
    job = small_job(consumer, batches=((2,), (), (), ()))
    function = as_function(job, backend)
    for place, tensor in enumerate(job.tensors):
        members = [tensor, tensor.flip(-1), tensor.roll(1, -1)]
        before, after = job.tensors[:place], job.tensors[place + 1 :]
        dims = (*[None] * place, -1, *[None] * len(after))
        got = torch.vmap(function, dims)(*before, torch.stack(members, -1), *after)
        one_by_one = zip(*(function(*before, member, *after) for member in members), strict=True)
        torch.testing.assert_close(got, [torch.stack(results) for results in one_by_one])


def test_gradcheck():
    job = small_job("row_sums")
    inputs = [tensor.requires_grad_() for tensor in job.tensors]

    def function(*tensors):
        return tuple(as_function(job)(*tensors))

    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_vectorized_jacobians_and_hessians():
    job = small_job("row_sums")
    for derivative, reduce in ((jacobian, torch.sin), (hessian, torch.linalg.norm)):
        got, expected = (
            derivative(lambda *t, f=f, reduce=reduce: reduce(f(*t)[0]), tuple(job.tensors), vectorize=True)
            for f in (as_function(job), job.oracle)
        )
        torch.testing.assert_close(got, expected)


def test_views_whose_values_are_not_in_their_memory():
    job = small_job("dense")
    x, y, *rest = job.tensors
    negated = torch.complex(x, x).conj().imag
    zeros = torch._efficientzerotensor(y.shape, dtype=F64)
    for given, plain in (((negated, y), (-x, y)), ((x, zeros), (x, 0 * y))):
        torch.testing.assert_close(as_function(job, "native")(*given, *rest), job.oracle(*plain, *rest))


def test_meta_tensors_and_a_default_device():
    job = small_job("smallest")
    shapes = [(t.shape, t.dtype, t.is_meta) for t in as_function(job)(*(t.to("meta") for t in job.tensors))]
    assert shapes == [((3, 2), F64, True), ((3, 2), torch.int64, True)]
    expected = job.run(F64, "reference")
    with torch.device("meta"):
        got = as_function(job, "native")(*job.tensors)
    torch.testing.assert_close(got, expected)


def test_changing_a_result_before_backward_does_not_change_its_gradient():
    x, y = samples(20, 17).requires_grad_(), samples(30, 17, seed=1)
    totals = [distances.mul_(3).sum() for distances in (tp.compare(x, y), (x[:, None] - y).norm(dim=-1) + 0)]
    torch.testing.assert_close(*(torch.autograd.grad(total, x) for total in totals))


def test_changing_an_input_before_backward_is_noticed():
    x, y = samples(3, 2).requires_grad_(), samples(4, 2)
    total = tp.lazy(x, y).sum()
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.parametrize(
    ("backend", "expected"), [("auto", launch), ("native", launch), ("reference", reference)]
)
def test_the_chosen_backend_also_runs_the_backward_pass(backend, expected, monkeypatch):
    ran = []
    for module, name in ((launch, "prepare"), (reference, "run")):
        run = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, m=module, run=run: ran.append(m) or run(*a))
    replay.forget()
    x = samples(3, 2).requires_grad_()
    with tp.backend(backend):
        total = tp.compare(x, samples(4, 2), "manhattan").sum()
    total.backward()
    assert ran == [expected] * 2


def lorentzian(scale, weights):
    return lambda x, y: (weights * ((x - y) * scale).abs().log1p()).sum()


def by_broadcasting(x, y, scale, weights):
    return (weights * ((x[:, None] - y) * scale).abs().log1p()).sum(-1)


def test_the_numbers_of_a_closure_change_without_compiling(monkeypatch):
    x, y = samples(20, 7), samples(30, 7, seed=1)
    tp.compare(x, y, lorentzian(0.7, samples(7)))
    monkeypatch.setattr(plan, "object_code", lambda *_: pytest.fail("compiled again"))
    for seed, scale in enumerate((0.3, 1e-3, 12345, -7.25)):
        x, weights = samples(20 + seed, 7), samples(7, seed=seed)
        assert_near(
            tp.compare(x, y, lorentzian(scale, weights)), by_broadcasting(x, y, scale, weights), 1e-12
        )


def test_one_function_follows_the_variables_that_it_captures():
    x, y, scale, weights = samples(20, 7), samples(30, 7, seed=1), None, samples(7)

    def function(x, y):
        return lorentzian(scale, weights)(x, y)

    for scale in (0.7, 1, 2, 0, 0.3):
        weights.mul_(2)
        assert_near(tp.compare(x, y, function), by_broadcasting(x, y, scale, weights), 1e-12)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_users_formula_under_torch_compile(dynamic):
    def ours(x, y, scale, weights):
        return tp.compare(x, y, lorentzian(scale, weights))

    torch.compiler.reset()
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    for rows, scale in ((20, 0.7), (21, 0.3), (22, 0.9)):
        x, y, weights = (t.requires_grad_() for t in (samples(rows, 7), samples(30, 7, seed=1), samples(7)))
        got, expected = compiled(x, y, scale, weights), by_broadcasting(x, y, scale, weights)
        torch.testing.assert_close(got, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(t.sin().sum(), (x, y, weights)) for t in (got, expected))
        )


def test_many_spellings_under_torch_compile():
    weights = samples(7)

    def function(x, y):
        chosen = torch.where((x < y) & (x > 0), weights * x, y).where(y > -1, x)
        return torch.exp(-torch.linalg.norm(chosen)) + x[-1] * y.var() + (weights + x).dot(y) / len(x)

    x, y = samples(4, 7), samples(5, 7, seed=1)
    expected = torch.vmap(torch.vmap(function, (None, 0)), (0, None))(x, y)
    torch.compiler.reset()
    compiled = torch.compile(lambda x, y: tp.compare(x, y, function), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(x, y), expected)


@pytest.mark.filterwarnings("ignore:Dynamo does not know")
def test_a_spelling_that_dynamo_cannot_follow_breaks_the_graph_and_stays_right():
    x, y = samples(4, 7), samples(5, 7, seed=1)
    torch.compiler.reset()
    compiled = torch.compile(lambda x, y: tp.compare(x, y, lambda a, b: (a @ b).tanh()), backend="aot_eager")
    torch.testing.assert_close(compiled(x, y), (x @ y.T).tanh())
