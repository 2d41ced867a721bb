"""A repeated call skips its checks and derivations, and nothing that they depend on may go stale."""

import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import torchpairwise as tp
from catalog_cases import MAIN_CASES
from torchpairwise import backends
from torchpairwise.backends.cpu import launch
from torchpairwise.dispatch import replay

F64 = torch.float64


@pytest.fixture(autouse=True)
def _afresh():
    torch.manual_seed(0)
    replay.forget()


@pytest.fixture
def derived(monkeypatch):
    """The programs that calls work out, as no replay does."""
    texts, prepare = [], backends.prepare
    monkeypatch.setattr(backends, "prepare", lambda text, *rest: texts.append(text) or prepare(text, *rest))
    return texts


def warm(function, *arguments, **options):
    for _ in range(3):
        result = function(*arguments, **options)
    return result


def draw(dtype=torch.float32):
    return torch.rand(5, 3, dtype=dtype), torch.rand(5, 3, dtype=dtype)


def distances(x, y):
    return (x[..., None, :] - y[..., None, :, :]).norm(dim=-1)


def gaussian(x, y, gamma):
    return torch.exp(-gamma * distances(x, y).square())


def nearest(entries, largest=False):
    return entries.topk(2, largest=largest).values


# Each of our calls beside the same in PyTorch.
CALLS = {
    "function": (tp.euclidean_distances, distances),
    "operator": (torch.ops.torchpairwise.euclidean_distances, distances),
    "self": (lambda x, y: tp.compare(x) + y.sum(), lambda x, y: torch.cdist(x, x) + y.sum()),
    "paired": (tp.paired_distances, lambda x, y: (x - y).norm(dim=-1)),
    "single": (tp.single_comparison, lambda x, y: (x - y).norm(dim=-1)),
    "condensed": (lambda x, y: tp.pdist(x * y), lambda x, y: torch.pdist(x * y)),
    "tensor option": (lambda x, y: tp.rbf_kernel(x, y, y[0, 0]), lambda x, y: gaussian(x, y, y[0, 0])),
    "dense": (lambda x, y: tp.lazy(x, y).to_dense(), distances),
    "product": (lambda x, y: tp.lazy(x, y) @ y, lambda x, y: distances(x, y) @ y),
    "mean": (lambda x, y: tp.lazy(x, y).mean(keepdim=True), lambda x, y: distances(x, y).mean().view(1, 1)),
    "logsumexp": (lambda x, y: tp.lazy(x, y).logsumexp(-2), lambda x, y: distances(x, y).logsumexp(-2)),
    "attention": (lambda x, y: tp.lazy(x, y).softmax_matmul(y), lambda x, y: distances(x, y).softmax(-1) @ y),
    "topk": (lambda x, y: tp.lazy(x, y).topk(2, -2).values, lambda x, y: distances(x, y).topk(2, -2).values),
    "min": (lambda x, y: tp.lazy(x, y).min(-1).values, lambda x, y: distances(x, y).min(-1).values),
    "knn": (lambda x, y: tp.knn(x, y, 2).distances, lambda x, y: nearest(distances(x, y))),
    "most alike": (lambda x, y: tp.knn(x, y, 2, "linear")[0], lambda x, y: nearest(x @ y.T, True)),
    "count": (lambda x, y: tp.radius_count(x, y, radius=0.6), lambda x, y: (distances(x, y) <= 0.6).sum(-1)),
}


def with_gradients(function, x, y, wanted):
    x, y = (side.detach().requires_grad_(wanted) for side in (x, y))
    result = function(x, y)
    return [result, *(torch.autograd.grad(result.sin().sum(), (x, y)) if result.requires_grad else ())]


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_a_replay_works_on_the_new_tensors(name, wanted, derived):
    for turn in range(4):
        derived.clear()
        x, y = draw()
        assert_close(*(with_gradients(function, x, y, wanted) for function in CALLS[name]))
        assert bool(derived) == (turn < 2)


@pytest.mark.parametrize("case", MAIN_CASES, ids=lambda case: case.entry.key)
def test_every_metric_is_replayed(case, derived):
    x, y, options = case.draw((3,), (4,), features=5, smooth=True)
    with tp.backend("reference"):
        expected = tp.compare(x, y, case.entry.name, **options)
        warm(tp.compare, x.flip(0), y.flip(0), case.entry.name, **options)
        derived.clear()
        assert_close(tp.compare(x, y, case.entry.name, **options), expected, rtol=0, atol=0, equal_nan=True)
    assert not derived


