"""The library's promises, through its public functions on the GPU back end."""

import math

import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp
from gpu_jobs import DEVICE, normal, run
from torchpairwise import backends
from torchpairwise.backends.gpu import launch, source
from torchpairwise.formula.graph import ROW, Space, apply, operand
from torchpairwise.formula.program import Output, Program, serialize

pytestmark = pytest.mark.usefixtures("launches")


def distances(x, y):
    return (x.double()[:, None] - y.double()).norm(dim=-1)


def assert_same(got, expected):
    assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("features", [3, 9, 40, 130])
def test_distances_and_gradients_far_from_the_origin(features):
    x, y = (normal(20, features, seed=seed) + 30_000 for seed in (0, 1))
    y[:5] = x[:5] + 0.01 * normal(5, features)
    got, exact = tp.compare(x.requires_grad_(), y), distances(x, y)
    assert_close(got.double(), exact, rtol=1e-5, atol=0)
    ours, theirs = (torch.autograd.grad(entries.sum(), x)[0] for entries in (got, exact))
    assert (ours - theirs).norm() <= 1e-4 * theirs.norm()


def test_long_flat_rows_whose_rounding_errors_all_point_one_way():
    x, y = (normal(17, 1, seed=seed).repeat(1, 4200) for seed in (0, 1))
    assert_close(tp.compare(x, y, "linear").double(), x.double() @ y.double().T, rtol=1e-5, atol=0)
    assert_close(tp.compare(x, y, mode="paired").double(), distances(x, y).diagonal(), rtol=1e-5, atol=0)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_norms_neither_overflow_nor_underflow(scale):
    x, y = (normal(18, 16, seed=seed) * scale for seed in (0, 1))
    assert_close(tp.compare(x, y).double(), distances(x, y), rtol=1e-5, atol=0)


def test_the_centre_keeps_offset_data_on_the_matrix_units(monkeypatch):
    """With the guards' branches cut out, only the dot form can give the result."""
    monkeypatch.setattr(launch, "load", launch.Plan)
    monkeypatch.setattr("torchpairwise.backends.gpu.emitter.Emitter.any", staticmethod(lambda _: "False"))
    x, y = (normal(20, 40, seed=seed) + 30_000 for seed in (0, 1))
    y[2], y[4] = math.nan, 1e9
    assert_close(tp.compare(x, y)[:, 5:].double(), distances(x, y[5:]), rtol=1e-5, atol=0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("features", [3, 20])
def test_equal_rows_are_at_zero_and_self_comparison_is_symmetric(metric, features):
    x = normal(70, features)
    within = tp.compare(x, None, metric)
    assert_same(within, within.T)
    equal = tp.compare(x.requires_grad_(), x.detach().T.contiguous().T, metric).diagonal()
    assert not within.diagonal().any() and not equal.any()
    assert not torch.autograd.grad(equal.sum(), x)[0].any()


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "linear"])
def test_nan_stays_in_its_row_and_column(metric):
    x, y = normal(18, 17), normal(19, 17, seed=1)
    x[17, 3] = y[18, 0] = math.nan
    expected = x.isnan().any(-1)[:, None] | y.isnan().any(-1)
    assert_same(tp.compare(x, y, metric).isnan(), expected)
    assert_same(tp.compare(x, y[1:], metric, mode="paired").isnan(), expected[:, 0])


def test_infinities_pass_through_matrix_products():
    x, y, values = normal(18, 17), normal(19, 17, seed=1), normal(19, 33, seed=2)
    x[2, 3], values[18, 32], values[18, 0] = math.inf, math.inf, math.nan
    assert_close(tp.compare(x, y, "linear"), (x.double() @ y.double().T).float())
    x[2, 3] = 0
    below = torch.arange(19, device=DEVICE) <= torch.arange(18, device=DEVICE)[:, None] + 1
    terms = torch.where(below[..., None], distances(x, y)[..., None] * values, 0)
    assert_close(
        tp.lazy(x, y).masked(tp.masks.causal(1)) @ values,
        terms.sum(1).float(),
        rtol=1e-5,
        atol=1e-4,
        equal_nan=True,
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_searches_agree_to_the_bit_whatever_the_other_queries(metric):
    x, y = normal(18, 17), normal(40, 17, seed=1)
    values, indices = tp.knn(x, y, 3, metric)
    assert_same(tuple(tp.knn(x[7:8], y, 3, metric)), (values[7:8], indices[7:8]))
    edge = values[7, 2]
    for radius, count in ((edge, 3), (edge.nextafter(edge - 1), 2)):
        assert tp.radius_count(x, y, radius=radius.item(), metric=metric)[7] == count
    graph = tp.radius_graph(x, y, radius=edge.item(), metric=metric).to_dense()
    assert_same(graph[7, indices[7]], values[7])


def test_parameters_keep_float64_precision():
    x = normal(3, 2, dtype=torch.float64)
    assert_close(tp.compare(x, x, "rbf", gamma=0.1), (-0.1 * distances(x, x) ** 2).exp(), rtol=1e-13, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_accumulate_in_float32(dtype):
    x = torch.ones(17, 2100, dtype=dtype, device=DEVICE)
    assert_same(tp.compare(x, x / 4, "linear"), torch.full((17, 17), 525, dtype=dtype, device=DEVICE))


def test_offsets_beyond_32_bits():
    # Only the pages that are touched take memory.
    room = torch.empty(2**31 + 64, dtype=torch.uint8, device=DEVICE)
    for strides in ((2**29, 1), (1, 2**29)):
        x = room.as_strided((5, 5), strides).copy_(normal(5, 5).abs() * 9)
        assert_close(tp.compare(x, x.contiguous()).double(), distances(x, x), rtol=1e-5, atol=0)


def test_second_derivatives():
    x, y = (normal(3, 5, seed=seed, dtype=torch.float64).requires_grad_() for seed in (0, 1))
    gamma = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(
        lambda x, y, gamma: tp.lazy(x, y, "rbf", gamma=gamma).logsumexp(-1), (x, y, gamma), fast_mode=True
    )


def test_a_message_is_raised_but_never_written_into_a_kernel(monkeypatch):
    message, texts, function = '"""\n) + no_such_name # {x}', [], source._function
    monkeypatch.setattr(source, "_function", lambda *parts: texts.append(parts[1]) or function(*parts))
    x = operand(0, Space(ROW))
    checked = apply("require", x, x > 0, attribute=message)
    text = serialize(Program((Space(ROW),), (Output(checked),), "rows", ROW))
    assert_same(run(text, [torch.ones(3)]), [torch.ones(3)])
    with pytest.raises(ValueError) as raised:
        run(text, [torch.tensor([1.0, -1.0])])
    assert str(raised.value) == message
    assert texts and not any("no_such_name" in text for text in texts)


def test_a_domain_check_raises_or_gives_nan_under_capture(monkeypatch):
    p = normal(3, 5).abs()
    with pytest.raises(ValueError, match="negative"):
        tp.compare(p, -p, "hellinger")
    monkeypatch.setattr(launch, "is_capturing", lambda _: True)
    assert tp.compare(p, -p, "hellinger").isnan().all()
    assert not tp.compare(p, p, "hellinger").isnan().any()


def test_cpu_tensors_are_refused_outside_the_interpreter(monkeypatch):
    tp.compare(normal(2, 2))
    monkeypatch.setattr(launch, "is_interpreted", lambda: False)
    with tp.backend(backends.TRITON), pytest.raises(ValueError, match="TRITON_INTERPRET"):
        tp.compare(torch.ones(2, 2))
