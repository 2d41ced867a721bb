"""A search gives a pair the same bits, whether a tile computed it or it came alone."""

import pytest
import torch

import torchpairwise as tp
from engine_jobs import COMPILED, every_compiled
from torchpairwise import backends
from torchpairwise.backends import Settings
from torchpairwise.formula.graph import COLUMN, ROW, Space, constant, fold, operand
from torchpairwise.formula.program import Output, Program, serialize

SPACES = (Space(ROW, 0), Space(COLUMN, 0))
X, Y = (operand(*pair) for pair in enumerate(SPACES))
CASES = [
    (fold("sum", X * Y, 0), torch.float32, (16, 21, 300)),
    (fold("sum", (X - Y) ** 2, 0), torch.float64, (17, 126)),
    (fold("sum", X * Y, 0), torch.float32, (2049, 3333)),
]


@every_compiled
@pytest.mark.parametrize("turn", range(2))
def test_every_route_sorts_the_same_values(turn, backend):
    entry, dtype, lengths = CASES[(turn + COMPILED.index(backend)) % len(CASES)]
    text = serialize(Program(SPACES, (Output(entry), Output(constant(1))), keep=ROW, reduction="smallest"))

    def search(x, y, k):
        return backends.run(text, [x, y], (), Settings(dtype, k, backend))

    torch.manual_seed(turn)
    for d in lengths:
        x, y = (1000 + torch.randn(rows, d, dtype=dtype) for rows in (33, 130))
        values, indices = (
            torch.cat(found) for found in zip(*(search(row, y, 130) for row in x[:31, None]), strict=True)
        )
        in_tiles = [found[:31] for found in search(x, y, 130)]
        torch.testing.assert_close(in_tiles, [values, indices], rtol=0, atol=0)
        of_few_columns = [found[indices < 27].view(31, 27)[:, :20] for found in (values, indices)]
        torch.testing.assert_close(search(x[:31], y[:27], 20), of_few_columns, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("metric", "d"),
    [
        ("jensenshannon", 18),
        ("chebyshev", 9),
        ("manhattan", 9),
        ("manhattan", 2),
        ("laplacian", 130),
        ("linear", 9),
        ("rbf", 130),
    ],
)
def test_one_query_finds_what_it_finds_among_many(metric, d):
    torch.manual_seed(d)
    x, y = torch.rand(20, d), torch.rand(300, d)
    y[::9] = x[0]
    mask = torch.rand(20, 300) < 0.8
    values, indices = tp.knn(x, y, 120, metric, mask=mask)
    for row in range(3):
        alone = tp.knn(x[row, None], y, 120, metric, mask=mask[row, None])
        torch.testing.assert_close(tuple(alone), (values[row, None], indices[row, None]), rtol=0, atol=0)
        edge = values[row, 44].item()
        count = tp.radius_count(x[row, None], y, radius=edge, metric=metric, mask=mask[row, None])
        assert count.item() == 44 + (values[row, 44:] == edge).sum()
