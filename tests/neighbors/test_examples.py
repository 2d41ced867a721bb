"""The streamed examples at a small size. Each checks itself against a peer."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "size", "finding"),
    [
        ("near_duplicates", 1000, "Dropped 50 of"),
        ("dbscan", 8000, r"[1-9]\d* clusters and [1-9]"),
        ("fingerprints", 3000, r"similarity of 0\.[78]"),
        ("attention", 150, "150 tokens"),
    ],
)
def test_example_agrees_with_its_peer(name, size, finding, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, str(size)])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert not stop.value.code
    assert re.search(finding, capsys.readouterr().out)