def test_tensors_that_differ_in_anything_but_values():
    x, y = draw()
    others = [
        y.double(),
        y[:4],
        y.T.contiguous().T,
        torch.rand(5, 6)[:, :3],
        y[:1].expand(5, 3),
        torch.complex(y, y).conj().imag,
        torch._efficientzerotensor(5, 3),
        torch.nn.Parameter(y),
        x,
    ]
    for other in others * 2:
        warm(tp.knn, x, y, 2)
        assert_close(warm(tp.knn, x, other, 2).distances, nearest(distances(x, other)))
        assert warm(tp.knn, x, other, 2).distances.requires_grad == other.requires_grad
    assert tp.knn(x.to("meta"), y.to("meta"), 2).indices.is_meta
    assert warm(tp.lazy, x, x).is_symmetric and not tp.lazy(x, y).is_symmetric


def test_numbers_are_read_and_checked_at_every_call():
    x, y = draw()
    for gamma in (0.3, 0.7, 0.3):
        assert_close(warm(tp.rbf_kernel, x, y, gamma), gaussian(x, y, gamma))
        assert_close(warm((tp.lazy(x, y) * gamma).to_dense), distances(x, y) * gamma)
    for _ in range(3):
        with pytest.raises(ValueError, match="gamma must be"):
            tp.rbf_kernel(x, y, -0.3)
    warm(tp.knn, x, y, 1)
    with pytest.raises(TypeError, match="k must be an integer"):
        tp.knn(x, y, True)


def test_a_tensor_that_is_read_as_a_number():
    x, y = draw()
    for value in (0.5, 0.5, 0.5, 0.9):
        radius = torch.tensor(value)
        assert_close(tp.radius_count(x, y, radius=radius), (distances(x, y) <= value).sum(-1))
        counts = tp.radius_count(x, y, radius=radius, metric="rbf", gamma=radius)
        assert_close(counts, (gaussian(x, y, value) >= value).sum(-1))
    assert [tp.knn(x, y, torch.tensor(k)).indices.shape[-1] for k in (1, 1, 1, 2)] == [1, 1, 1, 2]


def test_conditions_on_values_are_still_checked():
    x, y = draw()
    warm(tp.rbf_kernel, x, y, torch.tensor(0.5))
    with pytest.raises(ValueError, match="gamma must be"):
        tp.rbf_kernel(x, y, torch.tensor(-0.5))


def test_a_lazy_matrix_follows_changes_to_its_inputs():
    x, y, values = torch.rand(3, 3), torch.rand(3, 3), torch.rand(3)
    matrix = warm(tp.lazy, x, y)
    for change in (
        lambda: x.mul_(2),
        x.t_,
        lambda: setattr(y, "data", torch.rand(3, 6)[:, ::2]),
        x.requires_grad_,
    ):
        warm(matrix.matmul, values)
        change()
        assert_close(matrix @ values, distances(x, y) @ values)
    assert (matrix @ values).requires_grad
    y.resize_(2, 3)
    with pytest.raises(ValueError, match="disagree"):
        matrix @ values


def test_masks_padding_and_closures_are_never_reused():
    (x, y), scale = draw(), 0.0
    for scale in (0.3, 0.3, 0.3, 0.7):
        mask, length = torch.rand(5, 5) < 0.5, torch.randint(1, 6, ())
        assert_close(tp.lazy(x, y).sum(-1, mask=mask), (distances(x, y) * mask).sum(-1))
        assert_close(tp.lazy(x, y, x2_lengths=length).sum(-1), distances(x, y[:length]).sum(-1))
        matrix = tp.lazy(x, y, lambda a, b: (a - b).norm() * scale)  # noqa: B023
        assert_close(matrix.sum(-1), scale * distances(x, y).sum(-1))


