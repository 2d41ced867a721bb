"""Lazy matrices and searches under `torch.compile` and `torch.func`."""

import pytest
import torch

import torchpairwise as tp

LABELS = torch.arange(8) % 3


def lorentzian(x, y):
    return (x - y).abs().log1p().sum()


def composed(x, y, v):
    kernel = 0.7 * tp.lazy(x, metric="rbf", gamma=0.4) + torch.exp(-tp.lazy(x, y))
    return (kernel + 0.1 * tp.eye_like(kernel) + tp.diag_embed(v[:, 0])) @ v


CALLS = {
    "product": lambda x, y, v: tp.lazy(x, y, "rbf", gamma=0.4) @ v,
    "left product": lambda x, y, v: v.mT @ tp.lazy(x, y, "rbf", gamma=0.4),
    "formula": lambda x, y, v: tp.lazy(x, y, lorentzian) @ v,
    "knn": lambda x, y, v: tp.knn(x, y, 3).distances,
    "filtered knn": lambda x, y, v: tp.knn(x, k=2, mask=tp.masks.different_group(LABELS), max_distance=9.5)[
        0
    ],
    "ragged knn": lambda x, y, v: tp.knn(x, y, 2, x2_lengths=torch.tensor(5)).distances,
    "radius count": lambda x, y, v: tp.radius_count(x, y, radius=1.5) * x[:, 0],
    "composed": composed,
    "attention": lambda x, y, v: tp.lazy(x, y, "linear").softmax_matmul(v, mask=tp.masks.causal()),
    "logsumexp": lambda x, y, v: (-tp.lazy(x, y)).logsumexp(),
    "std": lambda x, y, v: tp.lazy(x, y).std(-2, exclude_self=True),
    "min": lambda x, y, v: tp.lazy(x, y).min(),
    "median": lambda x, y, v: tp.lazy(x, y).median(exclude_self=True),
    "weighted mean": lambda x, y, v: tp.lazy(x, y).weighted_mean(v[:, 0].exp()),
    "linear maps": lambda x, y, v: (tp.lazy(x, y).centered().matmul(tp.lazy(y, x).softmax()) * 2).mT @ v,
    "tensor operands": lambda x, y, v: (v[0, 0] - tp.lazy(x, y) * v[0, 1] / x.sum()).sum(-1),
    "displacement": lambda x, y, v: tp.lazy(x, y, "rbf").displacement(normalize=True),
}


def inputs(*batch):
    torch.manual_seed(0)
    return torch.randn(*batch, 8, 3, requires_grad=True), torch.randn(8, 3), torch.randn(8, 2)


@pytest.mark.parametrize("name", CALLS)
def test_compiles_as_one_graph(name):
    torch.compiler.reset()
    call, (x, y, v) = CALLS[name], inputs()
    with tp.backend("native" if name in ("product", "formula", "knn") else "reference"):
        results = [f(x, y, v) for f in (torch.compile(call, fullgraph=True, backend="aot_eager"), call)]
        torch.testing.assert_close(*[(result, *torch.autograd.grad(result.sum(), x)) for result in results])


def test_compiled_products_keep_the_order_of_their_operands():
    torch.compiler.reset()
    x, y, _ = inputs()
    matrix, square = tp.lazy(x.detach(), y, backend="reference"), torch.randn(8, 8)
    compiled = torch.compile(lambda v: (matrix @ v, v @ matrix), fullgraph=True, backend="eager")
    dense = torch.cdist(x.detach(), y)
    torch.testing.assert_close(compiled(square), (dense @ square, square @ dense))


@pytest.mark.parametrize("name", ["product", "knn"])
def test_compiles_with_dynamic_sizes(name):
    torch.compiler.reset()
    compiled = torch.compile(CALLS[name], fullgraph=True, dynamic=True, backend="aot_eager")
    x, y, v = inputs()
    for size in (7, 5):
        arguments = x.detach()[: size - 1], y[:size], v[:size]
        torch.testing.assert_close(compiled(*arguments), CALLS[name](*arguments))


def test_compiles_again_when_plain_numbers_change():
    def call(x, y, scale, k):
        matrix = (tp.lazy(x, y, "rbf", gamma=scale) * scale) ** scale
        near = tp.knn(x.half(), y.half(), k, max_distance=9 * scale, mask=tp.masks.band(k, k))
        return matrix.sum(-1), near.indices, tp.radius_count(x, y, radius=3 * scale)

    torch.compiler.reset()
    compiled, (x, y, _) = torch.compile(call, fullgraph=True, backend="eager"), inputs()
    with tp.backend("reference"):
        for numbers in ((0.3, 2), (0.4, 3), (0.7, 4)):
            torch.testing.assert_close(compiled(x, y, *numbers), call(x, y, *numbers))


@pytest.mark.parametrize("name", CALLS)
def test_per_sample_gradients(name):
    x, y, v = inputs(2)
    gradient = torch.func.grad(lambda points: CALLS[name](points, y, v).sum())
    with tp.backend("reference"):
        expected = [torch.autograd.grad(CALLS[name](item, y, v).sum(), item)[0] for item in x]
        torch.testing.assert_close(torch.vmap(gradient)(x), torch.stack(expected))
