import inspect
import runpy
from pathlib import Path

import pytest
import torch

import torchpairwise as tp


def test_the_generated_files_are_current():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "generate_catalog.py"))
    stale = [path.name for path, text in generator["generated"]().items() if path.read_text("utf-8") != text]
    assert not stale, "run python tools/generate_catalog.py"


def test_every_listed_comparison_is_an_exported_function_with_its_parameters():
    for info in tp.list_comparisons(family="vector"):
        function = getattr(tp, info.name)
        assert info.name in tp.__all__
        assert tuple(inspect.signature(function).parameters) == ("x1", "x2", *info.parameters)
        assert all(f"{name}:" in function.__doc__ for name in info.parameters)


@pytest.mark.parametrize(
    ("alias", "key"),
    [
        ("l1", "manhattan"),
        ("cityblock", "manhattan"),
        ("l2", "euclidean"),
        ("linf", "chebyshev"),
        ("lp", "minkowski"),
        ("continuous_jaccard", "ruzicka"),
    ],
)
def test_aliases_are_functions_and_keys(alias, key):
    x = torch.tensor([[1.0, 2], [4, 6]])
    with tp.backend("reference"):
        expected = tp.compare(x, metric=key)
        assert torch.equal(getattr(tp, f"{alias}_distances")(x), expected)
        assert torch.equal(tp.compare(x, metric=alias), expected)
        assert torch.equal(tp.compare(x, metric=f"{alias}_distances"), expected)