def test_the_settings_of_the_thread(monkeypatch):
    x, y = draw()
    whole, half = (x * 9).int(), x.bfloat16()
    assert warm(tp.compare, half).dtype == torch.bfloat16 and warm(tp.compare, whole).dtype == torch.float32
    with torch.autocast("cpu"):
        assert tp.compare(half).dtype == torch.float32
    torch.set_default_dtype(F64)
    try:
        assert tp.compare(whole).dtype == F64
    finally:
        torch.set_default_dtype(torch.float32)
    assert warm(tp.compare, x.requires_grad_(), y).requires_grad
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert not warm(tp.compare, x, y).requires_grad
    assert tp.compare(x, y).requires_grad
    monkeypatch.setattr(backends.reference, "run", lambda *_: [torch.tensor(7.0)])
    with tp.backend("reference"):
        assert tp.compare(x, y) == 7


def test_modes_subclasses_and_overrides_see_a_repeated_call():
    (x, y), seen = draw(), []

    def note(_, function, types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*args, **(kwargs or {}))

    class Tagged(torch.Tensor):
        pass

    modes = (
        (
            type("Dispatching", (TorchDispatchMode,), {"__torch_dispatch__": note}),
            "torchpairwise._evaluate.default",
        ),
        (type("Calling", (TorchFunctionMode,), {"__torch_function__": note}), "is_floating_point"),
    )
    for mode, expected in modes:
        warm(tp.knn, x, y)
        with mode():
            tp.knn(x, y)
        assert any(expected in name for name in seen)
    warm(tp.euclidean_distances, x, y)
    assert type(tp.euclidean_distances(x.as_subclass(Tagged), y)) is Tagged
    with torch.library._scoped_library("torchpairwise", "IMPL") as library:
        library.impl("euclidean_distances", lambda x1, x2=None: x1.new_full((), 7), "CPU")
        assert tp.euclidean_distances(x, y) == tp.compare(x, y) == 7


@pytest.mark.parametrize("name", ["function", "logsumexp", "knn"])
def test_transforms_of_a_repeated_call(name):
    (ours, theirs), (x, y) = CALLS[name], draw(F64)
    with tp.backend("reference"):
        warm(ours, x, y)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, y)
            assert_close(*(forward_ad.unpack_dual(warm(f, dual, y)).tangent for f in (ours, theirs)))
        assert_close(*(torch.vmap(f, (0, None))(torch.stack([x, 2 * x]), y) for f in (ours, theirs)))
        torch.compiler.reset()
        assert_close(torch.compile(ours, backend="eager", fullgraph=True)(x, y), theirs(x, y))
        assert torch.autograd.gradgradcheck(ours, (x.requires_grad_(), y.requires_grad_()), fast_mode=True)


def test_a_search_gives_infinite_and_missing_entries_their_values():
    x, y = draw()
    y[0], y[1] = math.inf, math.nan
    expected = distances(x, y).sort().values
    assert_close(warm(tp.knn, x.requires_grad_(), y, 5).distances, expected, equal_nan=True)


def test_nothing_keeps_a_tensor_and_little_is_kept(monkeypatch):
    monkeypatch.setattr(replay, "MOST_REPLAYS", 5)
    gc.disable()
    try:
        for rows in range(1, 9):
            x, y = torch.rand(rows, 3, requires_grad=True), torch.rand(5, 3)
            warm(lambda x, y: (tp.lazy(x, y) @ y).sum().backward(), x, y)
            held = [weakref.ref(tensor) for tensor in (x, y, x.grad)]
            del x, y
            assert all(reference() is None for reference in held) and len(replay._replays) <= 5
    finally:
        gc.enable()


def test_threads_share_replays_and_workspaces(monkeypatch):
    monkeypatch.setattr(replay, "MOST_REPLAYS", 4)

    def is_right(turn):
        x, y = torch.rand(200 + turn % 3, 3), torch.rand(300, 3)
        return torch.allclose(tp.lazy(x, y) @ y, distances(x, y) @ y)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(200)))


def test_a_call_between_the_slices_of_another(monkeypatch):
    """As from a signal handler."""
    x, y, inner = torch.rand(100, 3), torch.rand(600, 3), []

    def interrupt(_):
        with monkeypatch.context() as patch:
            patch.setattr(launch, "share_done", lambda _: 0)
            inner.append(tp.lazy(y, x) @ x)
        return 0

    monkeypatch.setattr(launch, "FIRST_BUDGET", 1)
    monkeypatch.setattr(launch, "share_done", interrupt)
    launch.forget()
    outer = warm(lambda: tp.lazy(x, y) @ y)
    launch.forget()
    assert_close((outer, inner[-1]), (distances(x, y) @ y, distances(y, x) @ x))
