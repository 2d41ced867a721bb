import re

import pytest
import torch

import torchpairwise as tp
from torchpairwise.backends import progress
from torchpairwise.backends.cpu import launch


@pytest.fixture(autouse=True)
def every_call_is_long(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", -1)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", -1)
    monkeypatch.setattr(launch, "FIRST_BUDGET", 1)
    launch.forget()
    yield
    launch.forget()


def branching(a, b):
    return (a - b).sort().values[0]


@pytest.mark.parametrize("options", [{}, {"backend": "reference"}, {"metric": branching}])
def test_one_bar_rises_to_the_end(capsys, options):
    matrix = tp.lazy(torch.rand(600, 3), chunk_size=200, **options)
    with tp.progress():
        matrix.sum(-1)
    shown = capsys.readouterr().err
    shares = [int(share) for share in re.findall(r"(\d+)%", shown)]
    assert shares == sorted(shares) and shares[0] < shares[-1] == 100
    assert shown.count("\n") == 1


def test_nothing_shows_outside_the_block(capsys):
    with pytest.raises(KeyboardInterrupt), tp.progress():
        for _ in progress.tracked([1, 2]):
            raise KeyboardInterrupt
    capsys.readouterr()
    tp.lazy(torch.rand(600, 3)).sum(-1)
    assert capsys.readouterr().err == ""
