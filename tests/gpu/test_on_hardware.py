"""What the interpreter cannot show: streams, graphs, memory, races and the matrix units' own rounding."""

import pytest
import torch
from torch.testing import assert_close

import torchpairwise as tp
from gpu_jobs import normal

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    pytest.mark.usefixtures("launches"),
]

CALLS = {
    "dense": lambda x, y: tp.compare(x, y),
    "product": lambda x, y: tp.lazy(x, y, "rbf") @ y,
    "logsumexp": lambda x, y: tp.lazy(x, y, "sqeuclidean").logsumexp(-1),
    "nearest": lambda x, y: tp.knn(x, y, 20)[0],
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def samples(seed=0):
    return normal(1000, 40, seed=seed), normal(5003, 40, seed=seed + 1)


@every_call
def test_many_tiles_match_float64_and_repeat_to_the_bit(call):
    x, y = samples()
    with tp.backend("reference"):
        expected = call(x.double(), y.double())
    got = call(x, y)
    assert (got - expected).abs().max() <= 1e-5 * expected.abs().max()
    assert all(torch.equal(call(x, y), got) for _ in range(5))


@every_call
def test_a_call_never_waits_for_the_device(call):
    x, y = samples()
    call(x, y)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert call(x, y).is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


@every_call
def test_a_graph_replays_on_new_values(call):
    """Capture happens on a side stream, and fails if a kernel goes to another."""
    (x, y), graph = samples(), torch.cuda.CUDAGraph()
    call(x, y)
    with torch.cuda.graph(graph):
        result = call(x, y)
    x.copy_(samples(seed=5)[0])
    graph.replay()
    assert torch.equal(result, call(x, y))


@pytest.mark.parametrize("features", [16, 64, 128, 2048, 5000])
def test_the_dot_form_keeps_float32_accuracy(features):
    """Rows at every angle, flat ones too, so that some pairs only just pass the guard."""
    shared = normal(1, features, seed=2) * torch.linspace(-3, 3, 200, device="cuda")[:, None]
    for width in (features, 1):
        x, y = (normal(200, width, seed=seed) + shared for seed in (0, 1))
        exact = (x.double()[:, None] - y.double()).square().sum(-1)
        assert_close(tp.compare(x, y, "sqeuclidean").double(), exact, rtol=1e-5, atol=0)


def test_streamed_work_takes_linear_memory():
    x = normal(100_000, 8).requires_grad_()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    tp.lazy(x, x, "rbf").sum().backward()
    assert torch.cuda.max_memory_allocated() - before <= 40 * x.nbytes


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_tensors_on_a_device_that_is_not_current():
    x, y = samples()
    assert_close(tp.compare(x.to(1), y.to(1)), tp.compare(x, y).to(1))
